package node

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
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

// Health is whether a node's answers count.
type Health struct {
	// Err is why the node does not answer, if it does not.
	Err     error
	Server  uint64
	VotesIn time.Duration
}

func (h Health) same(other Health) bool {
	return h.Server == other.Server && (h.VotesIn > 0) == (other.VotesIn > 0) &&
		(h.Err == nil) == (other.Err == nil) && Permanent(h.Err) == Permanent(other.Err)
}

// Config describes a node to Start. Its functions must not block.
type Config struct {
	// Index is the node's bit in a Set, and comes back in its answers.
	Index     int
	Transport Transport
	// Subscription.Ready is also called when wake-ups stop.
	Subscription Subscription
	// Changed is called when the node's health changes.
	Changed func(Health)
}

// A Node sends operations to one server, in order, and reconnects by itself.
type Node struct {
	config    Config
	bit       Set
	cancel    context.CancelFunc
	running   sync.WaitGroup
	redial    chan struct{} // cuts short the pause before the next dial
	listening atomic.Bool
	timing    timing

	mu      sync.Mutex
	work    sync.Cond // senders wait here
	drained sync.Cond // and Flush here
	phase   phase
	err     error // why the phase is down or closed
	health  Health
	outbox  outbox
	session *session // while up
}

// Start returns a node that connects in the background.
func Start(config Config) *Node {
	ctx, cancel := context.WithCancel(context.Background())
	n := &Node{config: config, bit: 1 << config.Index, cancel: cancel, redial: make(chan struct{}, 1)}
	n.work.L, n.drained.L, n.outbox.bit = &n.mu, &n.mu, n.bit
	n.running.Go(func() { n.run(ctx) })
	return n
}

// Listening reports whether the node delivers wake-ups.
func (n *Node) Listening() bool {
	return n.listening.Load()
}

// Flush waits until the node has been sent every Release and Leave, or cannot be.
func (n *Node) Flush() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.phase < down && (n.outbox.owes() || (n.session != nil && n.session.calls > 0)) {
		n.drained.Wait()
	}
}

// Close fails what is still queued with ErrClosed and stops every goroutine.
func (n *Node) Close() {
	n.cancel()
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
		if !sleep(ctx, minRedial, nil) || (next == down && !sleep(ctx, pauses.NextBackOff(), n.redial)) {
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
	if _, err := n.call(conn, nil, nil); broken(err) {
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
	n.phase, n.err, n.session = up, nil, s
	n.outbox.repay()
	n.addSender(s)
	n.mu.Unlock()
	s.running.Go(func() { n.listen(ctx, s) })

	for sleep(ctx, heartbeat, nil) {
		n.mu.Lock()
		s.touch, s.used = !s.used, false
		n.outbox.repay()
		n.work.Signal()
		n.mu.Unlock()
	}

	n.mu.Lock()
	n.session = nil
	n.work.Broadcast()
	n.mu.Unlock()
	conn.Close()
	s.running.Wait()
	return context.Cause(ctx)
}

// listen keeps a second connection for wake-ups. Its end is also the first sign
// that an idle node has restarted.
func (n *Node) listen(ctx context.Context, s *session) {
	subscription := n.config.Subscription
	subscription.Ready = func() {
		n.listening.Store(true)
		n.config.Subscription.Ready()
	}
	pauses := newRedialBackOff()
	for {
		err := n.config.Transport.Listen(ctx, subscription)
		if n.listening.Swap(false) {
			n.config.Subscription.Ready()
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		if broken(err) {
			n.mu.Lock()
			s.touch = true
			n.work.Signal()
			n.mu.Unlock()
		} else if Permanent(err) {
			pause = 10 * heartbeat // such as no right to the channel
		}
		if !sleep(ctx, pause, nil) {
			return
		}
	}
}

// enter changes to a phase without a connection.
func (n *Node) enter(next phase, err error) {
	var failed []parcel
	n.mu.Lock()
	n.phase, n.err = next, err
	if next != connecting {
		failed = n.outbox.abandon()
	}
	n.drained.Broadcast()
	n.mu.Unlock()
	for _, p := range failed {
		n.answer(p.op, Answer{Err: err})
	}
	if next == down {
		n.timing.reset()
		n.report(Health{Err: err})
	}
}

func (n *Node) report(health Health) {
	n.mu.Lock()
	changed := !n.health.same(health)
	n.health = health
	n.mu.Unlock()
	if changed {
		n.config.Changed(health)
	}
}

func newRedialBackOff() *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(minRedial), backoff.WithMaxInterval(maxRedial), backoff.WithMaxElapsedTime(0))
}

// sleep waits for d or for interrupt, and reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration, interrupt <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-interrupt:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
