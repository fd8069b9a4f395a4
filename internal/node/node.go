package node

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const (
	// heartbeat is how often an idle node is touched, to notice a flush or a
	// silent failure, and how often releases that it refused are sent again.
	heartbeat = 3 * time.Second
	// minRedial and maxRedial bound the pause between dials.
	minRedial = 10 * time.Millisecond
	maxRedial = 250 * time.Millisecond
)

// A phase is the state of a node's connection. All changes are in this file:
//
//	connecting -> up -> connecting (it was reset; operations wait and are resent)
//	                 -> down       (it timed out; operations fail at once)
//	connecting -> down -> up
//	any -> closed
type phase uint8

const (
	connecting phase = iota
	up
	down
	closed
)

// Health is what a node last said of itself, or why it said nothing.
type Health struct {
	Stamp
	Err error
}

// Answers reports whether the node serves this client.
func (h Health) Answers() bool {
	return h.Err == nil && h.Standing != nil
}

func (h Health) same(other Health) bool {
	if !h.Answers() || !other.Answers() {
		return (h.Err == nil) == (other.Err == nil) && Permanent(h.Err) == Permanent(other.Err) && h.Answers() == other.Answers()
	}
	if h.Version != other.Version {
		return false
	}
	wait, _ := h.Roster().VotesIn()
	otherWait, _ := other.Roster().VotesIn()
	return (wait > 0) == (otherWait > 0)
}

// Config describes a node to Start. Its functions must not block.
type Config struct {
	// Index is the node's place in its client's list, and comes back with its answers.
	Index     int
	Transport Transport
	// Subscription.Ready is also called when messages stop.
	Subscription Subscription
	// Changed is called when the node's health changes, one call at a time.
	Changed func(Health)
}

// A Node sends operations to one server, in order, and reconnects by itself.
type Node struct {
	config    Config
	bit       uint32
	alive     context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
	redial    chan struct{} // cuts short the pause before the next dial
	listening atomic.Bool
	timing    timing
	operator  operator

	reporting sync.Mutex // is held while Changed runs, which keeps those calls in order
	health    Health

	mu       sync.Mutex
	work     sync.Cond // senders wait here
	changed  sync.Cond // and all others here, for the end of a call or of a phase
	phase    phase
	err      error // why the last connection or dial failed
	failures int   // how often the phase has become down
	outbox   outbox
	session  *session // while up
	// borrowers wait for the connection, and go before the senders.
	borrowers int
}

// New returns a node that has yet to be started.
func New(config Config) *Node {
	n := &Node{config: config, bit: 1 << config.Index, redial: make(chan struct{}, 1)}
	n.alive, n.cancel = context.WithCancel(context.Background())
	n.work.L, n.changed.L, n.outbox.bit = &n.mu, &n.mu, n.bit
	n.operator.slots = make(chan struct{}, maxCalls)
	return n
}

// Start connects in the background.
func (n *Node) Start() {
	n.running.Go(func() { n.run(n.alive) })
}

// Listening reports whether the node delivers messages.
func (n *Node) Listening() bool {
	return n.listening.Load()
}

// Redial replaces the connection, in case the node's address has come to mean another server.
func (n *Node) Redial() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.session != nil {
		n.session.fail(errRedial)
	}
}

// Flush waits until the node has run every Release, or ctx ends. It reports which.
func (n *Node) Flush(ctx context.Context) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hurry()
	n.await(ctx, func() bool { return !n.outbox.releasesPending() })
	return !n.outbox.releasesPending()
}

// await waits, with the lock held, until done is true or ctx ends.
func (n *Node) await(ctx context.Context, done func() bool) {
	defer context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.changed.Broadcast()
	})()
	for !done() && ctx.Err() == nil {
		n.changed.Wait()
	}
}

// hurry has a node that is down dialled now.
func (n *Node) hurry() {
	if n.phase == down {
		select {
		case n.redial <- struct{}{}:
		default:
		}
	}
}

