package rank

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/cursor"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// The limits of a feed.
const (
	DefaultCap  = 1000
	MaxCap      = 100_000
	MaxBody     = 8 << 10 // bytes
	MaxFeedPage = 200
	// MaxAhead is how far in the future an item's time may be, which allows for clocks that differ.
	MaxAhead = time.Minute
)

var (
	pushOp        = newOp(conn.Idempotent, "push", 32) // Lua copies each body several times.
	removeItemsOp = newOp(conn.Idempotent, "remove_items", 128)
)

// FeedConfig holds the settings of Feeds. They are stored at creation, and a
// zero field adopts the stored value.
type FeedConfig struct {
	// Cap is how many of its newest items each feed keeps. The default is DefaultCap.
	Cap int
}

// Feeds is any number of named feeds that share their settings, such as the
// comments on each post. It is safe for concurrent use, as is a Feed.
type Feeds struct {
	client  *conn.Client
	space   *store.Space
	layout  *store.Layout
	cursors cursor.Codec
	name    string
	cap     int64
}

// OpenFeeds returns the feeds called name, and creates them if they are new.
// Settings that differ from the stored ones are ErrLayout.
func OpenFeeds(ctx context.Context, c *redisx.Client, name string, cfg FeedConfig) (_ *Feeds, err error) {
	fs := &Feeds{client: (*conn.Client)(c), name: name}
	ctx, call := fs.begin(ctx, "rank.OpenFeeds")
	defer call.End(&err)

	if err := checkRange("cap", int64(cfg.Cap), 0, MaxCap); err != nil {
		return nil, err
	}
	fs.space, fs.layout, err = openSpace(ctx, fs.client, "feed", name, store.IntField("cap", cfg.Cap, DefaultCap), cursor.KeyField())
	if err != nil {
		return nil, err
	}
	fs.cap, err = fs.layout.Int("cap", 1, MaxCap)
	if err != nil {
		return nil, err
	}
	fs.cursors, err = cursor.For(fs.layout)
	if err != nil {
		return nil, err
	}
	return fs, nil
}

func (fs *Feeds) begin(ctx context.Context, name string) (context.Context, conn.PublicCall) {
	return fs.client.Begin(ctx, name, fs.name)
}

// Drop deletes all the feeds and their settings. Stop their writers first.
func (fs *Feeds) Drop(ctx context.Context) (err error) {
	ctx, call := fs.begin(ctx, "rank.Feeds.Drop")
	defer call.End(&err)
	return fs.space.Drop(ctx)
}

// Feed is one list of items, newest first. Of items with equal times, the one
// pushed last comes first. A feed that was never pushed to is empty.
type Feed struct {
	feeds *Feeds
	name  string
}

// Feed returns the feed called name. It sends nothing.
func (fs *Feeds) Feed(name string) Feed { return Feed{feeds: fs, name: name} }

// resolve checks the feed's name and the layout, and returns the stored feed.
func (f Feed) resolve(ctx context.Context) (list, error) {
	if err := checkIDs("a feed's name", f.name); err != nil {
		return list{}, err
	}
	return newList(f.feeds.space, f.name), f.feeds.layout.Recheck(ctx)
}

// Item is a comment, a post or the like.
type Item struct {
	// ID is unique within its feed.
	ID string
	// At orders the feed. Zero means now, and never later than the server's clock. A time
	// more than MaxAhead after that is ErrInvalid. It reads back in UTC, to the nanosecond.
	At time.Time
	// Body is any bytes, and may be empty where the ID says enough.
	Body string
}

