package feed

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
)

const (
	batchRows  = 2048
	queueDepth = 16
)

// Parse reads one source, and passes each row that can be stored to emit. It
// rejects the others itself, since only it knows their lines.
type Parse[T any] func(r *input.Reader, src input.Source, emit func(T) error) error

// Read starts to parse the files on another goroutine, and returns their rows, to be ranged over once.
// It waits for the first of them, so that the caller creates nothing for a useless file.
func Read[T any](ctx context.Context, f Files, parse Parse[T]) (iter.Seq2[T, error], error) {
	f.Reader.Bytes.Store(0)
	queue := make(chan []T, queueDepth)
	// Nothing waits for this goroutine after a failure: a read of a terminal or a pipe cannot be interrupted.
	go func() {
		if err := produce(ctx, f, parse, queue); err != nil {
			f.Abort(err)
			return
		}
		f.sayCounts()
		close(queue)
	}()

	start, ticks, rows := time.Now(), time.Tick(250*time.Millisecond), 0
	// receive returns nil at the end, and when ctx is done.
	receive := func() []T {
		for {
			select {
			case batch := <-queue:
				rows += len(batch)
				return batch
			case <-ticks:
				f.showProgress(rows, start)
			case <-ctx.Done():
				return nil
			}
		}
	}
	first := receive()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if first == nil {
		return Each[T](nil), CheckUsed(f.Reader.Counts)
	}
	return func(yield func(T, error) bool) {
		for batch := first; batch != nil; batch = receive() {
			for _, row := range batch {
				if !yield(row, nil) {
					return
				}
			}
		}
		if err := ctx.Err(); err != nil {
			yield(*new(T), err)
		}
	}, nil
}

func produce[T any](ctx context.Context, f Files, parse Parse[T], queue chan<- []T) error {
	batch := make([]T, 0, batchRows)
	send := func() error {
		select {
		case queue <- batch:
			batch = make([]T, 0, batchRows)
			return nil
		case <-ctx.Done():
			return input.Stop(ctx.Err())
		}
	}
	for _, src := range f.Sources {
		err := parse(f.Reader, src, func(row T) error {
			batch = append(batch, row)
			if len(batch) < batchRows {
				return nil
			}
			return send()
		})
		if err != nil {
			return err
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return send()
}

// Survey is Read for a first pass, after CopyStreams. It says nothing about the rows, and does not count them.
func Survey[T any](ctx context.Context, f Files, parse Parse[T]) (iter.Seq2[T, error], error) {
	f.Reader = &input.Reader{Options: f.Reader.Options, Notice: func(string) {}, Reject: func(input.Position, error) {}}
	rows, err := Read(ctx, f, parse)
	if errors.Is(err, ErrNoRows) { // The second pass tells why.
		return rows, nil
	}
	return rows, err
}

// Each makes a load's input of a slice.
func Each[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}
