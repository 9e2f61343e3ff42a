package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/connect"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/embedded"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// passwordVariable keeps a password out of the command line, which other users of a machine can read.
const passwordVariable = "TALLYBIT_PASSWORD"

// session is one run of the command: its common flags, its server and its files.
type session struct {
	stdin   io.Reader
	stdout  io.Writer
	console *feed.Console

	// The flags.
	target        connect.Target
	prefix, name  string
	allowEviction bool
	shown         period.Span
	hasTo         bool
	by            period.Grain
	streakDay     period.Day // zero unless --on is given
	file          input.Options
	allowOverlap  bool
	filter        bloom.Config
	candidates    string // the file of bloom --check
	dense         *idRange
	event         string
	expected      int
	json, csv     bool
	html          string

	started    bool // the command line has been accepted
	storing    bool // this is a load or an upgrade
	input      feed.Files
	abort      context.CancelCauseFunc // ends the job
	layout     *store.Layout           // of the structure, if it was stored before
	oldestKept period.Day              // the first day that a stored population still has; its days expire by whole months
	rdb        redis.UniversalClient
	client     *redisx.Client // read-only on a server that is only reported on
	cleanups   []func()

	subject   string          // what the report is about, such as its event
	printed   bool            // the job has printed its own result
	alsoDrawn []report.Report // by --html, below the report that is printed
}

// job is what a command does once its server is there.
type job struct {
	title string
	// name is the structure's, where --name gives none.
	name string
	// dated jobs take --from and --to.
	dated bool
	do    func(ctx context.Context) (report.Report, error)
}

// reporting returns the RunE of a command that reads files or a server.
func (s *session) reporting(j job) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, paths []string) error {
		remote := s.target.URL != ""
		fileFlag := firstChanged(cmd, "where", "split", "event-column", "no-assets", "visitor", "log-format")
		eventFlag := firstChanged(cmd, "event", "return")
		switch {
		case remote && len(paths) > 0:
			return usage("give a file or --redis, not both; 'tallybit load' stores a file")
		case !remote && len(paths) == 0:
			return usage("give a file, - for standard input, or --redis URL")
		case remote && fileFlag != "":
			return usage("--%s is about the rows of a file, which a server does not keep; give it to a report on files or to 'tallybit load'", fileFlag)
		case !remote && eventFlag != "" && s.file.Event == "":
			return usage("--%s picks no rows of a file until --event-column names the column of the events", eventFlag)
		}
		return s.perform(cmd, paths, j)
	}
}

// onServer returns the RunE of a command that works on all that a server holds.
func (s *session) onServer(j job) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if s.target.URL == "" {
			return usage("%s needs --redis URL", cmd.Name())
		}
		return s.perform(cmd, nil, j)
	}
}

// firstChanged returns the first of the flags that was given, or "".
func firstChanged(cmd *cobra.Command, flags ...string) string {
	if i := slices.IndexFunc(flags, cmd.Flags().Changed); i >= 0 {
		return flags[i]
	}
	return ""
}

func (s *session) perform(cmd *cobra.Command, paths []string, j job) error {
	if err := s.check(cmd, paths, j); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(cmd.Context())
	defer abort(nil)
	s.started, s.abort, s.name = true, abort, cmp.Or(s.name, j.name)
	s.input = s.files(paths...)
	if err := s.connect(ctx); err != nil {
		return err
	}
	s.hasTo = cmd.Flags().Changed("to")
	if j.dated {
		s.file.LastDay = s.lastDay()
	}
	r, err := j.do(ctx)
	if err != nil {
		return s.advise(cmp.Or(context.Cause(ctx), err))
	}
	if err := s.print(r); err != nil {
		return err
	}
	return s.draw(j.title, s.describe(j), append([]report.Report{r}, s.alsoDrawn...)...)
}

