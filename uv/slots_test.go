package uv_test

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/uv"
)

// A Spy is bound to slots, so its hits spread a site that the readers know in one shard.
func TestSiteIsSpreadUnderReaders(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	ctx, c := t.Context(), open(t, e, uv.Config{Hours: true, Online: time.Minute})
	readers := []*uv.Counter{open(t, e, uv.Config{}), open(t, e, uv.Config{}), open(t, e, uv.Config{}), open(t, e, uv.Config{})}
	slotted, _ := spied(t, e, uv.Config{})
	for i := range 10 {
		hit(t, c, visit(jan15, fmt.Sprint("/", i), fmt.Sprint("a", i)))
		hit(t, slotted, visit(jan15, fmt.Sprint("/", i), fmt.Sprint("b", i)))
	}
	suite.Equal(t, len(keysWith(t, e, "2025-01-15:site")) > 1, true)
	expect(t, readers[0], figures{20, 20}, jan15.Span())
	expect(t, readers[1], figures{20, 20}, year)
	suite.Equal(t, suite.Must(readers[2].Online(ctx))(t), 20)
	hours := suite.Must(readers[3].Hours(ctx, jan15.Span()))(t)
	suite.Equal(t, []any{len(hours), of(hours[12].Stats)}, []any{24, figures{20, 20}})
}

// A plain client learns of slots from a refused hit, as it does behind a proxy. The hit then spreads the site, and counts once.
func TestHitLearnsOfSlots(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	tag := regexp.MustCompile(`\{uv:[^}]*}`)
	client := refusing(t, e, &refusal{text: "CROSSSLOT Keys in request don't hash to the same slot", picks: func(cmd redis.Cmder) bool {
		return len(slices.Compact(tag.FindAllString(fmt.Sprint(cmd.Args()), -1))) > 1
	}})
	c, reader := suite.Must(uv.Open(t.Context(), client, "site", uv.Config{}))(t), open(t, e, uv.Config{})
	for i := range 10 {
		hit(t, c, visit(jan15, fmt.Sprint("/", i), fmt.Sprint(i)))
	}
	suite.Equal(t, []bool{(*conn.Client)(client).Slotted(), e.Conn.Slotted(), len(keysWith(t, e, "2025-01-15:site")) > 1}, []bool{true, false, true})
	expect(t, reader, figures{10, 10}, jan15.Span())
}

// Callers who share a count each see their own hit, while others give up.
func TestSharedCountsAreFresh(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	ctx, c := t.Context(), open(t, e, uv.Config{Shards: 2, Online: time.Minute})
	var (
		wg     sync.WaitGroup
		mu     sync.Mutex
		landed int64
	)
	for range 16 {
		wg.Go(func() {
			for i := range 10 {
				err := c.Hit(ctx, visit(jan15, "/", "u"))
				mu.Lock()
				landed++
				least := landed
				mu.Unlock()
				s, countErr := c.Count(ctx, jan15.Span())
				page, pageErr := c.Count(ctx, jan15.Span(), "/")
				unseen, unseenErr := c.Count(ctx, jan15.Span(), "/unseen")
				if err := cmp.Or(pageErr, unseenErr); err != nil || page.Views < least || unseen.Views != 0 {
					t.Errorf("after %d hits: the page has %+v, another %+v, %v", least, page, unseen, err)
				}
				other, otherErr := c.Other(ctx, jan15.Span())
				online, onlineErr := c.Online(ctx)
				if err = cmp.Or(err, countErr, otherErr, onlineErr); err != nil || s.Views < least || other.Views != 0 || online != 1 {
					t.Errorf("after %d hits: %+v, other %+v, %d online, %v", least, s, other, online, err)
				}
				brief, cancel := context.WithTimeout(ctx, time.Duration(i)*20*time.Microsecond)
				_, _ = c.Count(brief, jan15.Span())
				cancel()
			}
		})
	}
	wg.Wait()
}
