package uv

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/period"
)

const (
	// fewTables is the most tables that a report reads without asking the calendar first.
	fewTables = 64
	// questionsAtOnce bounds the sketches that a report holds in memory, at 16 KB each.
	questionsAtOnce = 512
)

// target is a label in one shard.
type target struct {
	shard int
	label string
}

func (t target) isPage() bool { return strings.HasPrefix(t.label, pagePrefix) }

// question asks for the traffic of some targets together, over a span or in one hour of a day.
type question struct {
	targets []target
	span    period.Span
	hourly  bool
	hour    int
	// wantSketch says that the answer will be joined with another, so a count of visitors will not do.
	wantSketch bool
}

// answer returns a sum for each question.
func (r *reader) answer(questions []question) ([]sum, error) {
	var tables int64
	for _, q := range questions {
		tables += int64(len(q.targets)) * int64(q.span.Len())
	}
	if tables > fewTables {
		if err := r.readCalendar(); err != nil {
			return nil, err
		}
	}
	sums := make([]sum, len(questions))
	for first := 0; first < len(questions); first += questionsAtOnce {
		end := min(first+questionsAtOnce, len(questions))
		var months []*rollup
		for i := first; i < end; i++ {
			months = append(months, r.ask(questions[i], &sums[i])...)
		}
		if err := r.useRollups(months, r.rebuildSum); err != nil {
			return nil, err
		}
		if err := r.flushChecked(); err != nil {
			return nil, err
		}
		for i := first; i < end; i++ {
			if !questions[i].wantSketch {
				sums[i].countSketch()
			}
		}
	}
	return sums, nil
}

// ask queues the reads of a question's days, and returns the months that are left to rollups.
func (r *reader) ask(q question, into *sum) (months []*rollup) {
	days, wholeMonths := r.splitByRollups(q.span)
	sketches := sketchKeys{}
	for _, t := range q.targets {
		for _, month := range wholeMonths {
			months = append(months, &rollup{target: t, month: month, use: into.addEncoded})
		}
		for _, day := range days {
			table := r.counter.dayTableKey(t.shard, day)
			var dayReopened *redis.Cmd
			if q.hourly {
				// A page is let in for the whole day, so only the day's table says whether it came in late.
				if t.isPage() {
					dayReopened = r.batchFor(t.shard).Read("hget", table, reopenedField)
				}
				table = r.counter.tableKey(t.shard, hourBucket(day, q.hour))
			}
			r.addViews(into, t, table, dayReopened)
			sketches[t.shard] = append(sketches[t.shard], sketchKey(table, t.label))
		}
	}
	if q.wantSketch || len(months) > 0 {
		r.joinVisitors(into, sketches)
	} else {
		r.countVisitors(into, sketches)
	}
	return months
}

// rebuildSum queues the reads that make the rollup of a target's month.
func (r *reader) rebuildSum(ru *rollup) error {
	t, total, sketches := ru.target, &sum{}, sketchKeys{}
	for day := range ru.month.Days() {
		table := r.counter.dayTableKey(t.shard, day)
		r.addViews(total, t, table, nil)
		sketches[t.shard] = append(sketches[t.shard], sketchKey(table, t.label))
	}
	r.joinVisitors(total, sketches)
	r.pipe.Then(func() error {
		value := total.encode()
		// Anybody can ask about pages that do not exist, and that must not fill the server.
		if total.views > 0 || !t.isPage() {
			r.storeRollup(ru, value)
		}
		return ru.use(value)
	})
	return r.pipe.Err()
}

// addViews adds a target's views in one table to a sum, and notes whether the cap may have
// cut them short. dayReopened is nil unless the table is that of a page's hour.
func (r *reader) addViews(into *sum, t target, table string, dayReopened *redis.Cmd) {
	cmd := redis.NewSliceCmd(r.ctx, "hmget", table, t.label, otherLabel, reopenedField)
	r.batchFor(t.shard).Add(conn.Read, table, cmd)
	r.pipe.Then(func() error {
		text, counted := cmd.Val()[0].(string)
		overflowed := cmd.Val()[1] != nil
		reopened := cmd.Val()[2] != nil || dayReopened != nil && dayReopened.Val() != nil
		if t.isPage() && overflowed && (reopened || !counted) {
			into.capped = true
		}
		if !counted {
			return nil
		}
		views, err := parseViews(table, text)
		into.views += views
		return err
	})
}

func parseViews(table, text string) (int64, error) {
	views, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: %.40q is not a number of views", table, text)
	}
	return views, nil
}
