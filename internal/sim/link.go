package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// Timeout bounds each dial and each call, as it does on a real connection.
const Timeout = 2 * time.Second

var (
	errRefused = errors.New("connection refused")
	errReset   = errors.New("connection reset")
	errTimeout = fmt.Errorf("no answer in time: %w", os.ErrDeadlineExceeded)
)

// A Link is the way from one client to one node. It implements node.Transport.
type Link struct {
	node   *Node
	policy node.Policy

	mu    sync.Mutex
	route Route
	epoch context.Context // ends at the next Reset
	reset context.CancelFunc
}

// NewLink returns a link whose messages fare as route says.
func NewLink(to *Node, policy node.Policy, route Route) *Link {
	l := &Link{node: to, policy: policy, route: route, reset: func() {}}
	l.Reset()
	return l
}

// Reroute changes what becomes of the messages sent from now on.
func (l *Link) Reroute(route Route) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.route = route
}

// Reset breaks the link's connections. Requests under way still arrive.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reset()
	l.epoch, l.reset = context.WithCancel(context.Background())
}

func (l *Link) fate(ops []*node.Op) Fate {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.route(ops)
}

// Connect implements node.Transport.
func (l *Link) Connect(ctx context.Context) (node.Conn, error) {
	c, err := l.dial(ctx)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (l *Link) dial(ctx context.Context) (*conn, error) {
	fate := l.fate(nil)
	took := fate.Request + fate.Reply
	select {
	case <-time.After(min(took, Timeout)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c := &conn{link: l, life: l.node.currentLife()}
	switch {
	case took >= Timeout:
		return nil, errTimeout
	case c.life.Err() != nil || fate.Reset > 0:
		return nil, errRefused
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c.open, c.close = context.WithCancelCause(l.epoch)
	return c, nil
}

// Listen implements node.Transport.
func (l *Link) Listen(ctx context.Context, subscription node.Subscription) error {
	c, err := l.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	wake := func(place string) {
		after(l.fate(nil).Reply, func() {
			if c.open.Err() == nil {
				subscription.Wake(place)
			}
		})
	}
	unsubscribe := func() {}
	defer func() { unsubscribe() }()
	for wanted := subscription.Wanted; ; wanted = nil {
		select {
		case <-wanted:
			unsubscribe = l.node.subscribe(&listener{client: subscription.Client, wake: wake})
			subscription.Ready()
		case <-ctx.Done():
			return ctx.Err()
		case <-c.open.Done():
			return errReset
		case <-c.life.Done():
			return errReset
		}
	}
}

type conn struct {
	link  *Link
	life  context.Context // of the process at the other end
	open  context.Context
	close context.CancelCauseFunc
}

// Close implements node.Conn.
func (c *conn) Close() {
	c.close(errReset)
}

// Run implements node.Conn.
func (c *conn) Run(ops []*node.Op, answers []node.Answer) (node.Stamp, error) {
	if c.life.Err() != nil {
		c.Close()
	}
	if c.open.Err() != nil {
		return node.Stamp{}, context.Cause(c.open)
	}
	l, executed, replies := c.link, make(chan struct{}), make(chan reply, 1)
	ops = slices.Clone(ops)
	fate := l.fate(ops)
	after(fate.Request, func() {
		l.node.receive(c.life, l.policy, ops, func(r reply) {
			close(executed)
			after(fate.Reply, func() { replies <- r })
		})
	})
	if fate.Echo > 0 {
		after(fate.Echo, func() { l.node.receive(l.node.currentLife(), l.policy, ops, func(reply) {}) })
	}
	limit, failure := Timeout, errTimeout
	if fate.Reset > 0 {
		limit, failure = min(fate.Reset, Timeout), errReset
	}
	defer time.AfterFunc(limit, func() { c.close(failure) }).Stop()

	for died := c.life.Done(); ; died = nil {
		select {
		case r := <-replies:
			copy(answers, r.answers)
			return r.stamp, r.err
		case <-c.open.Done():
			return node.Stamp{}, context.Cause(c.open)
		case <-died:
			select {
			case <-executed: // the reply is on its way, and outlives its node
			default:
				c.Close()
			}
		}
	}
}

// after delivers a message that takes d.
func after(d time.Duration, deliver func()) {
	switch {
	case d == 0:
		deliver()
	case d < Lost:
		time.AfterFunc(d, deliver)
	}
}
