package nearby

import (
	"context"
	"crypto/rand"

	"github.com/tallybit/tallybit/redisx"
)

// SetTags merges tags into those of an item, if the item has all the required
// tags, and reports whether it had. The position and the time stay as they are,
// so no clock has a say, and a silent item does not look fresh.
//
// An item that is not stored is ErrNotFound.
func (x *Index) SetTags(ctx context.Context, id string, tags, required Tags) (_ bool, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.SetTags", x.name)
	defer call.End(&err)

	for _, err := range []error{validateID(id), tags.validate(), required.validate()} {
		if err != nil {
			return false, aboutItem(id, err)
		}
	}
	r, err := x.changeTags(ctx, setTags, id, encodeTags(tags), encodeTags(required), "")
	if r.outcome == missing {
		return false, errNoItem(id)
	}
	return r.outcome == applied, err
}

// changeTags sends a setTags or a claim, with the arguments that tags.lua describes. Its token
// makes it count once, however often it is sent.
func (x *Index) changeTags(ctx context.Context, a *action, id, tags, required, requiredPlace string) (result, error) {
	// A slower writer could outlast the receipt for its token.
	ctx, cancel := context.WithTimeout(ctx, maxWriteTime)
	defer cancel()
	op := &operation{part: x.ownerOf(id), id: id, args: []string{tags, required, requiredPlace, rand.Text()}, tags: tags}
	if err := x.write(ctx, a, op); err != nil {
		return result{}, aboutItem(id, err)
	}
	if op.result.outcome == tooLong {
		return result{}, aboutItem(id, redisx.Errorf(redisx.ErrInvalid, "its tags would take more than the limit of %d bytes", MaxTags))
	}
	return op.result, nil
}
