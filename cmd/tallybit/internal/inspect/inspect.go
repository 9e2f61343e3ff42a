// Package inspect lists what a server holds under a prefix. It changes nothing.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
)

// scanStep keeps one SCAN, and the commands on its keys, short.
const scanStep = 500

type survey struct {
	start, name string

	mu       sync.Mutex
	found    map[[2]string]*report.Structure
	warnings []string
}

// Run returns the structures under prefix, or only those called name, and warnings on the servers' settings.
func Run(ctx context.Context, rdb redis.UniversalClient, prefix, name string) ([]report.Structure, []string, error) {
	s := &survey{start: prefix + ":{", name: name, found: map[[2]string]*report.Structure{}}
	var err error
	switch rdb := rdb.(type) {
	case *redis.ClusterClient:
		err = rdb.ForEachMaster(ctx, s.node)
	case *redis.Client:
		err = s.node(ctx, rdb)
	}
	var all []report.Structure
	for _, key := range slices.SortedFunc(maps.Keys(s.found), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		all = append(all, *s.found[key])
	}
	slices.Sort(s.warnings)
	return all, slices.Compact(s.warnings), err
}

func (s *survey) node(ctx context.Context, node *redis.Client) error {
	policy := s.policy(ctx, node)
	for cursor := uint64(0); ; {
		keys, next, err := node.Scan(ctx, cursor, s.start+"*", scanStep).Result() // A prefix holds no glob character.
		if err != nil {
			return fmt.Errorf("scan: %w", err)
		}
		if err := s.measure(ctx, node, keys, policy); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

// policy reads INFO, since hosted servers forbid CONFIG.
func (s *survey) policy(ctx context.Context, node *redis.Client) string {
	info := node.InfoMap(ctx, "memory")
	switch policy := info.Item("Memory", "maxmemory_policy"); policy {
	case "":
		s.warn("the server does not tell its eviction policy; make sure that it is noeviction")
	case "noeviction":
	default:
		doomed, when := "any key", "when memory is full"
		if strings.HasPrefix(policy, "volatile-") {
			doomed = "keys that have a TTL, such as held locks and days under keep-days,"
		}
		if info.Item("Memory", "maxmemory") == "0" {
			when = "once maxmemory is set"
		}
		s.warn(fmt.Sprintf("the eviction policy is %s, which can delete %s %s; set maxmemory-policy to noeviction", policy, doomed, when))
		return policy
	}
	return ""
}

func (s *survey) warn(warning string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings = append(s.warnings, warning)
}

// owner reads the kind and the name from a key of one of the forms of store.Space.
func (s *survey) owner(key string) (kind, name string, isLayout, ok bool) {
	tag, part, closed := strings.Cut(strings.TrimPrefix(key, s.start), "}")
	words := strings.SplitN(tag, ":", 3)
	if !closed || len(words) < 2 {
		return "", "", false, false
	}
	name, err := url.PathUnescape(words[1])
	return words[0], name, len(words) == 2 && part == ":layout", err == nil && name == cmp.Or(s.name, name)
}

func (s *survey) measure(ctx context.Context, node *redis.Client, keys []string, policy string) error {
	type probe struct {
		owner    [2]string
		ttl      *redis.DurationCmd
		size     *redis.IntCmd
		settings *redis.MapStringStringCmd
	}
	var probes []probe
	pipe := node.Pipeline()
	for _, key := range keys {
		if kind, name, isLayout, ok := s.owner(key); ok {
			p := probe{owner: [2]string{kind, name}, ttl: pipe.PTTL(ctx, key), size: pipe.MemoryUsage(ctx, key)}
			if isLayout {
				p.settings = pipe.HGetAll(ctx, key)
			}
			probes = append(probes, p)
		}
	}
	_, _ = pipe.Exec(ctx) // Each command is judged below.
	for _, p := range probes {
		if err := p.ttl.Err(); err != nil {
			return fmt.Errorf("pttl %v: %w", p.ttl.Args()[1], err)
		}
		if p.ttl.Val() == -2 { // It went after the scan.
			continue
		}
		if err := p.size.Err(); err != nil && !errors.Is(err, redis.Nil) {
			s.warn("the sizes are short, because MEMORY USAGE failed: " + err.Error())
		}
		var settings map[string]string
		if p.settings != nil {
			var err error
			settings, err = p.settings.Result()
			if err != nil {
				s.warn(fmt.Sprintf("%v cannot be read: %v", p.settings.Args()[1], err))
			}
		}
		s.add(p.owner, p.size.Val(), p.ttl.Val(), settings, policy)
	}
	return nil
}

func (s *survey) add(owner [2]string, size int64, ttl time.Duration, settings map[string]string, policy string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.found[owner]
	if st == nil {
		st = &report.Structure{Kind: owner[0], Name: owner[1], Settings: map[string]string{}}
		s.found[owner] = st
	}
	st.Keys, st.Bytes = st.Keys+1, st.Bytes+size
	maps.Copy(st.Settings, settings)
	delete(st.Settings, "id")         // It is random, and no setting.
	delete(st.Settings, "cursor-key") // It is a secret.
	st.Evictable = st.Evictable || policy != "" && (ttl >= 0 || !strings.HasPrefix(policy, "volatile-"))
	if ttl < 0 {
		return
	}
	at := time.Now().Add(ttl).UTC().Round(time.Second)
	st.Expiring++
	if st.FirstExpiry == nil || at.Before(*st.FirstExpiry) {
		st.FirstExpiry = &at
	}
	if st.LastExpiry == nil || at.After(*st.LastExpiry) {
		st.LastExpiry = &at
	}
}
