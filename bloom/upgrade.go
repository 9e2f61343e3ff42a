package bloom

import "context"

// fieldBuilt is format 1's name for fieldComplete.
const fieldBuilt = "built"

// upgrade follows store's upgrade of the layout. The shards are the same in both formats.
//
// Code for format 1 ignores the new id of a filter that is built, and goes on using it.
// So that field gets a new name, and such code stops with ErrLost within a second.
func (f *Filter) upgrade(ctx context.Context) error {
	st := f.latest.Load()
	if st.fields[fieldBuilt] != "1" {
		return nil
	}
	_, err := f.swapLayout(ctx, fields{fieldID: st.id}, fields{fieldComplete: "1", fieldBuilt: ""}, 0)
	return err
}
