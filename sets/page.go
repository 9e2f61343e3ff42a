package sets

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets/internal/split"
)

// MaxPage is the most members that Page returns. Members streams any number.
const MaxPage = 1000

// Cursor is a position in a set, fit for a URL. The empty one is the start. Any process
// can resume from it. It is encrypted, so it reveals nothing and serves only its own set.
type Cursor string

// Page returns up to n members that follow the cursor, and the cursor of the next page,
// which is empty after the last. The order is fixed but has no meaning. Whatever is added
// or removed between two pages, no member that stays is repeated or skipped. Pages of
// the present period stay in the period of the first.
func (s Set) Page(ctx context.Context, after Cursor, n int) (members []string, next Cursor, err error) {
	f := s.source.family
	ctx, call := f.begin(ctx, "sets.Page")
	defer call.End(&err)
	if n < 1 || n > MaxPage {
		return nil, "", redisx.Errorf(redisx.ErrInvalid, "the size of a page, %d, is outside 1 to %d", n, MaxPage)
	}
	lastDay, err := s.source.resolve(ctx)
	if err != nil {
		return nil, "", err
	}

	// A cursor holds the digest of the last member and the last day of the period.
	var last split.Digest
	query := s.source.storedSet(undated).root
	if s.source.hasDay {
		query = s.source.storedSet(lastDay).root
	}
	if after != "" {
		position, err := f.cursors.Decode(query, string(after))
		if err != nil {
			return nil, "", err
		}
		last = split.Digest(position)
		lastDay = period.Day(int32(binary.BigEndian.Uint32(position[len(last):])))
	}

	following, err := s.source.storedSet(lastDay).readAfter(ctx, last, n+1)
	if err != nil {
		return nil, "", err
	}
	if err := f.checkKept(lastDay); err != nil {
		return nil, "", err
	}
	for _, m := range following[:min(n, len(following))] {
		members = append(members, m.text)
	}
	if len(following) > n {
		position := binary.BigEndian.AppendUint32(following[n-1].digest[:], uint32(lastDay))
		next = Cursor(f.cursors.Encode(query, position))
	}
	return members, next, nil
}

type digestedMember struct {
	text   string
	digest split.Digest
}

// readAfter returns the members that follow a digest, in order. It stops once it has n or more.
func (s storedSet) readAfter(ctx context.Context, after split.Digest, n int) ([]digestedMember, error) {
	l := &leaf{set: s}
	if err := start(ctx, &plan{client: s.family.client, leaves: []*leaf{l}}); err != nil {
		return nil, err
	}
	// A window should hold somewhat more than n members, so that one is nearly always enough.
	// Where removals have left a set with many empty parts, maxParts bounds it.
	const maxParts = 1024
	share := min(float64(n+n/4+16)/float64(max(1, l.shape.size)), maxParts/float64(l.shape.parts), 1)
	width := 1 + int(share*split.Hashes)

	var members []digestedMember
	for from := after.Hash(); from < split.Hashes && len(members) < n; from += width {
		if err := readWindow(ctx, s.family.client, []*leaf{l}, split.Range{From: from, To: min(from+width, split.Hashes)}); err != nil {
			return nil, err
		}
		for _, member := range l.window {
			if digest := split.DigestOf(member); bytes.Compare(digest[:], after[:]) > 0 {
				members = append(members, digestedMember{text: member, digest: digest})
			}
		}
	}
	slices.SortFunc(members, func(a, b digestedMember) int { return bytes.Compare(a.digest[:], b.digest[:]) })
	return members, nil
}
