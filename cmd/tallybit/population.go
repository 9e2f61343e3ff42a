package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// population hides the type of the ids, which only the flags or the stored layout tell.
type population interface {
	// load stores the files as activity and as calendars.
	load(ctx context.Context) (report.Loaded, error)
	// history returns the event, after reading any files.
	history(ctx context.Context) (history, error)
	streak(ctx context.Context, user string, on *period.Day) (report.Streak, error)
}

// history is the part of signin.Event that does not depend on that type.
type history interface {
	Extent(ctx context.Context) (period.Span, bool, error)
	Lifecycle(ctx context.Context, span period.Span, grain period.Grain) ([]signin.LifecycleRow, error)
	Retention(ctx context.Context, q signin.RetentionQuery) (signin.RetentionTable, error)
}

func (s *session) activityFlags(cmd *cobra.Command) {
	s.tableFlags(cmd)
	s.orderFlag(cmd)
	cmd.Flags().StringVar(&s.file.Time, "time", "", "the `COLUMN` of dates or times, by name or by number from 1")
	cmd.Flags().Var(parsed(&s.dense, "MIN-MAX", "", parseRange), "dense", "the ids are whole numbers that fill this range (default any text)")
	cmd.Flags().StringVar(&s.event, "event", "active", "the `NAME` in Redis of the event and of the check-in programme; it picks no rows")
}

// population chooses the ids: as the flags say, else as they are stored, else text.
func (s *session) population(ctx context.Context) (population, error) {
	layout, err := s.stored(ctx, "signin")
	if err == nil {
		err = s.adoptZone(layout)
	}
	switch {
	case err != nil:
		return nil, err
	case s.dense != nil:
		return denseUsers(s, s.dense.min, s.dense.max, parseInt), nil
	case layout == nil || layout.Get("id-type") == "text":
		return users[string]{s, redisx.Mapped[string](s.expected), parseText}, nil
	case layout.Get("id-type") == "int":
		return users[int64]{s, redisx.Mapped[int64](0), parseInt}, nil
	case layout.Get("id-type") == "uint":
		return users[uint64]{s, redisx.Mapped[uint64](0), parseUint}, nil
	}
	if r, err := parseRange(layout.Get("id-min") + "-" + layout.Get("id-max")); err == nil {
		return denseUsers(s, r.min, r.max, parseInt), nil
	}
	low, _ := parseUint(layout.Get("id-min")) // Open compares them with what is stored.
	high, _ := parseUint(layout.Get("id-max"))
	return denseUsers(s, low, high, parseUint), nil
}

// numbered is population for a report on files of text ids. It numbers the users
// in a first pass and stores the numbers as dense ids, since the embedded server
// would take many times as long to map them in Lua. No report shows an id.
func (s *session) numbered(ctx context.Context) (population, error) {
	numbers := map[string]int64{}
	parse := func(r *input.Reader, src input.Source, emit func(string) error) error {
		return r.Activity(src, func(text string, _ period.Day) error { return emit(text) })
	}
	err := feed.Survey(ctx, s.input, parse, func(_ context.Context, ids iter.Seq2[string, error]) error {
		for text, err := range ids {
			if err != nil {
				return err
			}
			if _, known := numbers[text]; !known {
				if id, err := parseText(text); err == nil {
					numbers[id] = int64(len(numbers))
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return users[int64]{s, redisx.Dense(0, int64(len(numbers))), func(text string) (int64, error) {
		if n, known := numbers[text]; known {
			return n, nil
		}
		_, err := parseText(text)
		return 0, cmp.Or(err, errors.New("the row was written while the file was being read"))
	}}, nil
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

func denseUsers[ID redisx.Integer](s *session, low, high ID, parse func(string) (ID, error)) population {
	return users[ID]{s, redisx.Dense(low, high), func(text string) (ID, error) {
		id, err := parse(text)
		if err == nil && (id < low || id > high) {
			err = fmt.Errorf("the id %d is outside the dense range %d-%d", id, low, high)
		}
		return id, err
	}}
}

type users[ID redisx.AnyID] struct {
	*session
	ids   redisx.IDs[ID]
	parse func(string) (ID, error)
}

type records[ID redisx.AnyID] = iter.Seq2[signin.Record[ID], error]

// program opens the population. The programme has an event of the same name.
func (u users[ID]) program(ctx context.Context) (signin.Program[ID], error) {
	p, err := signin.Open(ctx, u.client, u.name, u.ids, signin.Config{Zone: u.file.Zone})
	if err != nil {
		return signin.Program[ID]{}, err
	}
	return p.Program(u.event, signin.Rules{}), nil
}

// read passes the files' records to store.
func (u users[ID]) read(ctx context.Context, store func(signin.Program[ID], context.Context, records[ID]) (redisx.LoadReport, error)) (report.Loaded, error) {
	parse := func(r *input.Reader, src input.Source, emit func(signin.Record[ID]) error) error {
		return r.Activity(src, func(text string, day period.Day) error {
			id, err := u.parse(text)
			if err != nil {
				return err
			}
			return emit(signin.Record[ID]{ID: id, Day: day})
		})
	}
	return feed.Run(ctx, u.input, parse, func(ctx context.Context, rows records[ID]) (redisx.LoadReport, error) {
		program, err := u.program(ctx)
		if err != nil {
			return redisx.LoadReport{}, err
		}
		return store(program, ctx, rows)
	})
}

func (u users[ID]) load(ctx context.Context) (report.Loaded, error) {
	return u.read(ctx, signin.Program[ID].Load)
}

func (u users[ID]) history(ctx context.Context) (history, error) {
	if len(u.paths) > 0 {
		err := u.counted(u.read(ctx, func(p signin.Program[ID], ctx context.Context, rows records[ID]) (redisx.LoadReport, error) {
			return p.Event().Load(ctx, rows)
		}))
		if err != nil {
			return nil, err
		}
	}
	program, err := u.program(ctx)
	if err != nil {
		return nil, err
	}
	return program.Event(), nil
}
