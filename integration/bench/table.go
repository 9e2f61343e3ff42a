package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// report collects what is printed below the table.
type report struct {
	ratios []ratio
	notes  []string // how long each case took, or why it was skipped
}

// ratio is a row's rate beside that of its best peer.
type ratio struct {
	value     float64
	peer, row string
}

func printHeader(method string) {
	fmt.Printf("%s\n\n", method)
	fmt.Println("| Operation | Size | On | Callers | Tallybit | Peers, and Tallybit's ratio | Server CPU an item | Longest command | Stored |")
	fmt.Println("|---|---|---|--:|--:|---|---|---|---|")
}

// printRates lists CPU, longest command and bytes for Tallybit and then for each peer.
func (e *Env) printRates(row Row, callers int, results []result) {
	ours := results[0].perSecond
	var peers, cpu, longest, stored []string
	for i, r := range results {
		if i > 0 {
			peers = append(peers, fmt.Sprintf("%s %s/s **%sx**", r.name, short(r.perSecond), digits(ours/r.perSecond)))
		}
		if e.On == "embedded" {
			continue
		}
		cpu = append(cpu, duration(r.cpu))
		if r.longest < slowlogFloor {
			longest = append(longest, "<"+duration(slowlogFloor))
		} else {
			longest = append(longest, duration(r.longest))
		}
		if r.bytes > 0 {
			stored = append(stored, short(r.bytes)+"B")
		}
	}
	e.printCells(row, strconv.Itoa(callers), short(ours)+"/s",
		strings.Join(peers, "; "), strings.Join(cpu, " / "), strings.Join(longest, " / "), strings.Join(stored, " / "))
	if len(results) > 1 {
		best := slices.MaxFunc(results[1:], func(a, b result) int { return cmp.Compare(a.perSecond, b.perSecond) })
		name := fmt.Sprintf("%s, %s (%s; on %s; callers: %d)", e.name, row.Op, row.Size, e.On, callers)
		e.report.ratios = append(e.report.ratios, ratio{value: ours / best.perSecond, peer: best.name, row: name})
	}
}

func (e *Env) printCells(row Row, rest ...string) {
	pkg, _, _ := strings.Cut(e.name, "/")
	fmt.Printf("| %s %s | %s | %s | %s |\n", pkg, row.Op, row.Size, e.On, strings.Join(rest, " | "))
}

func (r *report) printSummary() {
	slices.SortFunc(r.ratios, func(a, b ratio) int { return cmp.Compare(a.value, b.value) })
	if n := min(*worstFlag, len(r.ratios)); n > 0 {
		fmt.Print("\nThe lowest ratios to the best peer:\n\n")
		for _, worst := range r.ratios[:n] {
			fmt.Printf("- **%sx** %s: %s\n", digits(worst.value), worst.peer, worst.row)
		}
	}
	fmt.Printf("\nCases: %s.\n", strings.Join(r.notes, "; "))
}

// short writes a number to three digits, with K, M or G.
func short[N int | int64 | float64](number N) string {
	n := float64(number)
	for _, unit := range []string{"", "K", "M"} {
		if n < 999.5 {
			return digits(n) + unit
		}
		n /= 1000
	}
	return digits(n) + "G"
}

func duration(d time.Duration) string {
	n := float64(d)
	for _, unit := range []string{"ns", "µs", "ms"} {
		if n < 999.5 {
			return digits(n) + unit
		}
		n /= 1000
	}
	return digits(n) + "s"
}

func digits(n float64) string {
	if n >= 100 {
		return strconv.FormatFloat(math.Round(n), 'f', 0, 64)
	}
	return strconv.FormatFloat(n, 'g', 3, 64)
}
