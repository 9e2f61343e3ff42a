package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/integration/proxy"
	"github.com/tallybit/tallybit/integration/servers"
	"github.com/tallybit/tallybit/internal/embedded"
)

// network is the link of the topology of that name.
var network = proxy.Link{Delay: time.Millisecond, BytesPerSecond: 1e9 / 8}

// site is the servers of one topology.
type site struct {
	on       string
	nodes    servers.Group // none for miniredis
	addrs    []string      // what the clients dial
	password string
	close    func()
}

func startSite(ctx context.Context, on string) (*site, error) {
	engine := servers.Engine{Name: *serverFlag, Binary: *serverFlag}
	if _, err := exec.LookPath(*serverFlag); err != nil && *serverFlag == "redis-server" {
		engine = servers.Redis8
	}
	s := &site{on: on}
	s.close = func() { _ = s.nodes.Close() }
	conf := []string{fmt.Sprint("slowlog-log-slower-than ", slowlogFloor.Microseconds()), "slowlog-max-len 4096"}
	var err error
	switch on {
	case "single", "network":
		s.nodes, err = engine.Several(ctx, 1, conf...)
	case "cluster":
		s.nodes, err = engine.Cluster(ctx, false, conf...)
	case "embedded":
		rdb, stop, err := embedded.Start()
		if err != nil {
			return nil, err
		}
		return &site{on: on, addrs: []string{rdb.Options().Addr}, password: rdb.Options().Password, close: stop}, nil
	default:
		err = fmt.Errorf("-on %q is not single, cluster, network or embedded", on)
	}
	if err != nil {
		return nil, err
	}
	s.addrs = s.nodes.Addrs()
	if on == "network" {
		p, err := proxy.Start(s.addrs[0], network)
		if err != nil {
			s.close()
			return nil, err
		}
		s.addrs, s.close = []string{p.Addr}, func() { p.Close(); _ = s.nodes.Close() }
	}
	return s, nil
}

// options gives every side a connection for each goroutine, and no timeout to trip on.
func (s *site) options() *redis.UniversalOptions {
	return &redis.UniversalOptions{
		Addrs: s.addrs, Password: s.password, PoolSize: concurrent, ReadTimeout: 5 * time.Minute, WriteTimeout: 5 * time.Minute,
	}
}

func (s *site) describe(ctx context.Context) string {
	server := "miniredis"
	if len(s.nodes) > 0 {
		info := s.nodes[0].Admin.InfoMap(ctx, "server")
		if server = "Valkey " + info.Item("Server", "valkey_version"); server == "Valkey " {
			server = "Redis " + info.Item("Server", "redis_version")
		}
	}
	cpu := runtime.GOARCH
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // Absent outside Linux.
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); m != nil {
		cpu = string(m[1])
	}
	return fmt.Sprintf("%s; %s; %d cores of %s; seed %d; median of %d rounds.", server, runtime.Version(), runtime.NumCPU(), cpu, *seedFlag, *roundsFlag)
}
