package redisx

import (
	"context"

	"github.com/tallybit/tallybit/period"
)

// Retime is SetDays followed by a scan that gives each of the structure's keys
// its new TTL. ends returns the last day of a key's period, or false for a key
// that never expires; it may be called from several goroutines. A Retime that
// was interrupted can be run again.
func (k Keep) Retime(ctx context.Context, days int, ends func(key string) (period.Day, bool)) error {
	if err := k.SetDays(ctx, days); err != nil {
		return err
	}
	c := k.layout.space.client
	return c.scan(ctx, c.cfg.Prefix+":{"+k.layout.space.tag+"[:}]*", func(keys []string) error {
		var b Batch
		for _, key := range keys {
			switch last, dated := ends(key); {
			case !dated:
			case last < k.Oldest():
				b.Write("unlink", key) // Expiry would free a large key on the server's main thread.
			default:
				b.Expire(key, k.TTL(last))
			}
		}
		return c.Bulk(ctx, &b)
	})
}
