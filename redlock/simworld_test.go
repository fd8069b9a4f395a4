package redlock

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/internal/sim"
)

const (
	ms = time.Millisecond
	// hop is how long a message takes unless a test says otherwise. It is short
	// enough that a node gets one call at a time.
	hop = 100 * time.Microsecond
	// simGuard is the restart guard, and simTTL the TTL, of the directed tests.
	simGuard = 3 * time.Second
	simTTL   = 3 * time.Second
)

var (
	nearby = sim.Steady(hop)
	silent = sim.Steady(sim.Lost)
)

// refusing is the route on which every dial is refused and every call reset.
func refusing(ops []*node.Op) sim.Fate {
	if len(ops) == 0 {
		return sim.Fate{Request: hop, Reset: hop / 2}
	}
	return sim.Fate{Request: sim.Lost, Reset: hop}
}

// oneWay gives fate to the calls that carry operations, and lets dials through.
func oneWay(fate sim.Fate) sim.Route {
	return func(ops []*node.Op) sim.Fate {
		if len(ops) > 0 {
			return fate
		}
		return nearby(ops)
	}
}

// when gives fate to the calls that carry an operation of kind.
func when(kind node.Kind, fate sim.Fate) sim.Route {
	return func(ops []*node.Op) sim.Fate {
		if slices.ContainsFunc(ops, func(op *node.Op) bool { return op.Kind == kind }) {
			return fate
		}
		return nearby(ops)
	}
}

// A world is simulated nodes in virtual time.
type world struct {
	*require.Assertions
	t      *testing.T
	ctx    context.Context
	config Config
	nodes  []*sim.Node
	// addresses has each node's name, which all clients spell alike.
	addresses map[*sim.Node]string
}

// inWorld runs test with n initialised nodes, whose clocks agree with the clients'.
// Like every synctest bubble, it fails if a goroutine is left.
func inWorld(t *testing.T, n int, test func(*world)) {
	t.Helper()
	inWorldWith(t, make([]sim.Clock, n), test)
}

func inWorldWith(t *testing.T, clocks []sim.Clock, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, Config{TTL: simTTL, RestartGuard: simGuard}, clocks)
		w.initNodes()
		w.pass(simGuard) // by when tokens are the time again
		test(w)
	})
}

func newWorld(t *testing.T, config Config, clocks []sim.Clock) *world {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	w := &world{Assertions: require.New(t), t: t, ctx: t.Context(), config: config, addresses: map[*sim.Node]string{}}
	w.NoError(w.config.complete())
	for _, clock := range clocks {
		w.nodes = append(w.nodes, w.newNode(clock))
	}
	return w
}

// newNode returns a node that is in no list yet.
func (w *world) newNode(clock sim.Clock) *sim.Node {
	n := sim.NewNode(clock)
	w.addresses[n] = nodeName(len(w.addresses))
	w.t.Cleanup(func() { w.Empty(n.Faults()) })
	return n
}

func (w *world) initNodes() {
	w.initList(w.nodes)
}

func (w *world) initList(nodes []*sim.Node) {
	operator := w.dial(nodes, func(int) sim.Route { return sim.Steady(0) })
	w.NoError(operator.Init(w.ctx))
	w.NoError(operator.Close())
}

// A simClient is the real client, with a link to each node.
type simClient struct {
	*Client
	links []*sim.Link
}

// dial starts a client on nodes, with route(i) to the i-th.
func (w *world) dial(nodes []*sim.Node, route func(i int) sim.Route) *simClient {
	links, members := w.members(nodes, route)
	c := &simClient{Client: start(w.config, members), links: links}
	w.t.Cleanup(func() { w.NoError(c.Close()) })
	return c
}

func (w *world) members(nodes []*sim.Node, route func(i int) sim.Route) (links []*sim.Link, members []nodeset.Member) {
	for i, n := range nodes {
		links = append(links, sim.NewLink(n, w.config.policy(), route(i)))
		members = append(members, nodeset.Member{Name: w.addresses[n], Seat: w.addresses[n], Transport: links[i]})
	}
	return links, members
}

func nodeName(i int) string {
	return "node" + strconv.Itoa(i)
}

// client returns a client that is connected to every node.
func (w *world) client() *simClient {
	c := w.dial(w.nodes, func(int) sim.Route { return nearby })
	w.pass(ms)
	return c
}

// route changes the route to some nodes.
func (c *simClient) route(route sim.Route, nodes ...int) {
	for _, i := range nodes {
		c.links[i].Reroute(route)
	}
}

// pass lets d go by, and everything happen that is then due.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// grab takes a free lock, and lets the nodes beyond the majority answer too.
func (w *world) grab(c *simClient, name string, opts ...Option) *Lease {
	w.t.Helper()
	lease, err := c.TryLock(w.ctx, name, opts...)
	w.NoError(err)
	w.pass(ms)
	return lease
}

// refused returns why c cannot have name now.
func (w *world) refused(c *simClient, name string) error {
	w.t.Helper()
	_, err := c.Lock(w.ctx, name, WithWait(50*ms))
	w.Error(err)
	return err
}

// await starts waiting for name, and delivers the lease, or nil.
func (w *world) await(c *simClient, name string, opts ...Option) <-chan *Lease {
	granted := make(chan *Lease, 1)
	go func() {
		lease, _ := c.Lock(w.ctx, name, opts...)
		granted <- lease
	}()
	w.pass(10 * ms)
	return granted
}

// holding returns the nodes at which somebody holds key.
func (w *world) holding(key string) (nodes []int) {
	for i, n := range w.nodes {
		if owners, _ := n.Owners(key); len(owners) > 0 {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

// executed returns the operations of a kind that a node has run.
func (w *world) executed(i int, kind node.Kind) (ops []*node.Op) {
	for _, op := range w.nodes[i].Log() {
		if op.Kind == kind {
			ops = append(ops, op)
		}
	}
	return ops
}
