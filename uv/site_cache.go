package uv

import (
	"slices"
	"sync"

	"github.com/tallybit/tallybit/period"
)

const (
	maxCachedReports = 64
	maxCachedDays    = 400 // A longer report has too many tokens to check.
)

// siteCache holds what this process's reports on the site found in days that have ended.
// On a Cluster, each of those days is a sketch from every shard. With the cache, a repeated
// report reads one token from each instead, which makes a daily series 20 times as fast.
type siteCache struct {
	mu      sync.Mutex
	reports map[cacheKey]*cachedReport
}

type cacheKey struct {
	query   query
	lastDay period.Day // This is the last of its days that has ended.
}

// cachedReport is never changed once it is in the cache.
type cachedReport struct {
	tokens []string
	sums   []sum // These answer the questions that have ended.
	// begun is the encoded sum of the days that have ended in a question that runs on into today.
	begun string
}

func (c *siteCache) get(key cacheKey) *cachedReport {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reports[key]
}

func (c *siteCache) put(key cacheKey, report *cachedReport) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reports == nil {
		c.reports = map[cacheKey]*cachedReport{}
	}
	for other := range c.reports { // A map's order is random, and so is the report that makes room.
		if len(c.reports) < maxCachedReports {
			break
		}
		delete(c.reports, other)
	}
	c.reports[key] = report
}

// answerWithCache is answer for the questions of q. It takes the days that have ended
// from the cache, if their tokens are still the same, and always reads the others.
func (r *reader) answerWithCache(q query, questions []question) ([]sum, error) {
	pastDays := period.Span{First: q.span.First, Last: min(q.span.Last, r.today-1)}
	if pastDays.Len() == 0 || pastDays.Len() > maxCachedDays || !r.counter.reportsWrite {
		return r.answer(questions)
	}
	past, present := splitAfter(pastDays.Last, questions)
	key, months := cacheKey{query: q, lastDay: pastDays.Last}, pastDays.Periods(period.Monthly)
	cached := r.counter.siteCache.get(key)

	// The tokens are read in the same round trip as the present days.
	var tokens []string
	if cached != nil {
		for _, t := range past[0].targets {
			r.appendTokens(&tokens, t.shard, months)
		}
	}
	sums, err := r.answer(present)
	if err == nil && cached != nil {
		err = r.flushChecked()
	}
	if err == nil && (cached == nil || !slices.Equal(tokens, cached.tokens)) {
		cached, err = r.readPast(key, past, months)
	}
	if err == nil && cached.begun != "" {
		err = sums[0].addEncoded(cached.begun)
	}
	if err != nil {
		return nil, err
	}
	return slices.Concat(cached.sums, sums), nil
}

// appendTokens queues a read of a shard's tokens for the months.
func (r *reader) appendTokens(tokens *[]string, shard int, months []period.Span) {
	args := []any{"mget"}
	for _, month := range months {
		args = append(args, r.counter.tokenKey(shard, month.First))
	}
	cmd := r.pipe.Batch().Read(args...) // No marker is needed, since a shard that is lost has no tokens.
	r.pipe.Then(func() error {
		values, err := cmd.Slice()
		for _, value := range values {
			token, _ := value.(string)
			*tokens = append(*tokens, token)
		}
		return err
	})
}

// splitAfter divides questions into those up to lastDay and those after it. One that spans both is cut in two.
func splitAfter(lastDay period.Day, questions []question) (past, present []question) {
	n := slices.IndexFunc(questions, func(q question) bool { return q.span.Last > lastDay })
	if n < 0 {
		return questions, nil
	}
	if questions[n].span.First > lastDay {
		return questions[:n], questions[n:]
	}
	past, present = slices.Clone(questions[:n+1]), slices.Clone(questions[n:])
	past[n].span.Last, past[n].wantSketch = lastDay, true
	present[0].span.First, present[0].wantSketch = lastDay+1, true
	return past, present
}

// readPast answers the questions about days that have ended, and caches the result if it can.
func (r *reader) readPast(key cacheKey, past []question, months []period.Span) (*cachedReport, error) {
	var tokenIDs []tokenID
	for _, t := range past[0].targets {
		for _, month := range months {
			tokenIDs = append(tokenIDs, tokenID{shard: t.shard, month: month})
		}
	}
	tokens := r.issueTokens(tokenIDs)
	r.hasCalendar = false // What is cached must be read after the tokens.
	sums, err := r.answer(past)
	if err != nil {
		return nil, err
	}
	report := &cachedReport{tokens: tokens, sums: sums}
	if last := len(past) - 1; past[last].wantSketch {
		report.sums, report.begun = slices.Clone(sums[:last]), sums[last].encode()
	}
	if tokens != nil {
		r.counter.siteCache.put(key, report)
	}
	return report, nil
}
