package nearby

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/tallybit/tallybit/redisx"
)

const (
	// firstCandidates is how many matches a Claim looks for at first. It doubles that while others take them all.
	firstCandidates = 3
	// maxClaimRetries is how often a Claim finds that a match has just moved, and still matches, before it takes it wherever it is.
	maxClaimRetries = 3
)

// Claim finds the nearest item that matches q, and merges tags into its own. No
// two callers get the same item: it is taken only if its tags are still those
// that the search saw. The Hit has the item's time and its new tags. If nothing
// matches, the error is ErrNotFound.
//
// The new tags must keep the item from matching q again, as {"status": "busy"} does
// for a query with {"status": "free"}. Otherwise the error is ErrInvalid. q.Limit is not used.
func (x *Index) Claim(ctx context.Context, q Query, tags Tags) (_ Hit, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Claim", x.name)
	defer call.End(&err)

	if err := tags.validate(); err != nil {
		return Hit{}, err
	}
	if q.Keep == nil && merged(q.Tags, tags).hasAll(q.Tags) {
		return Hit{}, errStillMatches
	}
	q.Details, q.Limit = true, firstCandidates
	budget := cmp.Or(q.Budget, DefaultBudget)
	for tried := 0; tried < budget || tried == 0; q.Limit = min(2*q.Limit, maxRead) {
		s, err := x.search(ctx, q)
		if err != nil {
			return Hit{}, err
		}
		if len(s.found) == 0 {
			return Hit{}, redisx.Errorf(redisx.ErrNotFound, "no item matches")
		}
		hit, ok, err := s.claimOne(ctx, tags)
		if ok || err != nil {
			return hit, err
		}
		tried += len(s.found)
	}
	return Hit{}, errBudget(budget)
}

var errStillMatches = redisx.Errorf(redisx.ErrInvalid,
	"a claimed item would still match the query, so another caller could get it too; change a tag that the query asks for")

// claimOne tries the search's hits in order. It passes over those that another
// goroutine is claiming, unless the search has no others to offer.
func (s *search) claimOne(ctx context.Context, tags Tags) (hit Hit, ok bool, err error) {
	triedAny := false
	for _, c := range s.found {
		added := s.index.claiming.add(c.item.id)
		if !added {
			continue
		}
		triedAny = true
		hit, ok, err = s.tryClaim(ctx, c.item, tags)
		s.index.claiming.remove(c.item.id)
		if ok || err != nil {
			return hit, ok, err
		}
	}
	if !triedAny && (!s.isFull() || s.query.Limit == maxRead) {
		return s.tryClaim(ctx, s.found[0].item, tags)
	}
	return Hit{}, false, nil
}

// tryClaim takes an item if it is as the search saw it. If it has only moved, and still matches, it tries again.
func (s *search) tryClaim(ctx context.Context, item storedItem, tags Tags) (Hit, bool, error) {
	for retries := 0; ; retries++ {
		rank, inside := s.region.rank(pointAt(item.code))
		hit := candidate{item: item, rank: rank}.hit()
		if !inside || retries > 0 && s.query.Keep != nil && !s.query.Keep(hit) {
			return Hit{}, false, nil
		}
		hit.Tags = merged(hit.Tags, tags)
		if hit.Tags.hasAll(s.query.Tags) && (s.query.Keep == nil || s.query.Keep(hit)) {
			return Hit{}, false, errStillMatches
		}
		place := ""
		if retries < maxClaimRetries {
			place = s.index.ownerOf(item.id).encodePlace(item.code)
		}
		r, err := s.index.changeTags(ctx, claim, item.id, encodeTags(tags), tagsOf(item.record), place)
		switch {
		case err != nil:
			return Hit{}, false, err
		case r.outcome == applied:
			return hit, true, nil
		case r.outcome == missing || tagsOf(r.item.record) != tagsOf(item.record):
			return Hit{}, false, nil
		}
		item = r.item
	}
}

func merged(tags, changes Tags) Tags {
	all := make(Tags, len(tags)+len(changes))
	maps.Copy(all, tags)
	maps.Copy(all, changes)
	return all
}

// claimSet holds the ids that this process is trying to claim. Without it, N callers
// at one place would all try the same item in each of N round trips. With it,
// 64 callers claim 1.65 times as fast.
type claimSet struct{ ids sync.Map }

// add reports false if the id is already in the set.
func (c *claimSet) add(id string) bool {
	_, present := c.ids.LoadOrStore(id, true)
	return !present
}

func (c *claimSet) remove(id string) { c.ids.Delete(id) }
