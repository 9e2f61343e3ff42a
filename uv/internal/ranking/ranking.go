// Package ranking finds the most viewed pages from the heads of their lists,
// without looking at every page.
package ranking

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
)

// Page is a page and a number of views.
type Page struct {
	Name  string
	Views int64
}

// Compare orders pages by views, the most first, and then by name.
func Compare(a, b Page) int {
	if a.Views != b.Views {
		return cmp.Compare(b.Views, a.Views)
	}
	return strings.Compare(a.Name, b.Name)
}

// First sorts pages, and returns the first n.
func First(pages []Page, n int) []Page {
	slices.SortFunc(pages, Compare)
	return pages[:min(n, len(pages))]
}

// Head is what is known of the views of one shard's pages over some days: bounds
// for the pages that it lists, and one upper bound for all the others.
// The zero value knows of no days.
type Head struct {
	// Capped says that some visits went to "other".
	Capped bool

	listed map[string]bounds
	rest   int64 // A page that is not listed has at most so many views.
}

// bounds says that a page has from least to rest+lead views. Both add up over
// days, whether or not the page is listed on each.
type bounds struct{ least, lead int64 }

func (h *Head) add(page string, b bounds) {
	if h.listed == nil {
		h.listed = map[string]bounds{}
	}
	have := h.listed[page]
	h.listed[page] = bounds{least: have.least + b.least, lead: have.lead + b.lead}
}

// AddExact adds a page's views on a day of which all pages are added.
func (h *Head) AddExact(p Page) { h.add(p.Name, bounds{least: p.Views, lead: p.Views}) }

// AddLeaders adds a day of which only the leaders are known. No other page is
// recorded with more than floor views, and any record may be short by up to lag.
func (h *Head) AddLeaders(leaders []Page, floor, lag int64) {
	h.rest += floor + lag
	for _, p := range leaders {
		h.add(p.Name, bounds{least: p.Views, lead: p.Views - floor})
	}
}

// Add adds the days of another head of the same shard.
func (h *Head) Add(other *Head) {
	h.rest += other.rest
	h.Capped = h.Capped || other.Capped
	for page, b := range other.listed {
		h.add(page, b)
	}
}

// Exact reports whether h lists every page, with its very views.
func (h *Head) Exact() bool { return h.rest == 0 }

// Pages returns each listed page, with the least views that it has.
func (h *Head) Pages() []Page {
	pages := make([]Page, 0, len(h.listed))
	for page, b := range h.listed {
		pages = append(pages, Page{Name: page, Views: b.least})
	}
	return pages
}

// Trim keeps only the n pages that may have the most views.
func (h *Head) Trim(n int) {
	if len(h.listed) <= n {
		return
	}
	pages := slices.SortedFunc(maps.Keys(h.listed), func(a, b string) int { return cmp.Compare(h.listed[b].lead, h.listed[a].lead) })
	cutLead, kept := h.listed[pages[n]].lead, make(map[string]bounds, n)
	for _, page := range pages[:n] {
		kept[page] = bounds{least: h.listed[page].least, lead: h.listed[page].lead - cutLead}
	}
	h.listed, h.rest = kept, h.rest+cutLead
}

// Contenders returns the pages that may be among the first n, given a head for
// each shard. It returns false if a page that no head lists may be among them.
func Contenders(heads []Head, n int) (pages []string, ok bool) {
	var (
		listed   []Page
		unlisted int64 // No page that is not listed has more views.
		bar      Page  // At least n pages are sure to reach this, or else it has no views.
	)
	for _, h := range heads {
		listed = append(listed, h.Pages()...)
		unlisted = max(unlisted, h.rest)
	}
	if len(listed) >= n {
		bar = First(listed, n)[n-1]
	}
	if unlisted > 0 && unlisted >= bar.Views {
		return nil, false
	}
	for _, h := range heads {
		for page, b := range h.listed {
			if Compare(Page{Name: page, Views: h.rest + b.lead}, bar) <= 0 {
				pages = append(pages, page)
			}
		}
	}
	return pages, true
}

var errNoHead = errors.New("the value is not a ranking")

// Encode returns the stored form of h, in which the numbers are varints:
//
//	capped (a byte, 0 or 1), rest, and for each page: least, lead, length, name
func (h *Head) Encode() []byte {
	stored := []byte{0}
	if h.Capped {
		stored[0] = 1
	}
	stored = binary.AppendVarint(stored, h.rest)
	for page, b := range h.listed {
		for _, n := range [...]int64{b.least, b.lead, int64(len(page))} {
			stored = binary.AppendVarint(stored, n)
		}
		stored = append(stored, page...)
	}
	return stored
}

// Decode reads what Encode wrote.
func Decode(stored string) (*Head, error) {
	if stored == "" {
		return nil, errNoHead
	}
	h, valid := &Head{Capped: stored[0] != 0}, true
	stored = stored[1:]
	number := func() int64 {
		n, size := binary.Varint([]byte(stored[:min(len(stored), binary.MaxVarintLen64)]))
		valid = valid && size > 0 && n >= 0
		stored = stored[max(size, 0):]
		return n
	}
	h.rest = number()
	for valid && stored != "" {
		least, lead, length := number(), number(), number()
		if !valid || length > int64(len(stored)) {
			return nil, errNoHead
		}
		h.add(stored[:length], bounds{least: least, lead: lead})
		stored = stored[length:]
	}
	if !valid {
		return nil, errNoHead
	}
	return h, nil
}
