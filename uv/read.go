package uv

import (
	"context"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// readBatch bounds the commands of a round trip, and so its sketches to about 12 MB.
	readBatch = 1024
	// quickBatch is the most commands that share a round trip with other callers.
	quickBatch = 64
	// pagesAtOnce bounds the fields of one HMGET.
	pagesAtOnce = 500
)

// reader computes a list of Stats. It fetches sketches and joins them in Go,
// which works across slots and writes nothing to the server.
type reader struct {
	*Counter
	ctx   context.Context
	batch redisx.Batch
	steps []func() error // take in the batch's replies, in order
	err   error

	union   sketch
	current Stats
	results []Stats
}

// report returns one Stats for each time that ask calls endResult.
func (c *Counter) report(ctx context.Context, ask func(*reader) error) ([]Stats, error) {
	if err := c.layout.Check(ctx); err != nil {
		return nil, err
	}
	r := &reader{Counter: c, ctx: ctx}
	if err := ask(r); err != nil {
		return nil, err
	}
	r.flush()
	return r.results, r.err
}

func (r *reader) then(step func() error) {
	if r.steps = append(r.steps, step); r.batch.Len() >= readBatch {
		r.flush()
	}
}

func (r *reader) flush() {
	batch, steps := r.batch, r.steps
	r.batch, r.steps = redisx.Batch{}, nil
	if r.err != nil {
		return
	}
	if batch.Len() <= quickBatch {
		r.err = r.client.Do(r.ctx, &batch)
	} else {
		r.err = r.client.Bulk(r.ctx, &batch)
	}
	for i := 0; i < len(steps) && r.err == nil; i++ {
		r.err = steps[i]()
	}
}

// visitors joins the sketch at key to the current result.
func (r *reader) visitors(key string) {
	cmd := r.batch.Read("get", key)
	r.then(func() error {
		if stored, ok := cmd.Val().(string); ok {
			if err := r.union.merge(stored, r.native); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
		return nil
	})
}

// count adds labels of one shard and bucket to the current result.
func (r *reader) count(shard int, b bucket, labels ...string) {
	key, pages := r.tableKey(shard, b), labels[0][:1] == pageMark
	args := append(make([]any, 0, 4+len(labels)), "hmget", key)
	for _, label := range labels {
		r.visitors(r.sketchKey(shard, b, label))
		args = append(args, label)
	}
	if pages {
		args = append(args, otherLabel, reopenedField)
	}
	cmd := redis.NewSliceCmd(r.ctx, args...)
	r.batch.Add(redisx.Read, key, cmd)
	r.then(func() error {
		values, absent := cmd.Val(), false
		for _, value := range values[:len(labels)] {
			text, ok := value.(string)
			if !ok {
				absent = true
				continue
			}
			views, err := parseViews(key, text)
			if err != nil {
				return err
			}
			r.current.Views += views
		}
		if pages && values[len(labels)] != nil {
			// A month's table cannot tell on which of its days a page got in.
			r.current.Capped = r.current.Capped || absent || b.monthly || values[len(labels)+1] != nil
		}
		return nil
	})
}

func parseViews(key, text string) (int64, error) {
	views, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: %.40q is not a number of views", key, text)
	}
	return views, nil
}

func (r *reader) endResult() {
	r.then(func() error {
		r.current.Visitors = r.union.estimate()
		r.current.StdErr = standardError(r.current.Visitors)
		r.results = append(r.results, r.current)
		r.current, r.union = Stats{}, sketch{}
		return nil
	})
}

// result asks for the Stats of a selection over buckets.
func (r *reader) result(buckets []bucket, sel selection) {
	for i := 0; i < len(buckets) && r.err == nil; i++ {
		for _, part := range sel {
			r.count(part.shard, buckets[i], part.labels...)
		}
	}
	r.endResult()
}

// selection is the labels that a result is about, by shard.
type selection []shardLabels

type shardLabels struct {
	shard  int
	labels []string
}

// everywhere selects a label that any shard may have.
func (c *Counter) everywhere(label string) selection {
	sel, labels := make(selection, len(c.shards)), []string{label}
	for shard := range sel {
		sel[shard] = shardLabels{shard, labels}
	}
	return sel
}

// choose selects each of the pages once, or the site if there are none.
func (c *Counter) choose(pages ...string) (selection, error) {
	if len(pages) == 0 {
		return c.everywhere(siteLabel), nil
	}
	if err := checkPages(pages...); err != nil {
		return nil, err
	}
	var sel selection
	seen, open := map[string]bool{}, map[int]int{}
	for _, page := range pages {
		if seen[page] {
			continue
		}
		seen[page] = true
		shard := c.shardOf(page)
		i, ok := open[shard]
		if !ok || len(sel[i].labels) == pagesAtOnce {
			i, open[shard], sel = len(sel), len(sel), append(sel, shardLabels{shard: shard})
		}
		sel[i].labels = append(sel[i].labels, pageMark+page)
	}
	return sel, nil
}

// cover returns the fewest buckets that make up span: whole months, and days at its ends.
func (c *Counter) cover(span period.Span) ([]bucket, error) {
	if err := redisx.CheckSpan(span); err != nil {
		return nil, err
	}
	var buckets []bucket
	for _, month := range span.Periods(period.Monthly) {
		days := month.Intersect(span)
		if b := monthBucket(month.First); days == month && c.layout.Get(splitField(b)) == "" {
			buckets = append(buckets, b)
			continue
		}
		for day := range days.Days() {
			buckets = append(buckets, dayBucket(day))
		}
	}
	return buckets, c.keep.Check(buckets[0].last)
}
