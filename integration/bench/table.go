package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

func printHeader(method string) {
	fmt.Printf("%s\n\n", method)
	fmt.Println("| Operation | Size | On | Callers | Tallybit | Peers, and Tallybit's ratio | Server CPU an item | Longest command | Stored |")
	fmt.Println("|---|---|---|--:|--:|---|---|---|---|")
}

// printRow lists CPU, longest command and bytes for Tallybit and then for each peer.
func (e *Env) printRow(row Row, results []result) {
	var peers, cpu, longest, stored []string
	for i, r := range results {
		if i > 0 {
			peers = append(peers, fmt.Sprintf("%s %s/s **%sx**", r.name, short(r.perSecond), digits(results[0].perSecond/r.perSecond)))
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
			stored = append(stored, short(float64(r.bytes))+"B")
		}
	}
	e.printCells(row.Op, row.Size, strconv.Itoa(row.Callers), short(results[0].perSecond)+"/s",
		strings.Join(peers, "; "), strings.Join(cpu, " / "), strings.Join(longest, " / "), strings.Join(stored, " / "))
}

// Figure prints a row for a measurement that is not a rate, such as a latency, an error rate or a size.
func (e *Env) Figure(what, size, ours, peers string) {
	e.printCells(what, size, "", ours, peers, "", "", "")
}

func (e *Env) printCells(op, size string, rest ...string) {
	pkg, _, _ := strings.Cut(e.name, "/")
	fmt.Printf("| %s %s | %s | %s | %s |\n", pkg, op, size, e.On, strings.Join(rest, " | "))
}

// short writes a number to three digits, with K, M or G.
func short(n float64) string {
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
