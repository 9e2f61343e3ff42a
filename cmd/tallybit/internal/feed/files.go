// Package feed carries rows from files to the library's bulk loads. It parses
// while they store, shows progress, and reports rejected rows by their lines.
package feed

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
)

// Files is the input of a command.
type Files struct {
	paths   []string
	sources []input.Source
	options *input.Options
	console *Console
	size    int64 // in bytes, or -1 if it is unknown
	copies  []string
	quiet   bool
}

// NewFiles returns the files at paths. The options are read when a pass begins.
func NewFiles(paths []string, stdin io.Reader, options *input.Options, console *Console) *Files {
	f := &Files{paths: paths, options: options, console: console}
	for _, path := range paths {
		f.sources = append(f.sources, input.File(path, stdin))
		if size, regular := sizeOf(path); !regular {
			f.size = -1
		} else if f.size >= 0 {
			f.size += size
		}
	}
	return f
}

func sizeOf(path string) (size int64, regular bool) {
	info, err := os.Stat(path)
	if path == input.Stdin || err != nil {
		return 0, false
	}
	return info.Size(), info.Mode().IsRegular()
}

// keep copies each stream to a temporary file, so that it can be read twice.
func (f *Files) keep(ctx context.Context) error {
	for i, path := range f.paths {
		if _, regular := sizeOf(path); regular {
			continue
		}
		file, err := os.CreateTemp("", "tallybit-")
		if err != nil {
			return err
		}
		f.copies = append(f.copies, file.Name())
		copied := make(chan error, 1)
		go func() { copied <- drain(f.sources[i], file) }()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-copied:
			if err != nil {
				return fmt.Errorf("%s: %w", f.sources[i].Name, err)
			}
		}
		f.sources[i].Open = input.File(file.Name(), nil).Open
	}
	return nil
}

func drain(src input.Source, to *os.File) error {
	defer to.Close()
	from, err := src.Open()
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	return to.Close()
}

// Close deletes what Survey copied.
func (f *Files) Close() {
	for _, path := range f.copies {
		_ = os.Remove(path)
	}
}

// showProgress does so until stop is called.
func (f *Files) showProgress(bytes, rows *atomic.Int64) (stop func()) {
	ticker, stopped, ended := time.NewTicker(250*time.Millisecond), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for start := time.Now(); ; {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			line := fmt.Sprintf("%d rows, %.1f MB", rows.Load(), float64(bytes.Load())/1e6)
			if f.size > 0 {
				line = fmt.Sprintf("%d%% read, %s", min(100, 100*bytes.Load()/f.size), line)
			}
			f.console.progress(fmt.Sprintf("%s, %.0f s", line, time.Since(start).Seconds()))
		}
	}()
	return func() {
		ticker.Stop()
		close(stopped)
		<-ended
		f.console.Flush()
	}
}
