package signin

import (
	"context"

	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

// The bitmaps and pages of format 1 are valid in format 2, and are not touched.
// Format 1 kept its listings in the layout, and dense shards had no markers.

// createdInField tells the check-in code whether a user may have calendars and no summary.
var createdInField = store.Field{Name: "created-in-format", Default: "2", Format1: "1"}

// upgrade returns the steps that bring a population to format 2. Each does nothing the second time.
func upgrade[ID redisx.AnyID](ids idmap.IDs[ID]) func(context.Context, *store.Layout) error {
	return func(ctx context.Context, layout *store.Layout) error {
		idMap, err := ids.Bind(layout)
		if err != nil {
			return err
		}
		if !idMap.Mapped() {
			if err := idMap.Markers.MakeAll(ctx); err != nil {
				return err
			}
		}
		return makeNames(ctx, layout) // It also moves the listings.
	}
}

// format1NamesKey returns where a client that only reads finds the listings of format 1.
func format1NamesKey(layout *store.Layout) (string, error) {
	if layout.Get("format") != "1" {
		return "", redisx.Errorf(redisx.ErrLayout, "the upgrade from format 1 is not finished; open the population once with a client that may write")
	}
	return layout.Space().LayoutKey(), nil
}
