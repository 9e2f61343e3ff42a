package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
)

const (
	// RecheckEvery is the age at which a copy of the layout is too old for a write to rely on.
	RecheckEvery = time.Second
	// inFlightAllowance is the time that WaitForOthers gives a write to get from its Recheck to Redis.
	inFlightAllowance = 200 * time.Millisecond
	// maxSlowReads is how many reads in a row Recheck makes if each is too old when it arrives.
	maxSlowReads = 5
)

// Snapshot is a layout as one read found it.
type Snapshot struct {
	number     uint64 // Reads are numbered as they begin.
	began      conn.Moment
	fields     map[string]string
	clock      clockRead
	replicated bool
	lost       error // This is set if the read found no layout, or one with another id.
}

// Fields returns all fields. The map is shared, and must not be changed.
func (s *Snapshot) Fields() map[string]string { return s.fields }

// ServerTime returns the server's time, which is zero if the server refuses TIME, and the moment at which it was asked for.
func (s *Snapshot) ServerTime() (told time.Time, asked conn.Moment) {
	return s.clock.server, s.clock.at
}

// Replicated reports whether the replicas of Config.WaitReplicas are known to have these fields.
func (s *Snapshot) Replicated() bool { return s.replicated }

// clockRead is one comparison of Config.Now with the server's clock.
type clockRead struct {
	at        conn.Moment
	server    time.Time
	hostAhead time.Duration // This is zero if the host was not ahead.
}

// addRead appends a script that ends in read.lua. Call result once b has succeeded.
func (l *Layout) addRead(b *conn.Batch, script *conn.Script, args ...any) (result func() (Snapshot, error)) {
	read := Snapshot{number: l.reads.Add(1), began: l.space.client.Moment()}
	cmd := b.Run(script, []string{l.space.LayoutKey()}, args...)
	return func() (Snapshot, error) {
		reply, err := cmd.StringSlice()
		if err != nil {
			return read, err
		}
		serverTime, pairs := reply[0], reply[1:]
		read.clock.at = read.began
		if millis, err := strconv.ParseInt(serverTime, 10, 64); err == nil {
			read.clock.server = time.UnixMilli(millis)
			read.clock.hostAhead = max(0, read.began.Configured.Sub(read.clock.server).Truncate(time.Millisecond))
		}
		read.fields = make(map[string]string, len(pairs)/2)
		for i := 1; i < len(pairs); i += 2 {
			read.fields[pairs[i-1]] = pairs[i]
		}
		return read, nil
	}
}

// addPlainRead appends a read that leaves out the server's clock, and so needs no script,
// which would halve the rate of small reports.
func (l *Layout) addPlainRead(b *conn.Batch, clock clockRead) (result func() (Snapshot, error)) {
	read := Snapshot{number: l.reads.Add(1), began: l.space.client.Moment(), clock: clock}
	cmd := redis.NewMapStringStringCmd(context.Background(), "hgetall", l.space.LayoutKey())
	b.Add(conn.Read, l.space.LayoutKey(), cmd)
	return func() (Snapshot, error) {
		read.fields = cmd.Val()
		return read, nil
	}
}

// runAndRead sends a script that ends in read.lua, and returns the layout as the script left it.
func (l *Layout) runAndRead(ctx context.Context, script *conn.Script, args ...any) (Snapshot, error) {
	var b conn.Batch
	result := l.addRead(&b, script, args...)
	if err := l.space.client.Do(ctx, &b); err != nil {
		return Snapshot{}, err
	}
	return result()
}

// update keeps what a read found, unless one that began later has overtaken it.
// It returns ErrLayout if the layout is no longer the one that was opened.
func (l *Layout) update(read *Snapshot) error {
	maps.Copy(read.fields, l.implied)
	if read.fields[idField] != l.id && !l.anyID {
		read.fields = l.Fields()
		read.lost = errs.Errorf(errs.ErrLayout, "the layout at %s was dropped, flushed or evicted after Open, and the data may be gone too; open it again", l.space.LayoutKey())
	}
	for {
		latest := l.latest.Load()
		if l.anyID && latest.replicated && maps.Equal(latest.fields, read.fields) {
			read.replicated = true
		}
		if latest != nil && latest.number > read.number {
			return cmp.Or(read.lost, latest.lost) // A read that began earlier may still have run later.
		}
		if l.latest.CompareAndSwap(latest, read) {
			return read.lost
		}
	}
}

// Check reads the layout again, and returns ErrLayout if it was lost. Reports call it.
func (l *Layout) Check(ctx context.Context) error {
	var b conn.Batch
	verdict := l.CheckWith(&b)
	if err := l.space.client.Do(ctx, &b); err != nil {
		return err
	}
	return verdict()
}

// CheckWith is Check as a part of b, which saves a report a round trip. Call
// verdict once b has succeeded.
func (l *Layout) CheckWith(b *conn.Batch) (verdict func() error) {
	var result func() (Snapshot, error)
	if clock := l.latest.Load().clock; l.space.client.Since(clock.at) < RecheckEvery {
		result = l.addPlainRead(b, clock)
	} else {
		result = l.addRead(b, readScript)
	}
	return func() error {
		read, err := result()
		if err != nil {
			return err
		}
		return l.update(&read)
	}
}

// Read is Check for a caller that needs all that the read found. The read begins after the call.
// If replicated is true, it also waits for the replicas, so that no failover can take its result back.
//
// Concurrent callers share a read. While a Bloom filter is rebuilt, every call on it
// comes here, and with 256 callers sharing makes those calls 4.7 times as fast.
func (l *Layout) Read(ctx context.Context, replicated bool) (*Snapshot, error) {
	script := readScript
	if replicated {
		script = replicatedReadScript
	}
	conn.NoteReached(ctx)
	return l.freshReads.Fresh(ctx, replicated, func(ctx context.Context) (*Snapshot, error) {
		read, err := l.runAndRead(ctx, script)
		if err != nil {
			return nil, err
		}
		read.replicated = replicated
		return &read, l.update(&read)
	})
}

// Recheck is Check for frequent calls. It sends nothing while the last read is less than
// a second old. After that, callers wait for one shared read, and fail if it fails.
func (l *Layout) Recheck(ctx context.Context) error {
	if err := l.recheckLayout(ctx); err != nil {
		return err
	}
	return l.recheckNodes(ctx)
}

func (l *Layout) recheckLayout(ctx context.Context) error {
	if latest := l.latest.Load(); l.space.client.Since(latest.began) < RecheckEvery {
		return latest.lost
	}
	for range maxSlowReads {
		conn.NoteReached(ctx)
		_, err := l.rechecks.Do(ctx, struct{}{}, func(ctx context.Context) (struct{}, error) { return struct{}{}, l.Check(ctx) })
		if err != nil {
			return err
		}
		if time.Since(l.latest.Load().began.Wall) < RecheckEvery {
			return nil
		}
	}
	return fmt.Errorf("reading the layout at %s took more than %v, %d times in a row, so it may be out of date", l.space.LayoutKey(), RecheckEvery, maxSlowReads)
}

// WaitForOthers follows a change to the layout. It waits until a Recheck in any
// process must see the change, which takes just over a second.
func (l *Layout) WaitForOthers(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return errs.Unknown(ctx.Err())
	case <-time.After(RecheckEvery + inFlightAllowance):
		return nil
	}
}
