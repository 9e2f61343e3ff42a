// Package feed carries rows from files to the library's bulk loads. It parses
// while they store, shows progress, and reports rejected rows by their lines.
package feed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
)

// Files is the input of a command.
type Files struct {
	Sources []input.Source
	// Reader has the options by which the files are read, and counts their rows.
	Reader  *input.Reader
	Console *Console
	// Abort must cancel the context of the reading, with the file's error as the cause. So a load stores nothing more.
	Abort context.CancelCauseFunc
	// SayCounts has a reading end with the number of its rows, if some were not used.
	SayCounts bool
}

// NewReader returns a Reader whose messages go to the console.
func NewReader(options *input.Options, console *Console) *input.Reader {
	reject := func(at input.Position, err error) { console.Remark(at, "rejected: "+err.Error()) }
	return &input.Reader{Options: options, Notice: console.Say, Reject: reject}
}

// ErrNoRows is the result of files in which no row could be used.
var ErrNoRows = errors.New("no row could be used")

// CheckUsed returns ErrNoRows unless some row was used.
func CheckUsed(c input.Counts) error {
	switch {
	case c.Used > 0:
		return nil
	case c.LeftOut+c.Later > 0:
		return fmt.Errorf("%w: %d were left out by the flags or by their dates, and %d rejected", ErrNoRows, c.LeftOut+c.Later, c.Rejected)
	case c.Rejected == 0:
		return fmt.Errorf("%w: the input has none", ErrNoRows)
	}
	return fmt.Errorf("%w: %d rejected, for the causes listed above", ErrNoRows, c.Rejected)
}

func (f Files) sayCounts() {
	c := f.Reader.Counts
	if c.Later > 0 {
		f.Reader.Notice(fmt.Sprintf("rows after %v, which are left out: %d; a later --to takes them in", f.Reader.LastDay, c.Later))
	}
	switch {
	case !f.SayCounts || c.Used == 0:
	case c.LeftOut+c.Later > 0:
		f.Reader.Notice(fmt.Sprintf("rows used: %d, rejected: %d, left out: %d", c.Used, c.Rejected, c.LeftOut+c.Later))
	case c.Rejected > 0:
		f.Reader.Notice(fmt.Sprintf("rows used: %d, rejected: %d", c.Used, c.Rejected))
	}
}

func (f Files) showProgress(rows int, start time.Time) {
	bytes, size := f.Reader.Bytes.Load(), int64(0)
	for _, src := range f.Sources {
		size += src.Size
	}
	line := fmt.Sprintf("%d rows, %.1f MB, %.0f s", rows, float64(bytes)/1e6, time.Since(start).Seconds())
	if size > 0 && !slices.ContainsFunc(f.Sources, func(src input.Source) bool { return src.IsStream }) {
		line = fmt.Sprintf("%d%% read, %s", min(100, 100*bytes/size), line)
	}
	f.Console.progress(line)
}

// CopyStreams copies each stream to a temporary file, so that it can be read twice. Always call remove, which deletes the copies.
func (f Files) CopyStreams(ctx context.Context) (remove func(), err error) {
	var copies []*os.File
	remove = func() {
		for _, file := range copies {
			_ = file.Close()
			_ = os.Remove(file.Name())
		}
	}
	for i, src := range f.Sources {
		if !src.IsStream {
			continue
		}
		file, err := os.CreateTemp("", "tallybit-")
		if err != nil {
			return remove, err
		}
		copies = append(copies, file)
		copied := make(chan error, 1)
		go func() { copied <- copyTo(file, src) }() // A read of a terminal or a pipe cannot be interrupted.
		select {
		case <-ctx.Done():
			return remove, ctx.Err()
		case err := <-copied:
			if err != nil {
				return remove, fmt.Errorf("%s: %w", src.Name, err)
			}
		}
		f.Sources[i] = input.File(file.Name(), nil)
		f.Sources[i].Name = src.Name
	}
	return remove, nil
}

func copyTo(to io.Writer, src input.Source) error {
	from, err := src.Open()
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, from.Close())
}
