package redisx

import (
	"cmp"
	"context"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// DefaultPrefix starts every key unless Config.Prefix is set.
const DefaultPrefix = "tb"

// Config holds the settings of a Client. The zero value is ready for use.
type Config struct {
	// Prefix starts every key and channel: at most 64 letters, digits and _ . : / -
	Prefix string
	// Now decides which day it is. The default is time.Now. Leases, limits and
	// delays use the server's clock instead.
	Now func() time.Time
	// RetryFor is how long a call keeps trying after Redis was first found
	// unreachable or not ready. The default is 2 seconds. A slot that is
	// migrating is waited for until the call's context ends.
	RetryFor time.Duration
	// WaitReplicas makes each write wait, for up to a second, until that many
	// replicas have it. If fewer do, the call returns ErrUnknownOutcome.
	WaitReplicas int
	// MustExist makes Open fail with ErrNotFound where it would create.
	MustExist bool
}

// Client sends the commands of all Tallybit packages through a borrowed
// go-redis client. It is safe for concurrent use. Make one and share it: only
// calls on the same Client merge.
type Client struct {
	rdb redis.UniversalClient
	cfg Config

	master   func(ctx context.Context, key string) (*redis.Client, error) // nil on a single server
	direct   bool                                                         // send through master, not through rdb
	main     lane                                                         // of a single server, and of a Cluster until its map is known
	lanes    sync.Map                                                     // node address to *lane
	answered atomic.Bool                                                  // some round trip has succeeded
	slotted  atomic.Bool                                                  // a command's keys must share a hash tag
	native   atomic.Pointer[bool]
}

var prefixPattern = regexp.MustCompile(`^[\w.:/-]{1,64}$`)

// New returns a Client on rdb, which may be a single, Sentinel, Cluster or Ring
// client. It sends nothing, and never closes or reconfigures rdb.
func New(rdb redis.UniversalClient, cfg Config) (*Client, error) {
	cfg.Prefix = cmp.Or(cfg.Prefix, DefaultPrefix)
	cfg.RetryFor = cmp.Or(cfg.RetryFor, 2*time.Second)
	switch {
	case rdb == nil:
		return nil, Errorf(ErrInvalid, "redisx: the Redis client is nil")
	case !prefixPattern.MatchString(cfg.Prefix):
		return nil, Errorf(ErrInvalid, "redisx: prefix %q must be at most 64 letters, digits and _ . : / -", cfg.Prefix)
	case cfg.RetryFor < 0 || cfg.WaitReplicas < 0:
		return nil, Errorf(ErrInvalid, "redisx: RetryFor %v and WaitReplicas %d must not be negative", cfg.RetryFor, cfg.WaitReplicas)
	}
	c := &Client{rdb: rdb, cfg: cfg}
	c.main.client = c
	switch rdb := rdb.(type) {
	case *redis.Client:
	case *redis.ClusterClient:
		c.master = rdb.MasterForKey
		// WAIT must follow the writes on their own connection, and a replica may answer with stale data.
		c.direct = cfg.WaitReplicas > 0 || rdb.Options().ReadOnly
		c.slotted.Store(true)
	case *redis.Ring:
		c.master = func(_ context.Context, key string) (*redis.Client, error) { return rdb.GetShardClientForKey(key) }
		c.direct = cfg.WaitReplicas > 0
		c.slotted.Store(true)
	default: // An application's wrapper may hide a Ring.
		if cfg.WaitReplicas > 0 {
			return nil, Errorf(ErrInvalid, "redisx: WaitReplicas needs the go-redis client itself, not a %T", rdb)
		}
		c.slotted.Store(true)
	}
	return c, nil
}

// Redis returns the borrowed client, for blocking commands and subscriptions.
func (c *Client) Redis() redis.UniversalClient { return c.rdb }

// Now returns the time by Config.Now.
func (c *Client) Now() time.Time {
	if c.cfg.Now == nil {
		return time.Now()
	}
	return c.cfg.Now()
}

// Slotted reports whether the keys of one command must share a hash tag, as on
// a Cluster or a Ring. It may turn true when a server first refuses mixed slots,
// and a Merger with OneCommand then makes its calls again.
func (c *Client) Slotted() bool { return c.slotted.Load() }

// Native reports whether the server has Redis's whole command set, BITFIELD
// for one. miniredis has not. The server is asked once.
func (c *Client) Native(ctx context.Context) (bool, error) {
	if known := c.native.Load(); known != nil {
		return *known, nil
	}
	var b Batch
	b.Read("bitfield_ro", c.cfg.Prefix+":{probe}:none", "get", "u1", 0)
	err := c.Do(ctx, &b)
	if err != nil && !redis.HasErrorPrefix(err, "unknown command") {
		return false, err
	}
	c.native.Store(new(err == nil))
	return err == nil, nil
}

// laneFor returns the queue of the node that holds key.
func (c *Client) laneFor(ctx context.Context, key string) *lane {
	// Until go-redis has the Cluster's map, asking for a master would block past the context.
	if c.master == nil || !c.answered.Load() {
		return &c.main
	}
	node, err := c.master(ctx, key)
	if err != nil {
		return &c.main // Sending finds the error again, and judges it.
	}
	l, ok := c.lanes.Load(node.Options().Addr)
	if !ok {
		l, _ = c.lanes.LoadOrStore(node.Options().Addr, &lane{client: c})
	}
	return l.(*lane) //nolint:forcetypeassert // The map holds nothing else.
}
