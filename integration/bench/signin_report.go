package main

import (
	"context"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"sync"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// The recipe keeps a whole bitmap for each day. These hold its results. All share a hash tag, so that BITOP works on a Cluster.
const scratchKey, seenKey, newKey = "{day}:scratch", "{day}:seen", "{day}:new"

func bitop(op, to string, keys ...string) []string { return command(keys, "bitop", op, to) }
func bitcount(key string) []string                 { return []string{"bitcount", key} }
func countOf(op string, keys ...string) Cmds {
	return Cmds{bitop(op, scratchKey, keys...), bitcount(scratchKey)}
}

// bitcounts is the answer of most reports by hand.
func bitcounts(r Replies) any {
	var counts []int64
	for _, reply := range r {
		if reply.Name() == "bitcount" {
			counts = append(counts, number(reply))
		}
	}
	return counts
}

// offsetsIn returns the set bits of the bitmap in the last reply.
func offsetsIn(r Replies) (offsets []int) {
	bitmap := append([]byte(must(r[len(r)-1].Text())), make([]byte, 8)...)
	for at := 0; at+8 <= len(bitmap); at += 8 {
		for word := bits.Reverse64(binary.BigEndian.Uint64(bitmap[at:])); word != 0; word &= word - 1 {
			offsets = append(offsets, 8*at+bits.TrailingZeros64(word))
		}
	}
	return offsets
}

// bitmapKeys names the recipe's bitmaps for the first days of this month.
func bitmapKeys(event string, days int) []string {
	return generate(days, func(i int) string { return "{day}:" + event + ":" + strconv.Itoa(i) })
}

func firstDays(n int) period.Span {
	return period.Span{First: thisMonth.First, Last: thisMonth.First + period.Day(n-1)}
}

// storeActivity makes one user in 16 active on each day, in the recipe's bitmaps, and imports them as the event.
func storeActivity(e *Env, event signin.Event[int], users int, keys []string) {
	bitmap := make([]byte, users/8+8)
	for _, key := range keys {
		for at := 0; at < users/8; at += 8 {
			binary.BigEndian.PutUint64(bitmap[at:], e.Rand.Uint64()&e.Rand.Uint64()&e.Rand.Uint64()&e.Rand.Uint64())
		}
		check(e.Direct.Set(e.Ctx, key, bitmap[:users/8], 0).Err())
	}
	from := signin.Source{Client: must(redisx.New(e.Direct, redisx.Config{})), Day: func(day period.Day) string { return keys[day-thisMonth.First] }}
	must(event.Import(e.Ctx, from, firstDays(len(keys))))
}

// reportRecipes are the commands of the reports that go through all days.
type reportRecipes struct{ retention, lifecycle, rolling, inARow Cmds }

func recipesFor(keys []string) (r reportRecipes) {
	for i, key := range keys {
		findNew := Cmds{bitop("or", newKey, key), bitop("or", seenKey, key)}
		if i > 0 {
			findNew = Cmds{bitop("and", newKey, key, seenKey), bitop("xor", newKey, newKey, key), bitop("or", seenKey, seenKey, key)}
		}
		r.retention = slices.Concat(r.retention, findNew, Cmds{bitcount(newKey)})
		for _, later := range keys[i+1:] {
			r.retention = append(r.retention, countOf("and", newKey, later)...)
		}
		r.lifecycle = slices.Concat(r.lifecycle, findNew, Cmds{bitcount(key), bitcount(newKey)})
		if i > 0 {
			r.lifecycle = append(r.lifecycle, countOf("and", key, keys[i-1])...)
		}
		r.rolling = append(r.rolling, countOf("or", keys[max(0, i-6):i+1]...)...)
	}
	r.inARow = Cmds{bitop("and", seenKey, keys[:3]...)}
	for end := 4; end <= len(keys); end++ {
		r.inARow = append(r.inARow, bitop("and", newKey, keys[end-3:end]...), bitop("or", seenKey, seenKey, newKey))
	}
	r.inARow = append(r.inARow, bitcount(seenKey))
	return r
}

// frequencyRecipe keeps a bitmap for each k, of the users with at least k days so far, and counts each, from the highest k.
func frequencyRecipe(keys []string) (cmds Cmds) {
	atLeast := func(k int) string { return "{day}:at-least:" + strconv.Itoa(k) }
	cmds = Cmds{bitop("or", atLeast(1), keys[0])}
	for days := 2; days <= len(keys); days++ {
		key := keys[days-1]
		cmds = append(cmds, bitop("and", atLeast(days), atLeast(days-1), key))
		for k := days - 1; k > 1; k-- {
			cmds = append(cmds, bitop("and", scratchKey, atLeast(k-1), key), bitop("or", atLeast(k), atLeast(k), scratchKey))
		}
		cmds = append(cmds, bitop("or", atLeast(1), atLeast(1), key))
	}
	return append(cmds, generate(len(keys), func(i int) []string { return bitcount(atLeast(len(keys) - i)) })...)
}

// reportRow returns a row whose recipe is the same commands each time.
func reportRow(op string, cmds Cmds, answer func(Replies) any, ours Call) Row {
	return Row{Op: op, Items: 1, Ours: ours, Recipe: func(*Caller) Cmds { return cmds }, Answer: answer}
}

func signinReport(e *Env) {
	users, keys, days, week := denseUsers(e), bitmapKeys("login", 30), firstDays(30), firstDays(7)
	p, byHand := openDense(e, users), recipesFor(keys)
	login := p.Event("login")
	count := func(set signin.Set) Call { return func(c *Caller) any { return []int64{must(p.Count(c, set))} } }
	usersOf := func(points []signin.Point) []int64 {
		return mapped(points, func(p signin.Point) int64 { return p.Users })
	}
	both, and := login.Every(firstDays(2)), bitop("and", scratchKey, keys[:2]...)
	e.Run(Table{Size: short(users) + " ids, 30 days", Setup: func() { storeActivity(e, login, users, keys) }, Rows: []Row{
		reportRow("Count, one day", Cmds{bitcount(keys[0])}, bitcounts, count(login.Any(firstDays(1)))),
		reportRow("Count, any of the days", countOf("or", keys...), bitcounts, count(login.Any(days))),
		reportRow("Count, every of 7 days", countOf("and", keys[:7]...), bitcounts, count(login.Every(week))),
		reportRow("Count, 3 days in a row", byHand.inARow, bitcounts, count(login.InARow(3, days))),
		reportRow("Retention", byHand.retention, bitcounts, func(c *Caller) any {
			var cells []int64
			for i, cohort := range must(login.Retention(c, signin.RetentionQuery{Cohorts: days, Periods: days.Len() - 1})).Cohorts {
				cells = append(cells, cohort.Size)
				cells = append(cells, mapped(cohort.Retained[:days.Len()-1-i], func(cell signin.Cell) int64 { return cell.Users })...)
			}
			return cells
		}),
		reportRow("Lifecycle by day", byHand.lifecycle, bitcounts, func(c *Caller) any {
			var cells []int64
			for _, day := range must(login.Lifecycle(c, days, period.Daily)) {
				cells = append(cells, day.Active, day.New, day.Returning)
			}
			return slices.Delete(cells, 2, 3) // The recipe does not ask who returns on the first day.
		}),
		reportRow("Series by day", mapped(keys, bitcount), bitcounts, func(c *Caller) any { return usersOf(must(login.Series(c, days, period.Daily))) }),
		reportRow("Rolling, 7 days", byHand.rolling, bitcounts, func(c *Caller) any { return usersOf(must(login.Rolling(c, days, 7))) }),
		reportRow("Stickiness of 7 days", append(mapped(keys[:7], bitcount), countOf("or", keys[:7]...)...),
			func(r Replies) any { return float32(float64(onesIn(r[:7])) / 7 / float64(number(r[8]))) },
			func(c *Caller) any { return float32(must(login.Stickiness(c, week))) }),
		reportRow("Frequency of 7 days", frequencyRecipe(keys[:7]), bitcounts, func(c *Caller) any {
			exactly, atLeast := must(login.Frequency(c, week)), int64(0)
			return generate(7, func(i int) int64 { atLeast += exactly[7-i]; return atLeast })
		}),
		reportRow("Members of two days", Cmds{and, {"get", scratchKey}},
			func(r Replies) any { return offsetsIn(r) }, func(c *Caller) any { return collect(p.Members(c, both)) }),
		reportRow("Page of 100", Cmds{and, {"getrange", scratchKey, "0", "8191"}},
			func(r Replies) any { ids := offsetsIn(r); return ids[:min(len(ids), 100)] },
			func(c *Caller) any { return mustFirst(p.Page(c, both, "", 100)) }),
		reportRow("Lowest", Cmds{and, {"bitpos", scratchKey, "1"}},
			func(r Replies) any { return r[1].Val() }, func(c *Caller) any { return mustFirst(p.Lowest(c, both)) }),
		reportRow("CountRange, half of the ids", Cmds{and, {"bitcount", scratchKey, "0", strconv.Itoa(users/16 - 1)}},
			func(r Replies) any { return r[1].Val() }, func(c *Caller) any { return must(p.CountRange(c, both, 0, users/2-1)) }),
		e.timedOnce("Import of one bitmap", func(ctx context.Context) error { _, err := p.Segment("copy").Import(ctx, nil, keys[0]); return err }),
		e.timedOnce("SetKeepDays", func(ctx context.Context) error { return p.SetKeepDays(ctx, 36500) }),
		e.timedOnce("Drop", p.Drop),
	}})
}

// funnelRecipe walks the window of each day of entry, and keeps who has reached the cart and who has bought.
func funnelRecipe(signups, carts, buys []string, window int) Cmds {
	const inCart, bought, allInCart, allBought = "{day}:cart", "{day}:bought", "{day}:all-cart", "{day}:all-bought"
	cmds := append(Cmds{{"del", allInCart, allBought}}, countOf("or", signups...)...)
	for entry, entered := range signups {
		cmds = append(cmds, bitop("or", inCart, carts[entry]), bitop("and", bought, inCart, buys[entry]))
		for day := entry + 1; day <= entry+window; day++ {
			cmds = append(cmds, bitop("or", inCart, inCart, carts[day]),
				bitop("and", scratchKey, inCart, buys[day]), bitop("or", bought, bought, scratchKey))
		}
		cmds = append(cmds, bitop("and", inCart, inCart, entered), bitop("or", allInCart, allInCart, inCart),
			bitop("and", bought, bought, entered), bitop("or", allBought, allBought, bought))
	}
	return append(cmds, bitcount(allInCart), bitcount(allBought))
}

// signinGroups times the reports that follow many events or groups at once.
func signinGroups(e *Env) {
	const window, groupCount = 7, 50
	users, entered := e.Pick(100_000, 10_000_000), firstDays(30)
	p := openDense(e, users)
	signup, keys := p.Event("signup"), func(step string) []string { return bitmapKeys(step, entered.Len()+window) }
	store := func(step string) { storeActivity(e, p.Event(step), users, keys(step)) }

	funnel := reportRow("Funnel of three steps", funnelRecipe(keys("signup")[:entered.Len()], keys("cart"), keys("buy"), window), bitcounts,
		func(c *Caller) any {
			return must(p.Funnel(c, signin.FunnelQuery{Steps: []string{"signup", "cart", "buy"}, Entered: entered, WindowDays: window}))
		})
	funnel.Needs = func() { store("cart"); store("buy") }

	names, groups := generate(groupCount, strconv.Itoa), map[string]signin.Set{}
	loadGroups := sync.OnceFunc(func() {
		for group, name := range names {
			must(p.Segment(name).Load(e.Ctx, stream(users/groupCount, func(i int) int { return i*groupCount + group })))
			groups[name] = p.Segment(name).All()
		}
	})
	query := signin.RetentionQuery{Cohorts: entered, Periods: window, Today: entered.Last + window + 1}
	five := names[:5] // So many of the single tables are enough to time.
	e.Run(Table{Size: short(users) + " ids, 30 days", Setup: func() { store("signup") }, Rows: []Row{funnel, {
		Op: "RetentionBy, 50 groups", Items: groupCount, Needs: loadGroups,
		Ours: func(c *Caller) any {
			tables := must(signup.RetentionBy(c, query, groups))
			return mapped(five, func(name string) signin.RetentionTable { return tables[name] })
		},
		Peers: []Side{{Name: "a Retention for each", Items: len(five), Call: func(c *Caller) any {
			return mapped(five, func(name string) signin.RetentionTable {
				within := query
				within.Within = groups[name]
				return must(signup.Retention(c, within))
			})
		}}},
	}, {
		Op: "CountBy, 50 groups", Items: 1, Needs: loadGroups,
		Ours: func(c *Caller) any {
			counts := must(p.CountBy(c, signup.Any(entered), groups))
			return mapped(names, func(name string) int64 { return counts[name] })
		},
		Peers: []Side{{Name: "a Count for each", Call: func(c *Caller) any {
			return mapped(names, func(name string) int64 { return must(p.Count(c, signin.And(signup.Any(entered), groups[name]))) })
		}}},
	}}})
}
