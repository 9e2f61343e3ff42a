package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// population hides the type of the ids, which only the flags or the stored layout tell.
type population interface {
	// load stores the files as activity and as calendars.
	load(ctx context.Context) (redisx.LoadReport, error)
	// open returns the stored history.
	open(ctx context.Context) (history, error)
	// read returns the files' history of the given events, where "" stands for all rows.
	read(ctx context.Context, events []string) (history, error)
	streak(ctx context.Context, user string) (report.Streak, error)
}

// users is a population whose ids have the type ID.
type users[ID redisx.AnyID] struct {
	session *session
	ids     redisx.IDs[ID]
	parse   func(string) (ID, error)
}

// population chooses the ids: as the flags say, else as they are stored, else text.
func (s *session) population(ctx context.Context) (population, error) {
	if err := s.readLayout(ctx, "signin"); err != nil || s.layout == nil {
		return s.populationOf(nil), err
	}
	keep, err := s.layout.Keep()
	if err != nil {
		return nil, err
	}
	s.oldestKept = keep.Oldest().Month().First
	return s.populationOf(s.layout.Fields()), nil
}

// populationOf takes the fields of a stored layout, or nil.
func (s *session) populationOf(layout map[string]string) population {
	switch {
	case s.dense != nil:
		return denseUsers(s, s.dense.min, s.dense.max, parseInt)
	case layout == nil || layout["id-type"] == "text":
		return users[string]{session: s, ids: redisx.Mapped[string](s.expected), parse: parseText}
	case layout["id-type"] == "int":
		return users[int64]{session: s, ids: redisx.Mapped[int64](0), parse: parseInt}
	case layout["id-type"] == "uint":
		return users[uint64]{session: s, ids: redisx.Mapped[uint64](0), parse: parseUint}
	}
	if r, err := parseRange(layout["id-min"] + "-" + layout["id-max"]); err == nil {
		return denseUsers(s, r.min, r.max, parseInt)
	}
	low, _ := parseUint(layout["id-min"]) // Open compares them with what is stored.
	high, _ := parseUint(layout["id-max"])
	return denseUsers(s, low, high, parseUint)
}

func denseUsers[ID redisx.Integer](s *session, low, high ID, parse func(string) (ID, error)) population {
	return users[ID]{session: s, ids: redisx.Dense(low, high), parse: func(text string) (ID, error) {
		id, err := parse(text)
		if err == nil && (id < low || id > high) {
			err = fmt.Errorf("the id %d is outside the dense range %d-%d", id, low, high)
		}
		return id, err
	}}
}

func (u users[ID]) openPopulation(ctx context.Context) (*signin.Population[ID], error) {
	return signin.Open(ctx, u.session.client, u.session.name, u.ids, signin.Config{Zone: u.session.file.Zone})
}

func parseText(text string) (string, error) {
	if len(text) > redisx.MaxIDLength {
		return "", fmt.Errorf("the id has %d bytes, past the limit of %d", len(text), redisx.MaxIDLength)
	}
	return strings.Clone(text), nil
}

// parseInt, like parseUint, accepts 12.0, as data frames write a column that has gaps.
func parseInt(text string) (int64, error) {
	if n, err := strconv.Atoi(text); err == nil { // Several times quicker.
		return int64(n), nil
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
	return n, notWhole(text, err)
}

func parseUint(text string) (uint64, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(text, ".0"), 10, 64)
	return n, notWhole(text, err)
}

func notWhole(text string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the id %.40q is not a whole number of 64 bits, as this population's ids are", text)
}
