// Command tallybit loads files into Tallybit's structures, and prints and draws
// reports from a file or from a server. Run it with --help, or see docs/command.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // Windows and small containers have no zone files.

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/connect"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/redisx"
)

// The exit statuses.
const (
	done       = 0
	failed     = 1
	wrongUsage = 2
)

func main() {
	logging.Disable() // go-redis would log each failed dial, beside the error that it returns.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends the process at once.
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	s := &session{stdin: stdin, stdout: stdout, console: feed.NewConsole(stderr, styleOf(stderr).Width)}
	defer s.close()
	root := s.command()
	root.SetArgs(append([]string{}, args...))
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return done
	case ctx.Err() != nil && s.storing && s.hasFiles():
		s.console.Say("interrupted; part of the input may be stored, and running the same load again completes it and doubles nothing")
		return failed
	case ctx.Err() != nil:
		s.console.Say("interrupted")
		return failed
	}
	s.console.Say(connect.Redact(err.Error()))
	if s.started && !errors.Is(err, redisx.ErrInvalid) && !errors.Is(err, connect.ErrURL) && !errors.Is(err, connect.ErrClusterDatabase) {
		return failed
	}
	s.console.Say(fmt.Sprintf("see '%s --help'", cmd.CommandPath()))
	return wrongUsage
}

// usage returns an error in the command line.
func usage(format string, args ...any) error {
	return redisx.Errorf(redisx.ErrInvalid, format, args...)
}

func (s *session) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "tallybit",
		Short: "Active users, retention, funnels, streaks, visitors, places and Bloom filters, on Redis",
		Long: `Active users, retention, funnels, streaks, visitors, places and Bloom filters, on Redis.

A report reads either files, which it analyses in an embedded server and then
forgets, or --redis URL, which it leaves as it found it. Only load and upgrade write.
The file - is standard input, and a .gz file is unpacked.`,
		Example: `  tallybit demo
  tallybit retention logins.csv --by week --html retention.html
  tallybit load log access.log --redis redis://localhost:6379`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	s.commonFlags(root)
	root.AddCommand(s.demoCommand(), s.loadCommand(), s.activeCommand(), s.retentionCommand(), s.funnelCommand(), s.streakCommand(),
		s.uvCommand(), s.nearbyCommand(), s.bloomCommand(), s.inspectCommand(), s.upgradeCommand())
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}
