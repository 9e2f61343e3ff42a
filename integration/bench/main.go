// Command bench times Tallybit beside its peers, on servers that it starts on
// loopback. It prints one Markdown table, and then the rows that did worst.
//
//	go run ./integration/bench [flags] [pattern]
//
// pattern is a regular expression for the names of cases, such as signin/mark.
//
// # Adding a row
//
// A case is a function that opens its structures and passes a Table to Env.Run.
// To time another call, add a Row to a table, such as this one to rankBoard's:
//
//	{
//		Op:     "Score",
//		Ours:   func(c *Caller) any { return must(board.Score(c, oneOf(c, players))) },
//		Recipe: func(c *Caller) Cmds { return Cmds{{"zscore", "plain", oneOf(c, players)}} },
//		Answer: firstReply,
//	}
//
// A Caller is the call's context and the source of its random input. All sides
// draw the same input, and Run fails the case unless their answers agree. It then
// times Ours beside the recipe's commands, on plain go-redis and auto-pipelined.
// A write has a Check in place of an Answer, and another library goes in Peers.
// Row describes the rest. Slow set-up belongs in Table.Setup or Row.Needs, so that
// it is not done for rows that -rows leaves out.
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
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	onFlag      = flag.String("on", "single", "topologies, with commas: single, cluster, network (1 ms, 1 Gbit/s), embedded")
	sizeFlag    = flag.String("size", "usual", "input sizes, with commas: small, usual, large (ten times usual); embedded has one size")
	callersFlag = flag.String("callers", fmt.Sprint("1,", concurrent), "numbers of goroutines that make single calls, with commas")
	serverFlag  = flag.String("server", "redis-server", "the server's binary; without it, Redis 8 in a container")
	rowsFlag    = flag.String("rows", "", "a regular expression for the operations to time within a case")
	seedFlag    = flag.Uint64("seed", rand.Uint64N(1e9), "seed of all inputs")
	roundsFlag  = flag.Int("rounds", 5, "rounds for each side")
	roundFlag   = flag.Duration("round", 100*time.Millisecond, "the least time that a side runs in a round")
	worstFlag   = flag.Int("worst", 10, "how many rows to list at the end, of those with the lowest ratio to their best peer")
	cpuFlag     = flag.String("cpuprofile", "", "write a CPU profile of the run to this file")
	listFlag    = flag.Bool("list", false, "print the names of the cases")
)

// cases are named package/topic. Each runs on emptied servers.
var cases = map[string]func(*Env){
	"bloom/filter":          bloomFilter,
	"bloom/grown":           bloomGrown,
	"command/embedded":      commandEmbedded,
	"command/load":          commandLoad,
	"command/uv":            commandUV,
	"lock/calls":            lockCalls,
	"lock/handover":         lockHandover,
	"nearby/city":           nearbyCity,
	"nearby/fleet-even":     func(e *Env) { nearbyFleet(e, newCity(e, "city", evenPlace)) },
	"nearby/fleet-thinning": func(e *Env) { nearbyFleet(e, newCity(e, "city that thins out", thinningPlace)) },
	"nearby/load":           nearbyLoad,
	"nearby/split":          nearbySplit,
	"nearby/zones/blocks":   func(e *Env) { nearbyZones(e, 0.1, 0.4) },
	"nearby/zones/delivery": func(e *Env) { nearbyZones(e, 1, 3) },
	"queue/admin":           queueAdmin,
	"queue/consume":         queueConsume,
	"queue/push":            queuePush,
	"queue/receive":         queueReceive,
	"queue/scale":           queueScale,
	"queue/topic":           queueTopic,
	"rank/board":            rankBoard,
	"rank/feed":             rankFeed,
	"ratelimit/calls":       ratelimitCalls,
	"redisx/observe":        redisxObserve,
	"sets/friends":          setsFriends,
	"sets/large":            setsLarge,
	"sets/orders":           setsOrders,
	"signin/checkin":        signinCheckIn,
	"signin/groups":         signinGroups,
	"signin/load":           signinLoad,
	"signin/mapped-load":    signinMappedLoad,
	"signin/mark":           signinMark,
	"signin/memory":         signinMemory,
	"signin/program":        signinProgram,
	"signin/report":         signinReport,
	"signin/user":           signinUser,
	"uv/hit":                uvHit,
	"uv/large":              uvLarge,
	"uv/load":               uvLoad,
	"uv/reports":            uvReports,
}

// plan is what the command line asks for.
type plan struct {
	cases, sizes []string
	rows         *regexp.Regexp
	callers      []int
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	err := catch(func() { run(ctx, readPlan(flag.Arg(0))) })
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func readPlan(pattern string) plan {
	p := plan{sizes: strings.Split(*sizeFlag, ","), rows: must(regexp.Compile(*rowsFlag))}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		if must(regexp.MatchString(pattern, name)) {
			p.cases = append(p.cases, name)
		}
	}
	require(len(p.cases) > 0, "no case matches %q; -list shows them", pattern)
	require(*roundsFlag > 0, "-rounds must be at least 1")
	for _, size := range p.sizes {
		require(size == "small" || size == "usual" || size == "large", "-size %q is not small, usual or large", size)
	}
	for number := range strings.SplitSeq(*callersFlag, ",") {
		callers, err := strconv.Atoi(number)
		require(err == nil && callers > 0, "-callers %q is not a positive number", number)
		p.callers = append(p.callers, callers)
	}
	return p
}

func run(ctx context.Context, p plan) {
	if *listFlag {
		fmt.Println(strings.Join(p.cases, "\n"))
		return
	}
	if *cpuFlag != "" {
		file := must(os.Create(*cpuFlag))
		defer file.Close()
		check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	out, failed := &report{}, 0
	for i, on := range strings.Split(*onFlag, ",") {
		site := must(startSite(ctx, on))
		if i == 0 {
			printHeader(site.describe(ctx))
		}
		for _, name := range p.cases {
			for _, size := range p.sizes {
				e := &Env{Ctx: ctx, On: on, Size: size, name: name, plan: p, site: site, report: out}
				if err := catch(e.runCase); err != nil && ctx.Err() == nil {
					fmt.Fprintf(os.Stderr, "bench: %s, %s, on %s: %v\n", name, size, on, err)
					failed++
				}
			}
		}
		site.close()
	}
	out.printSummary()
	require(failed == 0, "%d cases failed", failed)
	check(ctx.Err())
}
