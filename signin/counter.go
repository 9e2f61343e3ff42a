package signin

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

// MaxCounter is the highest value of a Counter. The lowest is zero.
const MaxCounter int64 = math.MaxUint32

// ErrRange means that a Counter would have left its range, and is unchanged.
var ErrRange = errors.New("the counter would leave its range")

var (
	addOp     = userOp(conn.Once, "add", "pages")
	addOnceOp = userOp(conn.Idempotent, "add", "pages")
)

// Counter is a number for each user, such as coins or freezes, in four bytes.
type Counter[ID redisx.AnyID] struct {
	users *Population[ID]
	data  *dataset
}

// Counter returns the counter called name, which starts at zero for everyone. It sends nothing.
func (p *Population[ID]) Counter(name string) Counter[ID] {
	return Counter[ID]{users: p, data: p.core.dataset(counterKind, name)}
}

// Add adds delta, which may be negative, and returns the new value. It is
// atomic and never wraps: a result outside 0 to MaxCounter is ErrRange. It is
// sent once, so a lost reply is redisx.ErrUnknownOutcome.
func (c Counter[ID]) Add(ctx context.Context, id ID, delta int64) (_ int64, err error) {
	ctx, call := c.data.begin(ctx, "signin.Counter.Add")
	defer call.End(&err)
	return c.add(ctx, id, delta, "")
}

// AddOnce is Add that is safe to repeat: for 24 hours, a call for the same user with the
// same requestID changes nothing and returns the first result. Such a call with another
// delta is redisx.ErrInvalid. A call that got ErrRange is not remembered.
//
// The request is kept in a key with a TTL, so a server that may evict those is redisx.ErrEviction.
func (c Counter[ID]) AddOnce(ctx context.Context, id ID, delta int64, requestID string) (_ int64, err error) {
	ctx, call := c.data.begin(ctx, "signin.Counter.AddOnce")
	defer call.End(&err)
	if requestID == "" {
		return 0, redisx.Errorf(redisx.ErrInvalid, "the request id is empty; give one that is the same for each repeat, or use Add")
	}
	if err := c.data.core.client.CheckEvictionOnce(ctx); err != nil {
		return 0, err
	}
	return c.add(ctx, id, delta, requestID)
}

func (c Counter[ID]) add(ctx context.Context, id ID, delta int64, requestID string) (int64, error) {
	if delta < -MaxCounter || delta > MaxCounter {
		return 0, redisx.Errorf(redisx.ErrInvalid, "%d is outside ±%d", delta, MaxCounter)
	}
	place, err := c.users.locate(ctx, c.data, id)
	if err != nil {
		return 0, err
	}
	if err := c.data.addToListing(ctx, undated); err != nil {
		return 0, err
	}
	core := c.data.core
	op, keys, keepRequest := addOp, []string{core.entryKey(place, c.data.counterColumn())}, int64(0)
	if requestID != "" {
		op, keys, keepRequest = addOnceOp, append(keys, c.data.requestKey(place, requestID)), requestTTL.Milliseconds()
	}
	amount := strconv.FormatInt(delta, 10)
	reply, err := core.write(ctx, op, place, conn.OpCall{Keys: keys, Args: []any{amount, keepRequest}})
	if err != nil {
		return 0, err
	}
	answer, err := reply.Text()
	if err != nil || len(answer) <= wordBytes {
		return 0, fmt.Errorf("the stored answer to request %.80q is damaged", requestID)
	}
	before, firstAmount := int64(binary.BigEndian.Uint32([]byte(answer))), answer[wordBytes:]
	if firstAmount != amount {
		return 0, redisx.Errorf(redisx.ErrInvalid, "request %.80q has already added %.20s, not %d; give each change an id of its own", requestID, firstAmount, delta)
	}
	after := before + delta
	if after < 0 || after > MaxCounter {
		return 0, redisx.Errorf(ErrRange, "%d%+d is outside 0 to %d", before, delta, MaxCounter)
	}
	return after, nil
}

// Get returns id's value.
func (c Counter[ID]) Get(ctx context.Context, id ID) (_ int64, err error) {
	ctx, call := c.data.begin(ctx, "signin.Counter.Get")
	defer call.End(&err)
	place, err := c.users.locate(ctx, c.data, id)
	if err != nil {
		return 0, err
	}
	stored, err := c.data.core.readEntries(ctx, []column{c.data.counterColumn()}, place)
	if err != nil {
		return 0, err
	}
	return int64(stored[0].nextWord()), nil
}

// Drop deletes the counter, as Event.Drop does.
func (c Counter[ID]) Drop(ctx context.Context) (err error) {
	ctx, call := c.data.begin(ctx, "signin.Counter.Drop")
	defer call.End(&err)
	return c.data.core.drop(ctx, c.data)
}
