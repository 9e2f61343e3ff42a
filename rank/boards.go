package rank

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Config holds the settings of Boards. They are stored at creation, and a zero
// field adopts the stored value.
type Config struct {
	// LowestFirst makes the lowest score the best, as in a race.
	LowestFirst bool
	// Zone is where days begin. The default is UTC.
	Zone *time.Location
	// KeepDays is how many days a dated board outlives its period. The default
	// is for ever. The all-time board never expires.
	KeepDays int
}

const highestFirst, lowestFirst = "highest-first", "lowest-first"

func (cfg Config) fields() ([]store.Field, error) {
	order := store.Field{Name: "order", Default: highestFirst}
	if cfg.LowestFirst {
		order.Want = lowestFirst
	}
	zone, zoneErr := store.ZoneField(cfg.Zone)
	keep, keepErr := store.KeepField(cfg.KeepDays)
	return []store.Field{order, zone, keep}, errors.Join(zoneErr, keepErr)
}

// Boards is the leaderboards of one name: the all-time board, and one for each
// day, week and month. They are independent, and only those written to take
// memory. It is safe for concurrent use, as is a Board.
type Boards struct {
	client *conn.Client
	space  *store.Space
	layout *store.Layout
	keep   store.Keep
	name   string
	sign   int64 // A stored score is sign times the real one.

	allTime list
	// For each grain, this is the last day whose expiry unlinkExpired has dealt with.
	lastExpired [period.Monthly + 1]atomic.Int32
}

// Open returns the boards called name, and creates them if they are new.
// Settings that differ from the stored ones are ErrLayout.
func Open(ctx context.Context, c *redisx.Client, name string, cfg Config) (_ *Boards, err error) {
	bs := &Boards{client: (*conn.Client)(c), name: name}
	ctx, call := bs.begin(ctx, "rank.Open")
	defer call.End(&err)

	fields, err := cfg.fields()
	if err != nil {
		return nil, err
	}
	bs.space, bs.layout, err = openSpace(ctx, bs.client, "rank", name, fields...)
	if err != nil {
		return nil, err
	}
	switch order := bs.layout.Get("order"); order {
	case highestFirst:
		bs.sign = 1
	case lowestFirst:
		bs.sign = -1
	default:
		return nil, redisx.Errorf(redisx.ErrLayout, "order is %q in Redis, not %s or %s", order, highestFirst, lowestFirst)
	}
	bs.allTime = newList(bs.space, "all")
	bs.keep, err = bs.layout.Keep()
	if err != nil {
		return nil, err
	}
	return bs, nil
}

func (bs *Boards) begin(ctx context.Context, name string) (context.Context, conn.PublicCall) {
	return bs.client.Begin(ctx, name, bs.name)
}

// Today returns the date in the boards' zone.
func (bs *Boards) Today() period.Day { return bs.keep.Today() }

// SetKeepDays changes how many days dated boards outlive their period, for those
// stored too; zero is for ever. Boards past the new limit are deleted. It waits a
// second for other processes to notice and then looks for every board there can
// be, from 1970 to 2099. If it is interrupted, call it again.
func (bs *Boards) SetKeepDays(ctx context.Context, days int) (err error) {
	ctx, call := bs.begin(ctx, "rank.SetKeepDays")
	defer call.End(&err)
	return bs.keep.SetDays(ctx, days, func() error { return bs.retime(ctx) })
}

// retime gives every dated board its new TTL.
func (bs *Boards) retime(ctx context.Context) error {
	pipe := bulk.NewPipe(ctx, bs.client, bulk.DefaultWeight)
	for g := period.Daily; g <= period.Monthly; g++ {
		for _, span := range (period.Span{First: redisx.MinDay, Last: redisx.MaxDay}).Periods(g) {
			s := bs.boardOn(g, span.First)
			exists := pipe.Batch().Read("exists", s.list.sorted, s.list.index)
			pipe.Then(func() error {
				n, err := exists.Int()
				if n > 0 {
					s.addRetime(pipe.Batch())
				}
				return err
			})
		}
	}
	return errs.HalfDone(true, pipe.Flush())
}

// Drop deletes all the boards and their settings. Stop their writers first.
func (bs *Boards) Drop(ctx context.Context) (err error) {
	ctx, call := bs.begin(ctx, "rank.Drop")
	defer call.End(&err)
	return bs.space.Drop(ctx)
}
