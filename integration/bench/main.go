// Command bench times Tallybit beside its peers, on servers that it starts on
// loopback, and prints one Markdown table.
//
//	go run ./integration/bench [flags] [pattern]
//
// pattern is a regular expression for the names of cases, such as signin/mark.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	onFlag      = flag.String("on", "single", "topologies, with commas: single, cluster, network (1 ms, 1 Gbit/s), embedded")
	sizeFlag    = flag.String("size", "usual", "input sizes, with commas: small, usual, large (ten times usual)")
	callersFlag = flag.String("callers", fmt.Sprint(lone, ",", concurrent), "numbers of goroutines that make single calls, with commas")
	serverFlag  = flag.String("server", "redis-server", "the server's binary; without it, Redis 8 in a container")
	onlyFlag    = flag.String("rows", "", "a regular expression for the operations to time within a case")
	seedFlag    = flag.Uint64("seed", rand.Uint64N(1e9), "seed of all inputs")
	roundsFlag  = flag.Int("rounds", 5, "rounds for each side")
	sliceFlag   = flag.Duration("round", 100*time.Millisecond, "the least time that a side runs in a round")
	cpuFlag     = flag.String("cpuprofile", "", "write a CPU profile of the run to this file")
	listFlag    = flag.Bool("list", false, "print the names of the cases")
)

var cases = map[string]func(*Env){}

// register adds a case, named package/topic. Each runs on an emptied server.
func register(name string, run func(*Env)) { cases[name] = run }

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	err := run(ctx, flag.Arg(0))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, pattern string) error {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(cases)), func(name string) bool { return !wanted.MatchString(name) })
	if len(names) == 0 {
		return fmt.Errorf("no case matches %q; -list shows them", pattern)
	}
	if *listFlag {
		fmt.Println(strings.Join(names, "\n"))
		return nil
	}
	if *cpuFlag != "" {
		file, err := os.Create(*cpuFlag)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	failed := 0
	for i, on := range strings.Split(*onFlag, ",") {
		site, err := startSite(ctx, on)
		if err != nil {
			return err
		}
		if i == 0 {
			printHeader(site.describe(ctx))
		}
		for _, name := range names {
			for size := range strings.SplitSeq(*sizeFlag, ",") {
				if err := site.runCase(ctx, name, size); err != nil && ctx.Err() == nil {
					fmt.Fprintf(os.Stderr, "bench: %s, %s, on %s: %v\n", name, size, on, err)
					failed++
				}
			}
		}
		site.close()
	}
	if failed > 0 {
		return fmt.Errorf("%d cases failed", failed)
	}
	return ctx.Err()
}
