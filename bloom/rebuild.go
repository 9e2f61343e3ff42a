package bloom

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/tallybit/tallybit/redisx"
)

// Rebuild replaces the filter's content with items, at the given size, while all
// processes go on using it. That is how a filter grows, forgets items, and recovers
// from ErrLost. It marks the filter as built, which Guard waits for.
//
// Every add that begins after Rebuild has started to range over items survives;
// earlier ones must be among items. So let the iterator itself run the query, and
// have the application store a row before it adds the row's id.
//
// If Rebuild fails or its process dies, the old content stays in force. If a second
// Rebuild or Import begins meanwhile, the first fails with ErrOvertaken. Yielded
// errors are treated as by Load, but if items yields nothing else, Rebuild fails.
func (f *Filter) Rebuild(ctx context.Context, items iter.Seq2[string, error], size Size) (redisx.LoadReport, error) {
	report, err := f.rebuild(ctx, items, size)
	return report, f.fail("rebuild", err)
}

func (f *Filter) rebuild(ctx context.Context, items iter.Seq2[string, error], size Size) (report redisx.LoadReport, err error) {
	if err := size.check(); err != nil {
		return report, err
	}
	st, err := f.rebuildable(ctx)
	if err != nil {
		return report, err
	}
	size = Size{cmp.Or(size.Capacity, st.Capacity), cmp.Or(size.ErrorRate, st.ErrorRate)}
	s, err := f.shapeFor(Config{Capacity: size.Capacity, ErrorRate: size.ErrorRate})
	if err != nil {
		return report, err
	}
	err = f.replace(ctx, st, s, builtFields(size), func(g *generation) (err error) {
		w := writer{Filter: f}
		report, err = inChunks(ctx, items, size.Capacity, func(hashes []uint64) error {
			return checkFilled(w.write(ctx, g, hashes))
		})
		if err == nil && report.Stored == 0 && report.Rejected > 0 {
			// A query that was refused looks like this, and an empty filter would rule out every id.
			return fmt.Errorf("the source gave errors and no item, so the old content stays: %w", report.Rejections[0].Err)
		}
		return err
	})
	return report, err
}

// rebuildable returns the state that a Rebuild or Import starts from. It stores a lost layout again.
func (f *Filter) rebuildable(ctx context.Context) (*state, error) {
	st, err := f.refresh(ctx)
	switch {
	case err != nil:
		return nil, err
	case st.Window != 0:
		return nil, errRotating
	case st.id == "":
		if _, err := f.openLayout(ctx, st.Config, true); err != nil {
			return nil, err
		}
	}
	return f.renew(ctx)
}

var errRotating = redisx.Errorf(redisx.ErrInvalid, "a rotating filter cannot be rebuilt, exported or imported")

func builtFields(size Size) []any {
	return []any{fieldCapacity, size.Capacity, fieldRate, formatRate(size.ErrorRate), fieldBuilt, "1"}
}

// checkFilled judges a write to the generation that is being built.
func checkFilled(found marks, err error) error {
	if err == nil && found&lost != 0 {
		return errLost("a shard of the new filter")
	}
	return err
}
