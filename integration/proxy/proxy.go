// Package proxy stands between a client and a server on loopback, and makes the
// link slow or faulty.
package proxy

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Fault is what happens to one piece of traffic.
type Fault int32

// The faults. Each ends its connection.
const (
	None Fault = iota
	// DropReply lets the server run a request, and discards its reply.
	DropReply
	// CutRequest forwards only the start of a request, up to a random byte.
	CutRequest
	// CutReply forwards only the start of a reply.
	CutReply
	// Stall holds a reply back until the client gives up.
	Stall
)

// Link describes a network. The zero value adds nothing.
type Link struct {
	Delay          time.Duration // added to each round trip
	BytesPerSecond int           // each way, shared by all connections
}

// Proxy forwards the connections made to Addr.
type Proxy struct {
	Addr string

	target   string
	link     Link
	listener net.Listener
	stop     context.CancelFunc
	wg       sync.WaitGroup
	faults   *faults
	wires    [2]wire // to the server, and back
}

// Start returns a proxy for the server at target.
func Start(target string, link Link) (*Proxy, error) { return start(target, link, new(faults)) }

// faults is what a proxy, or a group of them, is to spoil and has spoiled.
type faults struct {
	armed    atomic.Int32
	injected atomic.Int64
}

func start(target string, link Link, f *faults) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{Addr: listener.Addr().String(), target: target, link: link, listener: listener, stop: stop, faults: f}
	p.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(ctx, client) })
		}
	})
	return p, nil
}

// Close ends all connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.stop()
	p.wg.Wait()
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, hangUp := context.WithCancel(ctx)
	p.wg.Go(func() { defer hangUp(); p.forward(ctx, client, server, false) })
	p.wg.Go(func() { defer hangUp(); p.forward(ctx, server, client, true) })
	<-ctx.Done()
}

type packet struct {
	data []byte
	due  time.Time
}

func (p *Proxy) forward(ctx context.Context, from, to net.Conn, reply bool) {
	// Timers are too coarse for half a millisecond, so requests carry the whole delay.
	w, delay := &p.wires[0], p.link.Delay
	if reply {
		w, delay = &p.wires[1], 0
	}
	packets, delivered := make(chan packet, 64), make(chan struct{})
	go func() {
		defer close(delivered)
		for packet := range packets {
			if wait := time.Until(packet.due); wait > 100*time.Microsecond {
				time.Sleep(wait)
			}
			_, _ = to.Write(packet.data) // A broken connection shows in the other direction's Read.
		}
	}()
	defer func() { close(packets); <-delivered }()
	buf := make([]byte, 256<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		fault := p.take(reply)
		switch fault {
		case Stall:
			<-ctx.Done()
			return
		case DropReply:
			return
		case CutRequest, CutReply:
			n = rand.N(n)
		case None:
		}
		packets <- packet{append([]byte(nil), buf[:n]...), w.reserve(n, p.link.BytesPerSecond).Add(delay)}
		if fault != None {
			return
		}
	}
}

// take returns the armed fault, once, if it applies in this direction.
func (p *Proxy) take(reply bool) Fault {
	f := Fault(p.faults.armed.Load())
	if f == None || reply == (f == CutRequest) || !p.faults.armed.CompareAndSwap(int32(f), int32(None)) {
		return None
	}
	p.faults.injected.Add(1)
	return f
}

// wire is one direction of a link of limited bandwidth.
type wire struct {
	mu   sync.Mutex
	free time.Time
}

// reserve returns when n more bytes will have crossed.
func (w *wire) reserve(n, bytesPerSecond int) time.Time {
	now := time.Now()
	if bytesPerSecond == 0 {
		return now
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.free.Before(now) {
		w.free = now
	}
	w.free = w.free.Add(time.Duration(n) * time.Second / time.Duration(bytesPerSecond))
	return w.free
}