// Push puts item into the feed, and drops the oldest item if the feed is then
// over its cap. If the feed has the ID already, that item takes the new Body and
// keeps its time and place; so Push is idempotent, and also edits.
func (f Feed) Push(ctx context.Context, item Item) (err error) {
	ctx, call := f.feeds.begin(ctx, "rank.Feed.Push")
	defer call.End(&err)
	if err := checkIDs("an item's id", item.ID); err != nil {
		return err
	}
	if len(item.Body) > MaxBody {
		return redisx.Errorf(redisx.ErrInvalid, "the body of %q has %d bytes, over %d; store it elsewhere, under the id", item.ID, len(item.Body), MaxBody)
	}
	l, err := f.resolve(ctx)
	if err != nil {
		return err
	}
	// Items from the future would stay on top, and push all later ones out of a full feed.
	now := f.feeds.layout.SafeNow()
	if item.At.IsZero() {
		item.At = now
	}
	if item.At.After(now.Add(MaxAhead)) {
		return redisx.Errorf(redisx.ErrInvalid, "the time of %q, %s, is more than %v in the future; check the clock that gave it, or leave At zero",
			item.ID, item.At.Format(time.RFC3339), MaxAhead)
	}
	if err := store.CheckSpan(period.DayOf(item.At, nil).Span()); err != nil {
		return err
	}
	at := binary.BigEndian.AppendUint64(nil, uint64(item.At.UnixNano()))
	content := binary.BigEndian.AppendUint16(make([]byte, 0, 2+len(item.ID)+len(item.Body)), uint16(len(item.ID)))
	content = append(append(content, item.ID...), item.Body...)
	_, err = l.run(ctx, pushOp, f.feeds.cap, item.ID, at, content)
	return err
}

func decodeItem(stored string) (Item, bool) {
	const idStart = positionLen + 2
	if len(stored) < idStart {
		return Item{}, false
	}
	idEnd := idStart + int(binary.BigEndian.Uint16([]byte(stored[positionLen:idStart])))
	if idEnd > len(stored) {
		return Item{}, false
	}
	at := time.Unix(0, int64(binary.BigEndian.Uint64([]byte(stored[:timeLen]))))
	return Item{ID: stored[idStart:idEnd], At: at.UTC(), Body: stored[idEnd:]}, true
}

// Cursor is a position in a feed, fit for a URL. The empty one is the newest end.
// It stays valid when items are pushed, removed or dropped. It is encrypted, so
// it reveals nothing and serves only its own feed.
type Cursor string

// Page returns up to n items that follow the cursor, newest first, and the
// cursor of the next page, which is empty after the last. Whatever is pushed or
// removed between two pages, no item that stays is repeated or skipped.
func (f Feed) Page(ctx context.Context, after Cursor, n int) (items []Item, next Cursor, err error) {
	ctx, call := f.feeds.begin(ctx, "rank.Feed.Page")
	defer call.End(&err)
	if err := checkRange("the size of a page", int64(n), 1, MaxFeedPage); err != nil {
		return nil, "", err
	}
	from := "+"
	if after != "" {
		position, err := f.feeds.cursors.Decode(f.name, string(after))
		if err != nil {
			return nil, "", err
		}
		from = "(" + string(position)
	}
	l, err := f.resolve(ctx)
	if err != nil {
		return nil, "", err
	}
	stored, err := l.read(ctx, "zrevrangebylex", l.sorted, from, "-", "limit", 0, n+1).StringSlice()
	if err != nil {
		return nil, "", err
	}
	items = make([]Item, min(n, len(stored)))
	for i := range items {
		item, ok := decodeItem(stored[i])
		if !ok {
			return nil, "", l.foreignEntry()
		}
		items[i] = item
	}
	if len(stored) > n {
		next = Cursor(f.feeds.cursors.Encode(f.name, []byte(stored[n-1][:positionLen])))
	}
	return items, next, nil
}

// Len returns the number of items.
func (f Feed) Len(ctx context.Context) (_ int64, err error) {
	ctx, call := f.feeds.begin(ctx, "rank.Feed.Len")
	defer call.End(&err)
	l, err := f.resolve(ctx)
	if err != nil {
		return 0, err
	}
	return l.read(ctx, "zcard", l.sorted).Int64()
}

// Remove takes items out of the feed. Ids that are not in it are no error.
func (f Feed) Remove(ctx context.Context, ids ...string) (err error) {
	ctx, call := f.feeds.begin(ctx, "rank.Feed.Remove")
	defer call.End(&err)
	if err := checkIDs("an item's id", ids...); err != nil {
		return err
	}
	l, err := f.resolve(ctx)
	if err != nil {
		return err
	}
	return l.remove(ctx, removeItemsOp, ids)
}

// Drop deletes the feed. It can be pushed to again.
func (f Feed) Drop(ctx context.Context) (err error) {
	ctx, call := f.feeds.begin(ctx, "rank.Feed.Drop")
	defer call.End(&err)
	l, err := f.resolve(ctx)
	if err != nil {
		return err
	}
	return l.drop(ctx)
}
