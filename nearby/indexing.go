package nearby

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

// MaxIndexValues is how many different values the tag in Config.IndexBy may have
// over the life of an index. A write that brings one more is ErrInvalid.
const MaxIndexValues = 64

// The layout names the indexed tag, and has a field for each of its values.
//
//	index-by      "none"; "building status" while items are entered in the sets; then "ready status"
//	value:free    1
//	values        the number of values
//
// A script must declare every key that it may touch, and a Move does not know its item's
// value. So all writers pass the GEO sets of all values. Values are only ever added, and
// a part refuses a writer who knows fewer of them than an earlier writer did.
const (
	indexByField    = "index-by"
	notIndexed      = "none"
	readyPrefix     = "ready "
	valuePrefix     = "value:"
	valueCountField = "values"
)

// indexedTag returns the indexed tag, or "", and whether searches can use the sets of its values.
func (x *Index) indexedTag() (tag string, ready bool) {
	field := x.layout.Get(indexByField)
	_, tag, _ = strings.Cut(field, " ")
	return tag, strings.HasPrefix(field, readyPrefix)
}

// indexedValues returns the values for which the part may have a GEO set, in no order.
func (p *part) indexedValues() (values []string) {
	if p.isHome {
		return nil
	}
	for field := range p.index.layout.Fields() {
		if value, ok := strings.CutPrefix(field, valuePrefix); ok {
			values = append(values, value)
		}
	}
	return values
}

// encodeValues returns the indexed tag with each of the values, encoded as tags.
func (x *Index) encodeValues(values []string) string {
	tag, _ := x.indexedTag()
	before := tagEdge + tag + tagEquals
	if len(values) == 0 {
		return ""
	}
	return before + strings.Join(values, before) + tagEdge
}

// learnNewValues reads the layout after a part has refused a write. known is the count of values from before that write.
func (x *Index) learnNewValues(ctx context.Context, known string) error {
	if err := x.layout.Check(ctx); err != nil {
		return err
	}
	if x.layout.Get(valueCountField) == known {
		return redisx.Errorf(redisx.ErrLayout, "the layout has lost values of the indexed tag; drop the index and load it again")
	}
	return nil
}

// registerValue must come before encoded tags are written. It sends something only for a new value.
func (x *Index) registerValue(ctx context.Context, tags string) error {
	if tags == "" {
		return nil
	}
	tag, _ := x.indexedTag()
	value, found := tagValue(tags, tag)
	if !found || x.layout.Get(valuePrefix+value) != "" {
		return nil
	}
	if x.layout.Get(valueCountField) != strconv.Itoa(MaxIndexValues) {
		if err := x.addToLayout(ctx, tag, value); err != nil {
			return err
		}
	}
	if x.layout.Get(valuePrefix+value) == "" {
		return errTooManyValues(tag, value)
	}
	return nil
}

func errTooManyValues(tag, value string) error {
	return redisx.Errorf(redisx.ErrInvalid, "the indexed tag %s already has %d values, which is the limit, and %s is another; index a tag with fewer values",
		quote(tag), MaxIndexValues, quote(value))
}

// addToLayout runs indexing.lua, and reads the layout to see what came of it.
func (x *Index) addToLayout(ctx context.Context, tag string, values ...string) error {
	args := []any{x.layout.ID(), tag, MaxIndexValues}
	for _, value := range values {
		args = append(args, value)
	}
	if err := x.client.Run(ctx, indexingScript, []string{x.space.LayoutKey()}, args...).Err(); err != nil {
		return err
	}
	return x.layout.Check(ctx)
}

// indexBy makes tag the indexed tag, unless it already is. If the process is killed half way, the next call goes on.
func (x *Index) indexBy(ctx context.Context, tag string) error {
	if stored, _ := x.indexedTag(); stored == "" && !x.client.ReadOnly() {
		// A tag with too many values is refused before anything has changed.
		values, err := x.storedValues(ctx, tag)
		if err != nil {
			return err
		}
		if err := x.addToLayout(ctx, tag, values...); err != nil {
			return err
		}
	}
	stored, ready := x.indexedTag()
	if stored != "" && stored != tag {
		return redisx.Errorf(redisx.ErrLayout, "IndexBy is %s in Redis but %s here; use the stored IndexBy or another name", quote(stored), quote(tag))
	}
	if ready || x.client.ReadOnly() {
		return nil
	}

	// After this wait every writer keeps the sets up to date.
	if err := x.layout.WaitForOthers(ctx); err != nil {
		return err
	}
	if err := x.rewriteAll(ctx, x.parts); err != nil {
		return err
	}
	return x.layout.Set(ctx, store.Field{Name: indexByField, Want: readyPrefix + tag})
}

// storedValues returns the values that the items have for a tag.
func (x *Index) storedValues(ctx context.Context, tag string) (values []string, err error) {
	err = x.scanItems(ctx, x.parts, func(page []*operation) error {
		for _, op := range page {
			value, found := tagValue(op.tags, tag)
			if !found || slices.Contains(values, value) {
				continue
			}
			if len(values) == MaxIndexValues {
				return errTooManyValues(tag, value)
			}
			values = append(values, value)
		}
		return nil
	})
	return values, err
}

// rewriteAll enters every item of some parts or homes in the set of times and the set of its value.
func (x *Index) rewriteAll(ctx context.Context, parts []*part) error {
	return x.scanItems(ctx, parts, func(page []*operation) error { return x.write(ctx, rewrite, page...) })
}

// scanItems passes visit an operation for each item of some parts or homes, a page at a time.
func (x *Index) scanItems(ctx context.Context, parts []*part, visit func(page []*operation) error) error {
	for _, p := range parts {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var b conn.Batch
			cmd := redis.NewScanCmd(ctx, nil, "hscan", p.items, cursor, "count", 4*itemsPerScript)
			b.Add(conn.Read, p.items, cmd)
			if err := x.client.Do(ctx, &b); err != nil {
				return err
			}
			var page []*operation
			pairs, next := cmd.Val()
			for pair := range slices.Chunk(pairs, 2) {
				op := &operation{part: p, id: pair[0]}
				if !p.isHome {
					op.tags = tagsOf(x.ownRecord(pair[1]))
				}
				page = append(page, op)
			}
			if err := visit(page); err != nil {
				return err
			}
			cursor = next
		}
	}
	return nil
}
