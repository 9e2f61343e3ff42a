// Package integration runs the packages' behaviour suites on real servers.
package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/integration/servers"
	"github.com/tallybit/tallybit/internal/suite"
)

// deployment is servers that all suites share. They start on first use.
type deployment struct {
	start func(context.Context) (servers.Group, error)
	nodes servers.Group
	err   error
}

func several(e servers.Engine, n int) *deployment {
	return &deployment{start: func(ctx context.Context) (servers.Group, error) { return e.Several(ctx, n) }}
}

var (
	redis7  = several(servers.Redis7, 1)
	redis8  = several(servers.Redis8, 1)
	valkey8 = several(servers.Valkey8, 1)
	ring    = several(servers.Redis7, 2)
	cluster = &deployment{start: func(ctx context.Context) (servers.Group, error) { return servers.Redis8.Cluster(ctx, false) }}
)

func TestMain(m *testing.M) {
	status := m.Run()
	for _, d := range []*deployment{redis7, redis8, valkey8, ring, cluster} {
		if err := d.nodes.Close(); err != nil {
			fmt.Println(err)
			status = 1
		}
	}
	os.Exit(status)
}

func (d *deployment) addrs(t *testing.T) []string {
	t.Helper()
	if d.nodes == nil && d.err == nil {
		d.nodes, d.err = d.start(context.Background())
	}
	servers.Require(t, d.err)
	return d.nodes.Addrs()
}

// connect returns a single client for one node, and a Cluster client for several.
func (d *deployment) connect(t *testing.T, options redis.UniversalOptions) redis.UniversalClient {
	t.Helper()
	options.Addrs, options.ReadTimeout = d.addrs(t), time.Minute
	return closing(t, redis.NewUniversalClient(&options))
}

func closing(t *testing.T, rdb redis.UniversalClient) redis.UniversalClient {
	t.Helper()
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func realServer(rdb redis.UniversalClient) suite.Server {
	return suite.Server{Redis: rdb, Admin: rdb, Real: true}
}

// eachServer runs pkg's suite on every supported server and kind of client. On
// Redis 7.0 it runs as a user who may do only what pkg's page documents.
func eachServer(t *testing.T, pkg string, run func(*testing.T, suite.Server)) {
	t.Helper()
	t.Run("redis7-acl", func(t *testing.T) {
		s := realServer(redis7.connect(t, redis.UniversalOptions{}))
		rules := append([]string{"reset", "on", ">secret", "~" + suite.KeyPrefix + "*", "&" + suite.KeyPrefix + "*"}, documentedCommands(t, "redisx")...)
		suite.OK(t, s.Admin.ACLSetUser(t.Context(), pkg, append(rules, documentedCommands(t, pkg)...)...).Err())
		s.Redis = redis7.connect(t, redis.UniversalOptions{Username: pkg, Password: "secret"})
		run(t, s)
	})
	t.Run("redis8", func(t *testing.T) { run(t, realServer(redis8.connect(t, redis.UniversalOptions{}))) })
	t.Run("valkey8-resp2", func(t *testing.T) { run(t, realServer(valkey8.connect(t, redis.UniversalOptions{Protocol: 2}))) })
	t.Run("cluster", func(t *testing.T) { run(t, realServer(cluster.connect(t, redis.UniversalOptions{}))) })
	t.Run("ring", func(t *testing.T) {
		addrs := ring.addrs(t)
		run(t, realServer(closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": addrs[0], "b": addrs[1]}, ReadTimeout: time.Minute}))))
	})
}

// documentedCommands returns the rules in the block marked acl on pkg's page.
func documentedCommands(t *testing.T, pkg string) []string {
	t.Helper()
	page := suite.Must(os.ReadFile(filepath.Join(suite.Root(), "docs", pkg+".md")))(t)
	block := regexp.MustCompile("(?s)```acl\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/%s.md has no acl block", pkg)
	}
	return strings.Fields(string(block[1]))
}
