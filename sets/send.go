package sets

import (
	"cmp"
	"context"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets/internal/split"
)

// request is the members to add to, remove from or look up in one set.
type request struct {
	set     storedSet
	members []split.Member // They are in the order of their hashes.
	found   []int          // A look-up appends the Index of each member that it finds.
}

// send carries out one command for all the requests, whose families share a client.
func send(ctx context.Context, cmd command, requests []request) error {
	if len(requests) == 0 {
		return nil
	}
	s := sender{ctx: ctx, command: cmd, pipe: bulk.NewPipe(ctx, requests[0].set.family.client, bulk.DefaultWeight)}
	for i := range requests {
		switch r := &requests[i]; {
		case len(requests) == 1 && len(r.members) == 1 && r.set.guessParts() > 1:
			s.sendMerged(r)
		case cmd == add && len(r.members) > split.SmallSize:
			s.growAndSend(r, r.members) // Parts are cheapest to split before they fill.
		default:
			s.send(r, r.members)
		}
	}
	err := s.flush()
	return errs.HalfDone(s.wrote, err)
}

// sender is the state of one send.
type sender struct {
	ctx     context.Context
	command command
	pipe    *bulk.Pipe
	// undone is sent only after all replies of a round trip have been read. Otherwise a
	// failure to send it would hide from the caller that the later commands had written.
	undone []remainder
	wrote  bool
	err    error // After an error, replies are still read, since they tell whether anything was written.
}

// remainder is what a reply has left to do for a request.
type remainder struct {
	request  *request
	members  []split.Member
	mustGrow bool
}

func (s *sender) doLater(rest remainder) {
	if rest.mustGrow || len(rest.members) > 0 {
		s.undone = append(s.undone, rest)
	}
}

// flush sends what is in the pipe, and then what the replies leave undone, until nothing is left.
func (s *sender) flush() error {
	for {
		err := s.pipe.Flush()
		if err != nil || s.err != nil || len(s.undone) == 0 {
			return cmp.Or(s.err, err)
		}
		undone := s.undone
		s.undone = nil
		for _, rest := range undone {
			if rest.mustGrow {
				s.growAndSend(rest.request, rest.members)
			} else {
				s.send(rest.request, rest.members)
			}
		}
	}
}

// mayGoOn reports whether to send another command for set.
func (s *sender) mayGoOn(set storedSet) bool {
	// Each round trip of a long call must notice SetKeepDays, or the parts that it makes would get the old TTL.
	if s.err == nil && s.pipe.Batch().Len() == 0 {
		s.err = set.family.layout.Recheck(s.ctx)
	}
	return s.err == nil && s.pipe.Err() == nil
}

// send puts the commands for some of r's members into the pipe.
func (s *sender) send(r *request, members []split.Member) {
	for len(members) > 0 && s.mayGoOn(r.set) {
		sent := r.set.appendCommand(s.pipe.Batch(), s.command, members)
		members = members[len(sent.members):]
		s.pipe.Then(func() error {
			answer, err := sent.reply()
			s.err = cmp.Or(s.err, err)
			s.record(r, sent.members, answer)
			return nil
		})
	}
}

// record notes what became of each of the sent members.
func (s *sender) record(r *request, sent []split.Member, answer reply) {
	rest := remainder{request: r, mustGrow: answer.mustGrow}
	for i, status := range answer.statuses {
		switch status {
		case done:
			s.wrote = s.command != lookUp
		case found:
			r.found = append(r.found, sent[i].Index)
		case wrongPart:
			rest.members = append(rest.members, sent[i])
		case noRoom:
			rest.members, rest.mustGrow = append(rest.members, sent[i]), true
		case partFull:
			s.err = redisx.Errorf(redisx.ErrInvalid, "a part of %s is full: %d of its members have SHA-1 hashes that start alike", r.set.root, split.FullSize)
		}
	}
	s.doLater(rest)
}

// growAndSend gives r's set the parts that it needs with the members, and then sends those.
func (s *sender) growAndSend(r *request, members []split.Member) {
	// A set whose period has expired would vanish between splits, and never be ready.
	if !s.mayGoOn(r.set) || r.set.family.checkKept(r.set.lastDay) != nil {
		return
	}
	sent := r.set.appendGrow(s.pipe.Batch(), len(members))
	s.pipe.Then(func() error {
		answer, err := r.set.parseReply(sent)
		s.err = cmp.Or(s.err, err)
		s.doLater(remainder{request: r, members: members, mustGrow: answer.mustGrow})
		return nil
	})
}

// sendMerged sends r's one member in a script that it shares with concurrent calls on the same
// large set. They then read the set's shape once, and send one command for each part. With 256
// callers, that makes Add 2.5 times as fast, and Has 2.2 times.
func (s *sender) sendMerged(r *request) {
	merger := &mergedWrites
	if s.command == lookUp {
		merger = &mergedLookUps
	}
	answer, err := merger.Do(s.ctx, r.set.family.client, r.set.root, mergeGroup{set: r.set, command: s.command}, r.members[0])
	s.err = err
	s.record(r, r.members, answer)
}

type mergeGroup struct {
	set     storedSet
	command command
}

// maxMerged is as many members as always fit into one command, even if each is in another part.
const maxMerged = maxScriptWork / (1 + workPerKey)

var (
	mergedWrites  = conn.Merger[mergeGroup, split.Member, reply]{Writes: true, Max: maxMerged, Plan: planMerged}
	mergedLookUps = conn.Merger[mergeGroup, split.Member, reply]{Max: maxMerged, Plan: planMerged}
)

func planMerged(b *conn.Batch, g mergeGroup, calls []*conn.Call[split.Member, reply]) func() error {
	members := make([]split.Member, len(calls))
	for i, call := range calls {
		members[i] = call.In
		members[i].Index = i
	}
	members = split.Sort(members)
	sent := g.set.appendCommand(b, g.command, members)
	return func() error {
		answer, err := sent.reply()
		for i := range answer.statuses {
			calls[members[i].Index].Out = reply{statuses: answer.statuses[i : i+1], mustGrow: answer.mustGrow && i == 0}
		}
		return err
	}
}
