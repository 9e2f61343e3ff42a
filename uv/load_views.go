package uv

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv/internal/tally"
)

// pagesPerBatch is a part of the stored format, since each batch leaves a receipt.
const pagesPerBatch = 250

// The replies of lua/load_views.lua.
const (
	outcomeKept   = 'k'
	outcomeOther  = 'o'
	digestDiffers = "!"
)

// chunkWriter stores one chunk of a load.
type chunkWriter struct {
	counter *Counter
	pipe    *bulk.Pipe
	// receiptPrefix names the load and the chunk.
	receiptPrefix string
	// visitors collects, from the replies to the views, the entries for each sketch.
	visitors map[place]entriesByLabel
}

// write stores the tallies. The site's views go first, because they enter the day in the
// calendar, through which all its keys are found. The pages' views come before the sketches,
// because they settle which pages are past the cap.
func (w *chunkWriter) write(tallies []*tally.Tally) error {
	w.pipe.Then(w.counter.layout.CheckWith(w.pipe.Batch()))
	if err := w.checkReceipts(tallies); err != nil {
		return err
	}
	for _, t := range tallies {
		t.Site.Label = siteLabel
		w.addViews(t, 0, siteLabel, []*tally.Visits{&t.Site})
	}
	if err := w.pipe.Flush(); err != nil {
		return err
	}
	for _, t := range tallies {
		w.addPageViews(t)
	}
	if err := w.pipe.Flush(); err != nil {
		return err
	}
	w.storeVisitors()
	return w.pipe.Flush()
}

func (w *chunkWriter) receiptName(t *tally.Tally, batch string) string {
	return fmt.Sprintf("%s.%d.%s", w.receiptPrefix, t.Stamp.Hour, batch)
}

// checkReceipts refuses a chunk, before any of it is sent, if the load's id has stood for other visits.
func (w *chunkWriter) checkReceipts(tallies []*tally.Tally) error {
	for _, t := range tallies {
		cmd := w.pipe.Batch().Read("hget", receiptsKey(w.counter.dayTableKey(0, t.Stamp.Day)), w.receiptName(t, siteLabel))
		w.pipe.Then(func() error {
			if digest, exists := cmd.Val().(string); exists && digest != t.Digest {
				return usedID(t)
			}
			return nil
		})
	}
	return w.pipe.Flush()
}

func usedID(t *tally.Tally) error {
	return redisx.Errorf(redisx.ErrInvalid, "the id was used for other visits on %v; give each input an id of its own, or drop the span first", t.Stamp.Day)
}

func (w *chunkWriter) addPageViews(t *tally.Tally) {
	byShard := make([][]*tally.Visits, len(w.counter.shards))
	for page, visits := range t.Pages {
		if page != "" {
			shard := w.counter.shardOf(page)
			byShard[shard] = append(byShard[shard], visits)
		}
	}
	t.Pages = nil // The memory of each batch is then freed once it is stored.
	for shard, pages := range byShard {
		// The most viewed pages get in first, should there be too many.
		slices.SortFunc(pages, func(a, b *tally.Visits) int {
			if a.Views != b.Views {
				return cmp.Compare(b.Views, a.Views)
			}
			return strings.Compare(a.Label, b.Label)
		})
		for first := 0; first < len(pages); first += pagesPerBatch {
			w.addViews(t, shard, strconv.Itoa(first), pages[first:min(first+pagesPerBatch, len(pages))])
		}
	}
}

// addViews queues one call of lua/load_views.lua, and then notes where each label's visitors belong.
func (w *chunkWriter) addViews(t *tally.Tally, shard int, batch string, labels []*tally.Visits) {
	c, day, buckets := w.counter, t.Stamp.Day, w.counter.bucketsAt(t.Stamp)
	tables := c.tableKeys(shard, buckets)
	dayTable := tables[0]
	keys := append([]string{receiptsKey(dayTable), c.calendarKey(shard), c.tokenKey(shard, day), leadersKey(dayTable)}, tables...)
	args := make([]any, 0, 5+2*len(labels))
	args = append(args, c.layout.Get(maxPagesField), int(day), c.keep.TTL(day), w.receiptName(t, batch), t.Digest)
	for _, v := range labels {
		args = append(args, v.Label)
	}
	for _, v := range labels {
		args = append(args, v.Views)
	}
	cmd := w.pipe.Batch().Run(loadViewsScript, keys, args...)
	w.pipe.Then(func() error {
		outcomes, err := cmd.Text()
		if err != nil {
			return err
		}
		if outcomes == digestDiffers {
			return usedID(t)
		}
		for _, bucket := range buckets {
			for i, v := range labels {
				switch outcomes[i] {
				case outcomeKept:
					w.noteVisitors(place{shard: shard, day: day, bucket: bucket}, v.Label, v.Entries)
				case outcomeOther:
					w.noteVisitors(place{shard: 0, day: day, bucket: bucket}, otherLabel, v.Entries)
				}
			}
		}
		return nil
	})
}