// advise adds the command's own way out to an error of the library.
func (s *session) advise(err error) error {
	switch {
	case errors.Is(err, redisx.ErrEviction) && !strings.Contains(err.Error(), "--allow-eviction"):
		return fmt.Errorf("%w (here, --allow-eviction)", err)
	case errors.Is(err, redisx.ErrLayout) && s.layout != nil && s.layout.Format1() && !s.storing:
		return fmt.Errorf("%w; a report changes nothing, and 'tallybit upgrade' with the same --redis, --prefix and --name does that", err)
	}
	return err
}

func (s *session) check(cmd *cobra.Command, paths []string, j job) error {
	if cmd.Flags().Changed("check") {
		paths = append(slices.Clip(paths), s.candidates)
	}
	stdin := slices.Index(paths, input.Stdin)
	switch {
	case s.json && s.csv:
		return usage("give --json or --csv, not both")
	case !j.dated && (cmd.Flags().Changed("from") || cmd.Flags().Changed("to")):
		return usage("--from and --to choose the periods shown, and %s shows none", cmd.CommandPath())
	case s.shown.Len() == 0:
		return usage("--from %v is after --to %v", s.shown.First, s.shown.Last)
	case stdin >= 0 && slices.Contains(paths[stdin+1:], input.Stdin):
		return usage("standard input can be read only once")
	}
	page, _ := os.Stat(s.html)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && page != nil && os.SameFile(info, page) {
			return usage("--html %s would overwrite the input", s.html)
		} else if err != nil && path != input.Stdin { // Before a load has stored the files ahead of it.
			s.started = true
			return err
		}
	}
	return nil
}

func (s *session) connect(ctx context.Context) (err error) {
	if s.target.URL == "" {
		rdb, stop, err := embedded.Start()
		if err != nil {
			return err
		}
		s.rdb, s.cleanups = rdb, append(s.cleanups, stop)
	} else {
		s.target.Password = os.Getenv(passwordVariable)
		s.rdb, err = s.target.Open(ctx)
		if err != nil {
			return err
		}
		s.cleanups = append(s.cleanups, func() { _ = s.rdb.Close() })
	}
	s.client, err = redisx.New(s.rdb, redisx.Config{Prefix: s.prefix, ReadOnly: s.target.URL != "" && !s.storing, AllowEviction: s.allowEviction})
	return err
}

func (s *session) close() {
	s.console.Flush()
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *session) hasFiles() bool { return len(s.input.Sources) > 0 }

func (s *session) files(paths ...string) feed.Files {
	f := feed.Files{Reader: feed.NewReader(&s.file, s.console), Console: s.console, Abort: s.abort, SayCounts: !s.storing}
	for _, path := range paths {
		f.Sources = append(f.Sources, input.File(path, s.stdin))
	}
	return f
}

// copyStreams lets the files be read twice.
func (s *session) copyStreams(ctx context.Context) error {
	remove, err := s.input.CopyStreams(ctx)
	s.cleanups = append(s.cleanups, remove)
	return err
}

// readLayout looks up the session's structure, unless the files are about to create it.
// They are then read in its zone, if --zone names none.
func (s *session) readLayout(ctx context.Context, kind string) error {
	space, err := store.NewSpace((*conn.Client)(s.client), kind, s.name)
	if err != nil {
		return err
	}
	layout, err := space.Peek(ctx)
	switch {
	case errors.Is(err, redisx.ErrNotFound) && s.hasFiles():
		return nil
	case errors.Is(err, redisx.ErrNotFound):
		return fmt.Errorf("%w; 'tallybit inspect' lists what is, and --name and --prefix choose", err)
	case err != nil:
		return err
	}
	s.layout = layout
	if layout.Format1() && s.storing {
		s.console.Say(fmt.Sprintf("%q is in format 1 and is being upgraded; older versions of Tallybit can then no longer use it", s.name))
	}
	if s.file.Zone == nil && (kind == "signin" || kind == "uv") {
		s.file.Zone, err = layout.Zone()
	}
	return err
}
