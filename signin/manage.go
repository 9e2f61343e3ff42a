package signin

import (
	"context"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// UserData is all that a population holds about one user. Each map is by name,
// and leaves out those under which the user has nothing.
type UserData struct {
	// Days are the kept days on which the user did each event.
	Days map[string][]period.Day
	// Months are the first days of the months in which the user did each event, expired ones too.
	Months   map[string][]period.Day
	Segments []string
	// Calendars have the checked and made-up days of each programme.
	Calendars map[string][]CalendarDay
	Counters  map[string]int64
}

// Export returns all that is stored about id.
func (p *Population[ID]) Export(ctx context.Context, id ID) (_ UserData, err error) {
	defer explain(&err, "export from", p.name)
	place, err := p.ids.Place(id)
	if err != nil {
		return UserData{}, err
	}
	histories, err := p.histories(ctx)
	if err != nil {
		return UserData{}, err
	}
	data := UserData{
		Days: map[string][]period.Day{}, Months: map[string][]period.Day{},
		Calendars: map[string][]CalendarDay{}, Counters: map[string]int64{},
	}
	for _, h := range histories {
		if err := h.export(ctx, place, &data); err != nil {
			return UserData{}, err
		}
	}
	return data, nil
}

func (h history) export(ctx context.Context, p redisx.Place, data *UserData) error {
	if h.kind == programKind {
		calendars, err := h.calendars(ctx, h.span, p)
		if err != nil {
			return err
		}
		if days := slices.DeleteFunc(calendars[0], func(d CalendarDay) bool { return d.State == Missed }); len(days) > 0 {
			data.Calendars[h.name] = days
		}
		return nil
	}
	w, suffixes, days := h.suffixes()
	values, err := h.peek(ctx, nil, w, suffixes, p)
	for i, value := range values {
		switch {
		case value == 0:
		case h.kind == segmentKind:
			data.Segments = append(data.Segments, h.name)
		case h.kind == counterKind:
			data.Counters[h.name] = int64(value)
		case i >= len(days):
			data.Months[h.name] = append(data.Months[h.name], (monthOf(h.span.First) + month(i-len(days))).first())
		case h.checkKept(days[i]) == nil:
			data.Days[h.name] = append(data.Days[h.name], days[i])
		}
	}
	return err
}

// suffixes names all strings that the topic may have. An
// event's are those of the days returned, and then those of its months.
func (h history) suffixes() (w width, suffixes []string, days []period.Day) {
	switch h.kind {
	case segmentKind:
		return oneBit, []string{h.segmentSuffix()}, nil
	case counterKind:
		return oneWord, []string{h.counterSuffix()}, nil
	case programKind:
		return oneWord, h.pageSuffixes(months(h.span)), nil
	}
	for day := range h.span.Days() {
		suffixes, days = append(suffixes, h.daySuffix(day)), append(days, day)
	}
	for _, m := range months(h.span) {
		suffixes = append(suffixes, h.monthSuffix(m))
	}
	return oneBit, suffixes, days
}

// Erase removes id from every event, segment, programme and counter, and a
// mapped id from both directions of the map. If it is interrupted, run it
// again. Stop the user's own writes first.
func (p *Population[ID]) Erase(ctx context.Context, id ID) (err error) {
	defer explain(&err, "erase from", p.name)
	place, err := p.ids.Place(id)
	if err != nil {
		return err
	}
	histories, err := p.histories(ctx)
	if err != nil {
		return err
	}
	for _, h := range histories {
		w, suffixes, _ := h.suffixes()
		if err := p.erase(ctx, place, w, suffixes); err != nil {
			return err
		}
	}
	if !p.shards.Mapped() {
		return nil
	}
	return p.shards.Forget(ctx, place)
}

// erase zeroes a user's bit or word under each suffix.
func (s *store) erase(ctx context.Context, p redisx.Place, w width, suffixes []string) error {
	for _, c := range s.userCalls(p, w, suffixes) {
		if _, err := s.runAlone(ctx, eraseScript, c); err != nil {
			return err
		}
	}
	return nil
}

// SetKeepDays changes KeepDays, and gives every stored day its new TTL. Zero is
// for ever. A shorter time deletes the days that are now too old, and a longer
// one does not bring back those that have expired.
//
// It takes over a second, so that other processes have seen the change. If it
// is interrupted, run it again at once.
func (p *Population[ID]) SetKeepDays(ctx context.Context, days int) (err error) {
	defer explain(&err, "set keep-days of", p.name)
	return p.keep.Retime(ctx, days, func(key string) (period.Day, bool) {
		day, err := period.ParseDay(key[strings.LastIndexByte(key, ':')+1:]) // Only a day's key ends in a date.
		return day.Month().Last, err == nil
	})
}

// Drop deletes the whole population. Stop its writers first.
func (p *Population[ID]) Drop(ctx context.Context) (err error) {
	defer explain(&err, "drop", p.name)
	if err := p.space.Drop(ctx); err != nil {
		return err
	}
	_ = p.layout.Check(ctx) // So that this handle knows at once that the layout is gone.
	return nil
}