// Close fails what is still queued with ErrClosed and stops every goroutine.
func (n *Node) Close() {
	n.operator.mu.Lock() // No operator's call starts after this.
	n.cancel()
	n.operator.mu.Unlock()
	n.running.Wait()
	n.enter(closed, ErrClosed)
}

func (n *Node) run(ctx context.Context) {
	pauses := newRedialBackOff()
	for {
		conn, err := n.connect(ctx)
		next := down
		if err == nil {
			pauses.Reset()
			if err = n.serve(ctx, conn); !errors.Is(err, os.ErrDeadlineExceeded) {
				next = connecting
			}
		}
		if ctx.Err() != nil {
			return
		}
		n.enter(next, err)
		if !Sleep(ctx, minRedial, nil) || (next == down && !Sleep(ctx, pauses.NextBackOff(), n.redial)) {
			return
		}
	}
}

// connect dials and touches the node, which starts its restart guard early (P2).
func (n *Node) connect(ctx context.Context) (Conn, error) {
	conn, err := n.config.Transport.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, conn.Close)()
	n.timing.reset()
	if _, err := n.call(conn, nil, nil); Broken(err) {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// serve sends on conn until it breaks or ctx ends.
func (n *Node) serve(ctx context.Context, conn Conn) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &session{conn: conn, fail: fail}
	n.mu.Lock()
	n.phase, n.session = up, s
	n.outbox.resendSaved()
	n.addSender(s)
	n.changed.Broadcast()
	n.mu.Unlock()
	s.running.Go(func() { n.listen(ctx, s) })

	for Sleep(ctx, heartbeat, nil) {
		n.mu.Lock()
		s.touch, s.used = !s.used, false
		n.outbox.resendSaved()
		n.work.Signal()
		n.mu.Unlock()
	}

	n.mu.Lock()
	n.session = nil
	n.work.Broadcast()
	n.changed.Broadcast()
	n.mu.Unlock()
	conn.Close()
	s.running.Wait()
	return context.Cause(ctx)
}

// listen keeps a second connection for messages. Its end is also the first sign
// that an idle node has restarted.
func (n *Node) listen(ctx context.Context, s *session) {
	subscription := n.config.Subscription
	subscription.Ready = func() {
		n.listening.Store(true)
		n.config.Subscription.Ready()
	}
	pauses := newRedialBackOff()
	for {
		err := n.config.Transport.Listen(ctx, s.conn, subscription)
		if n.listening.Swap(false) {
			n.config.Subscription.Ready()
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		if Broken(err) {
			n.mu.Lock()
			s.touch = true
			n.work.Signal()
			n.mu.Unlock()
		} else if Permanent(err) {
			pause = 10 * heartbeat // such as no right to the channel
		}
		if !Sleep(ctx, pause, nil) {
			return
		}
	}
}

// enter changes to a phase without a connection.
func (n *Node) enter(next phase, err error) {
	var failed []queuedOp
	n.mu.Lock()
	n.phase, n.err = next, err
	if next != connecting {
		failed = n.outbox.abandon()
		n.failures++
	}
	n.changed.Broadcast()
	n.mu.Unlock()
	if next == down {
		n.timing.reset()
		n.report(Health{Err: err})
	}
	for _, p := range failed {
		n.answer(p.op, Answer{Err: err})
	}
}

func (n *Node) report(health Health) {
	n.reporting.Lock()
	defer n.reporting.Unlock()
	// Calls that overlap can return out of order.
	if health.Answers() && n.health.Answers() && health.ID == n.health.ID && health.Now < n.health.Now &&
		n.health.Now-health.Now < heartbeat.Microseconds() {
		return
	}
	changed := !n.health.same(health)
	if n.health = health; changed {
		n.config.Changed(health)
	}
}

func newRedialBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: minRedial, MaxInterval: maxRedial, Multiplier: 1.5, RandomizationFactor: 0.5}
}

// Sleep waits for d or for interrupt, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration, interrupt <-chan struct{}) bool {
	// Under synctest, the race detector can crash on a timer that is due already.
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
	case <-interrupt:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
