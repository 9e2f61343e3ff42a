package signin

import (
	"context"
	"fmt"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

// The kinds of dataset. The first letter of each stands for it in keys.
const (
	eventKind   = "event"
	segmentKind = "segment"
	programKind = "program"
	counterKind = "counter"
)

// dataset is an event, a segment, a programme or a counter.
type dataset struct {
	core       *core
	kind, name string
	field      string // Its field in the list of names, such as "event:login".
	prefix     string // The start of its suffixes, such as ":e:login:".
	err        error  // What is wrong with its name or its rules.
}

func (c *core) dataset(kind, name string) *dataset {
	escaped := store.Slot("").Key(name)
	d := &dataset{core: c, kind: kind, name: name, field: kind + escaped, prefix: ":" + kind[:1] + escaped + ":"}
	if name == "" || len(name) > redisx.MaxName {
		d.err = redisx.Errorf(redisx.ErrInvalid, "a name must have 1 to %d bytes, not %d", redisx.MaxName, len(name))
	}
	return d
}

// datasetCall is a public call whose error names its dataset as well as the population.
type datasetCall struct {
	data *dataset
	call conn.PublicCall
}

// begin is conn.Client.Begin for a call on d.
func (d *dataset) begin(ctx context.Context, name string) (context.Context, datasetCall) {
	ctx, call := d.core.client.Begin(ctx, name, d.core.name)
	return ctx, datasetCall{data: d, call: call}
}

// End is conn.PublicCall.End.
func (c datasetCall) End(err *error) {
	if *err != nil {
		*err = fmt.Errorf("%s %.80q: %w", c.data.kind, c.data.name, *err)
	}
	c.call.End(err)
}

// checkOwner returns ErrInvalid unless d is of the population c, which may have been opened by another handle.
func (d *dataset) checkOwner(c *core) error {
	if d.core.layout.ID() != c.layout.ID() {
		return redisx.Errorf(redisx.ErrInvalid, "%s %q belongs to another population, %q", d.kind, d.name, d.core.name)
	}
	return nil
}
