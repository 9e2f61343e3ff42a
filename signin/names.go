package signin

import (
	"cmp"
	"context"
	"hash/crc32"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

// MaxNames is how many events, segments, programmes and counters a population
// can have in all. A programme counts twice, since it has an event.
const MaxNames = 50_000

// The list of names is one hash, with a listing for each dataset. Once that has 1,000 names,
// later ones are spread over the overflow hashes, so that no key grows large.
const (
	overflowHashes = 64

	// namesField, in the layout, says that the first hash has been made.
	namesField = "names"
	// overflowField, in the first hash, says that the overflow hashes have been made.
	overflowField = "overflow"
	// idField, in each hash, holds the layout's id, so that a lost hash is noticed.
	idField = "id"
)

func (c *core) overflowKey(n int) string { return c.namesKey + ":" + strconv.Itoa(n) }

func (d *dataset) overflowNumber() int {
	return int(crc32.ChecksumIEEE([]byte(d.field)) % overflowHashes)
}

// Names lists what a population has, each in order of name.
type Names struct {
	// Events includes the event of each programme.
	Events   []string
	Segments []string
	Programs []string
	Counters []string
}

// Names returns the name of everything that has been written to and not dropped.
func (p *Population[ID]) Names(ctx context.Context) (names Names, err error) {
	ctx, call := p.core.client.Begin(ctx, "signin.Names", p.core.name)
	defer call.End(&err)
	all, err := p.core.datasets(ctx)
	lists := map[string]*[]string{
		eventKind: &names.Events, segmentKind: &names.Segments, programKind: &names.Programs, counterKind: &names.Counters,
	}
	for _, l := range all {
		*lists[l.data.kind] = append(*lists[l.data.kind], l.data.name)
	}
	return names, err
}

// listed is a dataset with the months that it may have data in.
type listed struct {
	data   *dataset
	months []month
}

// datasets reads all listings, and sorts them by kind and name.
func (c *core) datasets(ctx context.Context) ([]listed, error) {
	if err := c.layout.Recheck(ctx); err != nil {
		return nil, err
	}
	fields, err := c.readNames(ctx, c.namesKey)
	if err != nil {
		return nil, err
	}
	if fields[overflowField] != "" {
		for n := range overflowHashes {
			more, err := c.readNames(ctx, c.overflowKey(n))
			if err != nil {
				return nil, err
			}
			maps.Copy(fields, more)
		}
	}
	var all []listed
	for field, text := range fields {
		kind, escaped, _ := strings.Cut(field, ":")
		name, err := url.PathUnescape(escaped)
		if err == nil && slices.Contains([]string{eventKind, segmentKind, programKind, counterKind}, kind) {
			all = append(all, listed{data: c.dataset(kind, name), months: parseMonths(text)})
		}
	}
	slices.SortFunc(all, func(a, b listed) int {
		return cmp.Or(cmp.Compare(a.data.kind, b.data.kind), cmp.Compare(a.data.name, b.data.name))
	})
	return all, nil
}

// readNames returns all the fields of one hash of names.
func (c *core) readNames(ctx context.Context, key string) (map[string]string, error) {
	var b conn.Batch
	cmd := redis.NewMapStringStringCmd(ctx, "hgetall", key)
	b.Add(conn.Read, key, cmd)
	if err := c.client.Do(ctx, &b); err != nil {
		return nil, err
	}
	return cmd.Val(), c.checkNamesID(ctx, cmd.Val()[idField])
}

// checkNamesID returns ErrLayout unless the id that was found in a hash of names is the right one.
func (c *core) checkNamesID(ctx context.Context, id string) error {
	neverMade := id == "" && c.layout.Get(namesField) == "" // A client that only reads cannot make the hash.
	if neverMade {
		return c.layout.Check(ctx)
	}
	if id != c.layout.ID() {
		return c.namesLost(ctx)
	}
	return nil
}

// namesLost returns the ErrLayout for a lost hash of names, or that for the layout if it is gone too.
func (c *core) namesLost(ctx context.Context) error {
	if err := c.layout.Check(ctx); err != nil {
		return err
	}
	return redisx.Errorf(redisx.ErrLayout, "the list of names at %s, or a part of it, was evicted or deleted; restore it, or drop the population", c.namesKey)
}

// openNames returns the key of the hash of names, and makes that hash if the population is new.
func openNames(ctx context.Context, layout *store.Layout) (string, error) {
	if layout.Format1() {
		return format1NamesKey(layout)
	}
	space := layout.Space()
	if layout.Get(namesField) != "" || space.Client().ReadOnly() {
		return namesKey(space), nil
	}
	return namesKey(space), makeNames(ctx, layout)
}

func makeNames(ctx context.Context, layout *store.Layout) error {
	space := layout.Space()
	err := space.Client().Run(ctx, makeNamesScript, []string{space.LayoutKey(), namesKey(space)}, layout.ID()).Err()
	if err != nil {
		return err
	}
	return layout.Check(ctx)
}
