package sets

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/sets/internal/split"
)

const (
	// windowSize is about how many members are read and combined at once.
	windowSize = 16 << 10
	// These are what a command on a part and the look-up of one member cost, counted in members read.
	partCost   = 8
	lookUpCost = 4
)

func (s shape) readCost() int64 { return s.size + partCost*int64(s.parts) }

// cheaperToLookUp reports whether to ask a set about so many candidates rather than read it.
func (s shape) cheaperToLookUp(candidates int64) bool {
	return s.parts > 1 && s.size > candidates && lookUpCost*candidates+partCost*min(candidates, int64(s.parts)) < s.readCost()
}

// walk gives visit those members of the sources that are in the result of a started plan.
// It goes through the hashes a window at a time. Each set that is no source is read too
// or, if it is far larger, asked about the sources' members alone.
func (p *plan) walk(ctx context.Context, sources []*leaf, visit func(members []string) error) error {
	if p.answered {
		return visit(p.answer)
	}
	candidates := totalSize(sources)
	if candidates == 0 {
		return nil
	}
	var read, asked []*leaf
	for _, l := range p.leaves {
		if l.shape.cheaperToLookUp(candidates) { // A source is never larger than the candidates, so it is read.
			asked = append(asked, l)
		} else {
			read = append(read, l)
		}
	}
	width := windowWidth(read)
	for from := 0; from < split.Hashes; from += width {
		if err := readWindow(ctx, p.client, read, split.Range{From: from, To: from + width}); err != nil {
			return err
		}
		if len(asked) > 0 {
			if err := lookUpIn(ctx, asked, windowsOf(sources)); err != nil {
				return err
			}
		}
		if from+width == split.Hashes {
			if err := p.checkStillStored(ctx, read, asked); err != nil {
				return err
			}
		}
		if err := visit(p.root.evaluate()); err != nil {
			return err
		}
	}
	return nil
}

// windowWidth returns how many hashes to read at once. A part that is wider than a window
// is read again for each one. So a window has room for a part of every leaf, beyond
// windowSize, which keeps the repeated reads from outweighing the others.
func windowWidth(leaves []*leaf) int {
	var cost int64
	for _, l := range leaves {
		cost += l.shape.readCost()
	}
	width := split.Hashes
	for width > 1 && cost > int64(windowSize+split.SmallSize*len(leaves)) {
		width, cost = width/2, cost/2
	}
	return width
}

func windowsOf(leaves []*leaf) (members []string) {
	for _, l := range leaves {
		members = append(members, l.window...)
	}
	return members
}

// lookUpIn sets each leaf's window to those of the members that it holds.
func lookUpIn(ctx context.Context, leaves []*leaf, members []string) error {
	sorted := split.Distinct(split.Sorted(members))
	requests := make([]request, len(leaves))
	for i, l := range leaves {
		requests[i] = request{set: l.set, members: sorted}
	}
	err := send(ctx, lookUp, requests)
	for i, l := range leaves {
		l.window = l.window[:0]
		for _, position := range requests[i].found {
			l.window = append(l.window, members[position])
		}
	}
	return err
}

// checkStillStored fails a walk of large sets during which one expired or the server was flushed.
func (p *plan) checkStillStored(ctx context.Context, read, asked []*leaf) error {
	readLarge := slices.ContainsFunc(read, func(l *leaf) bool { return l.shape.parts > 1 })
	if !readLarge && len(asked) == 0 {
		return nil
	}
	// A look-up that found its set still large has shown that there was no flush.
	if readLarge || slices.ContainsFunc(asked, func(l *leaf) bool { return l.set.guessParts() == 1 }) {
		if err := checkNothingLost(ctx, p.appendFamilies(nil)); err != nil {
			return err
		}
	}
	return p.checkKept()
}

// checkNothingLost returns ErrLayout if a family was flushed, or one of its nodes came back empty.
func checkNothingLost(ctx context.Context, families []*Family) error {
	for _, f := range families {
		pipe := newReadPipe(ctx, f.client)
		pipe.Then(f.layout.CheckWith(pipe.Batch()))
		for i := range store.NodeMarkers {
			pipe.Then(f.markers.CheckWith(pipe.Batch(), i))
		}
		if err := pipe.Flush(); err != nil {
			return err
		}
	}
	return nil
}
