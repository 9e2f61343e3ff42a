package nearby

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

// DefaultBudget is the default of Query.Budget.
const DefaultBudget = 250_000

// ErrBudget is a search that could not be completed within Query.Budget. Such
// an error also matches redisx.ErrInvalid.
var ErrBudget = errors.New("the search would pass its budget")

// Query describes a search. It needs a Radius, a Box or a Limit.
type Query struct {
	// Center is where distances are measured from. It may be as far north or south as a pole.
	Center Point
	// Around is the id of an item to search round, in place of Center. The item is left out.
	Around string

	// Radius keeps the items within that distance. Zero is any distance.
	Radius Distance
	// Box keeps those in a box, in place of Radius.
	Box Box
	// Tags keeps those that have all these tags.
	Tags Tags
	// MaxAge keeps those with a time no longer ago than this. Zero is any time, or none.
	MaxAge time.Duration

	// Limit is the most hits, counted after all of the above. Zero is no limit.
	Limit int
	// Farthest puts the farthest hits first. Either way, ties are in order of id.
	Farthest bool
	// After goes on from the cursor that Page gave for the same query.
	After Cursor
	// Details fills in each hit's At and Tags, which takes the server several times as long.
	Details bool
	// Budget is the most items that the search may read, matching or not.
	Budget int
}

// Box is an area with the search's center in its middle. As in GEOSEARCH, its
// width is measured at each item's own latitude.
type Box struct{ Width, Height Distance }

// Hit is an item that a search found. At and Tags are set only with Query.Details.
type Hit struct {
	ID       string
	Point    Point
	Distance Distance
	At       time.Time
	Tags     Tags
}

func (q *Query) validate() error {
	boxed := q.Box != Box{}
	switch {
	case !q.Radius.valid():
		return redisx.Errorf(redisx.ErrInvalid, "radius %v must be finite and not negative", q.Radius)
	case boxed && !(q.Box.Width.valid() && q.Box.Height.valid() && min(q.Box.Width, q.Box.Height) > 0):
		return redisx.Errorf(redisx.ErrInvalid, "a box's width %v and height %v must be finite and above zero", q.Box.Width, q.Box.Height)
	case boxed && q.Radius > 0:
		return redisx.Errorf(redisx.ErrInvalid, "a query may have a Radius or a Box, not both")
	case q.Around != "" && q.Center != Point{}:
		return redisx.Errorf(redisx.ErrInvalid, "a query may have a Center or Around, not both")
	case q.Limit < 0 || q.MaxAge < 0 || q.Budget < 0:
		return redisx.Errorf(redisx.ErrInvalid, "Limit %d, MaxAge %v and Budget %d must not be negative", q.Limit, q.MaxAge, q.Budget)
	case !boxed && q.Radius == 0 && q.Limit == 0:
		return redisx.Errorf(redisx.ErrInvalid, "a query needs a Radius, a Box or a Limit")
	}
	return errors.Join(q.Center.ValidateCenter(), q.Tags.validate())
}

// Cursor marks the end of a page, in text that is safe in a URL. It holds the
// search's center and the last hit's id and position, and does not hide them.
type Cursor string

// mark is what a Cursor holds. With the center in it, the pages round an item
// stay in step when that item moves. With a position in place of a distance,
// they do so when processors round differently.
type mark struct {
	farthest bool
	center   Point
	code     code
	id       string
}

const markSize = 1 + 3*8

func (m mark) cursor() Cursor {
	b := []byte{'n'}
	if m.farthest {
		b[0] = 'f'
	}
	for _, n := range []uint64{math.Float64bits(m.center.Lat), math.Float64bits(m.center.Lon), uint64(m.code)} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return Cursor(base64.RawURLEncoding.EncodeToString(append(b, m.id...)))
}

func (c Cursor) mark() (mark, error) {
	b, err := base64.RawURLEncoding.DecodeString(string(c[:min(len(c), 2*(markSize+MaxID))]))
	if err == nil && len(b) > markSize {
		number := func(i int) uint64 { return binary.BigEndian.Uint64(b[1+8*i:]) }
		m := mark{b[0] == 'f', Point{math.Float64frombits(number(0)), math.Float64frombits(number(1))}, code(number(2)), string(b[markSize:])}
		if m.center.ValidateCenter() == nil && m.code < codes && len(m.id) <= MaxID && m.cursor() == c {
			return m, nil
		}
	}
	return mark{}, redisx.Errorf(redisx.ErrInvalid, "cursor %s is not one that Page gave", quote(string(c)))
}
