package integration

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/integration/servers"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
	"github.com/tallybit/tallybit/uv"
)

type randomCall func(ctx context.Context, r *rand.Rand) error

func marks(ids redisx.IDs[int64], limit int64) func(*testing.T, *redisx.Client) randomCall {
	return func(t *testing.T, c *redisx.Client) randomCall {
		users := suite.Must(signin.Open(t.Context(), c, "users", ids, signin.Config{}))(t)
		return func(ctx context.Context, r *rand.Rand) error {
			return users.Event("login").Mark(ctx, r.Int64N(limit), users.Today())
		}
	}
}

var spreadCases = map[string]func(*testing.T, *redisx.Client) randomCall{
	"signin-dense":  marks(redisx.Dense[int64](0, 100_000_000), 100_000_000),
	"signin-mapped": marks(redisx.Mapped[int64](1_000_000), math.MaxInt64),
	"uv": func(t *testing.T, c *redisx.Client) randomCall {
		site := suite.Must(uv.Open(t.Context(), c, "site", uv.Config{}))(t)
		return func(ctx context.Context, r *rand.Rand) error {
			return site.Hit(ctx, uv.Visit{Page: "/" + strconv.Itoa(r.IntN(10_000)), Visitor: strconv.Itoa(r.Int())})
		}
	},
	"bloom": func(t *testing.T, c *redisx.Client) randomCall {
		f := suite.Must(bloom.Open(t.Context(), c, "orders", bloom.Config{Capacity: 10_000_000}))(t)
		return func(ctx context.Context, r *rand.Rand) error { return f.Add(ctx, strconv.Itoa(r.Int())) }
	},
	"nearby": func(t *testing.T, c *redisx.Client) randomCall {
		cars := suite.Must(nearby.Open(t.Context(), c, "cars", nearby.Config{SplitFor: 1_000_000}))(t)
		return func(ctx context.Context, r *rand.Rand) error {
			return cars.Put(ctx, nearby.Item{ID: strconv.Itoa(r.Int()), Point: nearby.Point{Lat: 39.7 + 0.4*r.Float64(), Lon: 116.2 + 0.5*r.Float64()}})
		}
	},
}

func TestKeysAndCommandsSpreadOverACluster(t *testing.T) {
	nodes := servers.Use(servers.Redis8.Cluster(t.Context(), false))(t)
	rdb := closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: nodes.Addrs(), ReadTimeout: time.Minute}))
	for name, open := range spreadCases {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			for _, n := range nodes {
				suite.OK(t, n.Admin.FlushAll(ctx).Err())
			}
			call := open(t, suite.Must(redisx.New(rdb, redisx.Config{}))(t))
			for _, n := range nodes {
				suite.OK(t, n.Admin.ConfigResetStat(ctx).Err())
			}
			var wg sync.WaitGroup
			for worker := range uint64(4) {
				wg.Go(func() {
					r := rand.New(rand.NewPCG(1, worker))
					for range 2500 {
						if err := call(ctx, r); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
			wg.Wait()
			var keys, commands [3]float64
			for i, n := range nodes {
				keys[i] = float64(suite.Must(n.Admin.DBSize(ctx).Result())(t))
				commands[i] = suite.Must(strconv.ParseFloat(n.Admin.InfoMap(ctx, "stats").Item("Stats", "total_commands_processed"), 64))(t)
			}
			for what, counts := range map[string][3]float64{"keys": keys, "commands": commands} {
				t.Log(what, counts)
				even := (counts[0] + counts[1] + counts[2]) / 3
				if min(counts[0], counts[1], counts[2]) <= 0.8*even || max(counts[0], counts[1], counts[2]) >= 1.2*even {
					t.Errorf("%s are not within 20%% of even", what)
				}
			}
		})
	}
}
