package nearby

import (
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/tallybit/tallybit/redisx"
)

// backgroundWriter lets a load prepare its next items while Redis stores the last.
type backgroundWriter struct {
	group  errgroup.Group
	stored int64 // The group owns this until it is done.
}

// start waits for the last write, and starts the next.
func (w *backgroundWriter) start(items int, write func() error) error {
	if err := w.group.Wait(); err != nil {
		return err
	}
	w.group.Go(func() error {
		if err := write(); err != nil {
			return err
		}
		w.stored += int64(items)
		return nil
	})
	return nil
}

// finish waits for the last write, and corrects the results of bulk.Load,
// which counts a write as done once it has started.
func (w *backgroundWriter) finish(report redisx.LoadReport, err error) (redisx.LoadReport, error) {
	writeErr := w.group.Wait()
	report.Stored = w.stored
	switch {
	case writeErr == nil || errors.Is(err, writeErr):
		return report, err
	case err == nil || errors.Is(writeErr, err):
		return report, writeErr
	}
	return report, errors.Join(err, writeErr)
}
