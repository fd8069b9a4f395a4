// Package link puts a breakable TCP proxy between one client and one node.
//
// Give each client links of its own, and clients can see different majorities.
// A link does only what a network can do to TCP: bytes arrive late, or the
// connection breaks, but a stream never resumes after a gap.
package link

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Link forwards connections from [Link.Addr] to a node. If the node is down,
// they are reset. Faults add up until [Link.Heal]. It is safe for concurrent use.
type Link struct {
	listener net.Listener
	workers  sync.WaitGroup

	accepted, requestBytes, hits atomic.Int64

	mu       sync.Mutex
	target   string
	distance time.Duration // see Distance; it is no fault, and so is not healed
	faults   faults
	conns    map[*conn]struct{}
	closed   bool
	words    map[string]string // see Translate; never changed, only replaced
}

type direction int

const (
	toNode direction = iota
	toClient
)

type faults struct {
	cut         chan struct{} // nil unless cut; closed by Heal
	linger      chan struct{} // likewise
	refuse      bool
	dropReplies bool
	delay       [2]time.Duration // by direction
	jitter      time.Duration
}

// latency draws the time that the next bytes take in one direction.
func (f faults) latency(way direction) time.Duration {
	if way == toNode && f.jitter > 0 {
		return f.delay[way] + rand.N(f.jitter)
	}
	return f.delay[way]
}

// Stats counts a link's traffic.
type Stats struct {
	Open         int   // connections now
	Accepted     int64 // connections ever, refused ones too
	RequestBytes int64 // delivered to the node
	Hits         int64 // times that a fault held up, lost or broke something
}

// Open starts a link to the node at target, a host:port.
func Open(target string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{target: target, listener: listener, conns: map[*conn]struct{}{}}
	l.workers.Go(l.accept)
	return l, nil
}

// Addr returns the host:port that the client should use in place of the node's.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// Cut makes the link a silent black hole: connections open and writes succeed,
// but nothing arrives, not even a close. As in a real partition, what was sent
// arrives after [Link.Heal]; call [Link.Reset] first to lose it.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults.cut == nil {
		l.faults.cut = make(chan struct{})
	}
}

// Linger silences the present connections only, as a proxy that hangs or a NAT that has
// forgotten them would. What they were sent arrives after [Link.Heal], even if the client
// has long closed them and gone on with new ones.
func (l *Link) Linger() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults.linger == nil {
		l.faults.linger = make(chan struct{})
	}
	for c := range l.conns {
		c.lingers = l.faults.linger
	}
}

// Redirect leads the link to another node, and breaks the present connections.
func (l *Link) Redirect(target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.target = target
	l.resetAll()
}

// Distance adds d to every round trip, on top of any fault, until it is set again.
func (l *Link) Distance(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.distance = d
}

// Reset breaks the present connections, and loses what is under way on them.
// New connections work.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resetAll()
}

// Refuse resets the present connections, and every new one as it arrives.
func (l *Link) Refuse() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults.refuse = true
	l.resetAll()
}

// Delay adds latency to requests and to replies, without limiting throughput.
func (l *Link) Delay(requests, replies time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults.delay = [2]time.Duration{toNode: requests, toClient: replies}
}

// Jitter delays each request by a further random time of up to limit. As on TCP,
// a request that is held up also holds up those behind it.
func (l *Link) Jitter(limit time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults.jitter = limit
}

// DropReplies lets requests reach the node and discards its replies.
// [Link.Heal] resets the connections that lost any.
func (l *Link) DropReplies() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults.dropReplies = true
}

// Heal undoes every fault. Bytes that are already delayed stay delayed.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		if c.lostBytes {
			c.reset()
		}
	}
	for _, healed := range []chan struct{}{l.faults.cut, l.faults.linger} {
		if healed != nil {
			close(healed)
		}
	}
	for c := range l.conns {
		c.lingers = nil
	}
	l.faults = faults{}
}

// Stats returns the traffic so far.
func (l *Link) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Stats{
		Open:         len(l.conns),
		Accepted:     l.accepted.Load(),
		RequestBytes: l.requestBytes.Load(),
		Hits:         l.hits.Load(),
	}
}

// Close resets every connection and waits for the link's goroutines.
func (l *Link) Close() {
	l.listener.Close()
	l.mu.Lock()
	l.closed = true
	l.resetAll()
	l.mu.Unlock()
	l.workers.Wait()
}

func (l *Link) resetAll() {
	l.hits.Add(int64(len(l.conns)))
	for c := range l.conns {
		c.reset()
	}
}

func (l *Link) accept() {
	for {
		client, err := l.listener.Accept()
		if err != nil {
			return
		}
		l.accepted.Add(1)
		l.admit(client.(*net.TCPConn))
	}
}

func (l *Link) admit(client *net.TCPConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.faults.refuse {
		l.hits.Add(1)
		abort(client)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &conn{link: l, target: l.target, client: client, cancel: cancel}
	l.conns[c] = struct{}{}
	l.workers.Go(func() {
		c.serve(ctx)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, c)
	})
}

// latency returns the time that the next bytes take, and whether a fault has a part in it.
func (l *Link) latency(way direction) (_ time.Duration, faulty bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delay := l.faults.latency(way)
	return delay + l.distance/2, delay > 0
}
