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
	"github.com/quorumlock/quorumlock/internal/redis"
)

// Timeout bounds each dial and each call, as it does on a real connection.
const Timeout = 2 * time.Second

var (
	errRefused = errors.New("connection refused")
	errReset   = errors.New("connection reset")
	errTimeout = fmt.Errorf("no answer in time: %w", os.ErrDeadlineExceeded)
)

// A Link is the way from one client to one address. It implements node.Transport.
type Link struct {
	endpoint *redis.Endpoint

	mu    sync.Mutex
	node  *Node
	route Route
	epoch context.Context // ends at the next Reset
	reset context.CancelFunc
}

// NewLink returns a link whose messages fare as route says.
func NewLink(to *Node, policy redis.Policy, route Route) *Link {
	l := &Link{endpoint: redis.NewEndpoint(policy, Timeout), node: to, route: route, reset: func() {}}
	l.Reset()
	return l
}

// Retarget makes new connections lead to another node, as a change of DNS does.
func (l *Link) Retarget(to *Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.node = to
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
	return session{l.endpoint.Open(c, redis.Dialect{}), c}, nil
}

func (l *Link) dial(ctx context.Context) (*conn, error) {
	fate := l.fate(nil)
	took := fate.Request + fate.Reply
	// In a bubble, the race detector can crash if two goroutines each select on a timer that is due already.
	answered := make(chan struct{})
	defer time.AfterFunc(min(took, Timeout), func() { close(answered) }).Stop()
	select {
	case <-answered:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &conn{link: l, node: l.node, life: l.node.currentLife(), ops: make(chan []*node.Op, 1)}
	switch {
	case took >= Timeout:
		return nil, errTimeout
	case c.life.Err() != nil || fate.Reset > 0:
		return nil, errRefused
	}
	c.open, c.close = context.WithCancelCause(l.epoch)
	return c, nil
}

// Listen implements node.Transport.
func (l *Link) Listen(ctx context.Context, _ node.Conn, subscription node.Subscription) error {
	c, err := l.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	deliver := func(message string) {
		after(l.fate(nil).Reply, func() {
			if c.open.Err() == nil {
				subscription.Deliver(l.endpoint.Message(redis.Dialect{}, message))
			}
		})
	}
	unsubscribe := func() {}
	defer func() { unsubscribe() }()
	for wanted := subscription.Wanted; ; wanted = nil {
		select {
		case <-wanted:
			unsubscribe = c.node.subscribe(&listener{redis.Dialect{}.Channel(subscription.Client), deliver})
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

// A session lets its conn know which operations a script is for.
type session struct {
	node.Conn
	conn *conn
}

func (s session) Run(ops []*node.Op, answers []node.Answer, clock time.Time) (node.Stamp, error) {
	s.conn.ops <- slices.Clone(ops)
	return s.Conn.Run(ops, answers, clock)
}

// A conn implements redis.Wire.
type conn struct {
	link  *Link
	node  *Node
	life  context.Context // of the process at the other end
	open  context.Context
	close context.CancelCauseFunc
	ops   chan []*node.Op // from Run to the Eval that follows it
}

func (c *conn) Close() {
	c.close(errReset)
}

func (c *conn) Eval(script *redis.Script, args []string) (redis.Value, error) {
	request := call{script: script, args: slices.Clone(args)}
	select {
	case request.ops = <-c.ops:
	default:
	}
	if c.life.Err() != nil {
		c.Close()
	}
	if c.open.Err() != nil {
		return redis.Value{}, context.Cause(c.open)
	}
	type reply struct {
		value redis.Value
		err   error
	}
	executed, replies, fate := make(chan struct{}), make(chan reply, 1), c.link.fate(request.ops)
	after(fate.Request, func() {
		c.node.receive(c.life, request, func(value redis.Value, err error) {
			close(executed)
			after(fate.Reply, func() { replies <- reply{value, err} })
		})
	})
	if fate.Echo > 0 {
		after(fate.Echo, func() { c.node.receive(c.node.currentLife(), request, func(redis.Value, error) {}) })
	}
	limit, failure := Timeout, errTimeout
	if fate.Reset > 0 {
		limit, failure = min(fate.Reset, Timeout), errReset
	}
	defer time.AfterFunc(limit, func() { c.close(failure) }).Stop()

	for died := c.life.Done(); ; died = nil {
		select {
		case r := <-replies:
			return r.value, r.err
		case <-c.open.Done():
			return redis.Value{}, context.Cause(c.open)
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
