package bloom

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

// fields are values of the layout, by name. An absent field and an empty one are the same.
type fields = map[string]string

// state is the layout as it was read at one time. An old one does no harm: see onCurrent.
// keys.go says what the fields mean.
type state struct {
	snapshot *store.Snapshot
	now      time.Time   // the server's time
	asked    conn.Moment // when the read began, which is no later than now

	fields fields
	id     string // If it is empty the layout is gone, and config and sizes are the last ones known.
	config Config
	sizes  []Size // the sizes that the filter has had, from the first to the present one
	epoch  int64
	full   bool
	built  bool

	layers        *layerSet
	growing, next *layer
	named         map[string]*layer // all of the above, by name
}

func (st *state) rebuilding() bool { return st.next != nil && st.config.Window == 0 }

// windowsBehind returns how many windows have begun since that of the current layer,
// the given time after st was read.
func (st *state) windowsBehind(after time.Duration) int64 {
	return st.config.windowAt(st.now.UnixMilli()+after.Milliseconds()) - st.epoch
}

// parseState decodes a layout. It takes over the layers of last that are still named,
// since they hold the local copy, and naming a layer's keys takes time.
func parseState(space *store.Space, stored fields, last *state) (*state, error) {
	st := &state{fields: stored, id: stored[fieldID], config: last.config, sizes: last.sizes, layers: &layerSet{}}
	if st.id == "" {
		return st, nil
	}
	if err := errors.Join(st.parseSettings(), st.parseLayers(space, last.named)); err != nil {
		// The cause is flattened, because it is no ErrInvalid of the caller's.
		return nil, redisx.Errorf(redisx.ErrLayout, "the layout at %s is damaged: %s", space.LayoutKey(), err.Error())
	}
	st.full = stored[fieldFull] != "" && stored[fieldFull] == stored[fieldCurrent]
	st.built = stored[fieldComplete] == "1" || stored[fieldBuilt] == "1"
	return st, nil
}

func (st *state) parseSettings() error {
	capacity, capacityErr := strconv.ParseInt(st.fields[fieldCapacity], 10, 64)
	rate, rateErr := strconv.ParseFloat(st.fields[fieldRate], 64)
	window, windowErr := time.ParseDuration(st.fields[fieldWindow])
	ttl, ttlErr := time.ParseDuration(st.fields[fieldTTL])
	epoch, epochErr := strconv.ParseInt(st.fields[fieldEpoch], 10, 64)
	sizes, sizesErr := parseSizes(st.fields[fieldSizes])
	if capacity == 0 || rate == 0 {
		return errors.New("it has no size")
	}
	st.config = Config{Capacity: capacity, ErrorRate: rate, Window: window, TTL: ttl}
	sizes = append(sizes, st.config.size())
	st.sizes, st.epoch = sizes, epoch
	return errors.Join(capacityErr, rateErr, windowErr, ttlErr, epochErr, sizesErr, st.config.check())
}

func (st *state) parseLayers(space *store.Space, known map[string]*layer) error {
	var errs []error
	st.named = map[string]*layer{}
	parse := func(name string) *layer {
		l := known[name]
		if l == nil && name != "" {
			var err error
			l, err = parseLayer(space, name, st.config.Capacity)
			errs = append(errs, err)
		}
		st.named[name] = l
		return l
	}
	parseList := func(field string) (list []*layer) {
		for name := range strings.FieldsSeq(st.fields[field]) {
			list = append(list, parse(name))
		}
		return list
	}
	st.growing, st.next = parse(st.fields[fieldGrowing]), parse(st.fields[fieldNext])
	if current := parse(st.fields[fieldCurrent]); current != nil {
		st.layers = newLayerSet(parseList(fieldPrevious), append(parseList(fieldOlder), current))
	}
	return errors.Join(errs...)
}

// sizeFormat is how a size stands in the list of earlier ones, such as "1000@0.01".
const sizeFormat = "%d@%g"

func parseSizes(list string) (sizes []Size, _ error) {
	for text := range strings.FieldsSeq(list) {
		var s Size
		if _, err := fmt.Sscanf(text, sizeFormat, &s.Capacity, &s.ErrorRate); err != nil {
			return nil, err
		}
		sizes = append(sizes, s)
	}
	return sizes, nil
}

// formatSizes lists the first size and the latest few, each once.
func formatSizes(sizes []Size) string {
	const latest = 15
	var texts []string
	for _, s := range sizes {
		text := fmt.Sprintf(sizeFormat, s.Capacity, s.ErrorRate)
		if !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return strings.Join(slices.Delete(texts, 1, max(1, len(texts)-latest)), " ")
}
