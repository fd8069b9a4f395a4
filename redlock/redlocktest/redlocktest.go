// Package redlocktest gives tests a real [redlock.Client] on nodes inside the test
// process, so no Redis need be installed. The nodes are miniredis servers, and run
// the library's own scripts.
//
//	client := redlocktest.New(t)
//
// To see how code copes with faults, keep the nodes:
//
//	nodes := redlocktest.Start(t)
//	lease, err := nodes.Client().Lock(ctx, "stock:42")
//	nodes.StopNode(0)
//	nodes.Lose(lease)
//
// Inside a [testing/synctest] bubble the nodes use the bubble's clock and no sockets,
// so a test of a 10-minute hold does not take 10 minutes. Start them inside the bubble.
//
// Like those of net/http/httptest, its functions panic if they cannot do their job.
package redlocktest

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quorumlock/quorumlock/redlock"
)

// Size is the number of nodes in a [Cluster]. Locks work while one is stopped.
const Size = 3

const maxLoseTries = 10

// New returns a ready client on nodes of its own, and closes both when the test ends.
func New(tb testing.TB) *redlock.Client {
	tb.Helper()
	return Start(tb).Client()
}

// Start returns a [Cluster] that is closed when the test ends.
func Start(tb testing.TB) *Cluster {
	tb.Helper()
	c := NewCluster()
	tb.Cleanup(c.Close)
	return c
}

// A Cluster is a set of nodes on loopback ports or, in a synctest bubble, behind
// Config.Dial. Its methods are safe for concurrent use.
type Cluster struct {
	// Config is what [Cluster.Client] passes to [redlock.New]. It starts with the
	// nodes and a silent logger; add to it before that call.
	Config redlock.Config

	nodes   [Size]*node
	closed  atomic.Bool // Dial would start a closed miniredis again.
	mu      sync.Mutex
	clients []*redlock.Client
}

// NewCluster is [Start] for examples and TestMain. The caller must close it.
func NewCluster() *Cluster {
	c := &Cluster{Config: redlock.Config{Logger: slog.New(slog.DiscardHandler)}}
	// A goroutine that waits on a socket would keep a bubble's clock from moving.
	listen := !inBubble()
	for i := range c.nodes {
		c.nodes[i] = startNode(i, listen)
		c.Config.Nodes = append(c.Config.Nodes, c.nodes[i].addr)
	}
	if !listen {
		c.Config.Dial = c.dial
	}
	return c
}

func (c *Cluster) dial(_ context.Context, _, addr string) (net.Conn, error) {
	for _, n := range c.nodes {
		if n.addr == addr && !c.closed.Load() {
			return n.server.Dial()
		}
	}
	return nil, fmt.Errorf("redlocktest: no node is running at %s", addr)
}

// Client returns a further client, which contends with the others as another
// process would. The first one initialises the nodes, so all must be running then.
func (c *Cluster) Client() *redlock.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	client, err := redlock.New(c.Config)
	must(err)
	if c.clients = append(c.clients, client); len(c.clients) == 1 {
		must(client.Init(context.Background()))
	}
	return client
}

// Lose makes the lock of lease vanish from the nodes. When it returns, the lease
// has ended with [redlock.ErrLost] and the name is free. Other holders of the name
// find out at their next renewal. A majority of the nodes must be running.
func (c *Cluster) Lose(lease *redlock.Lease) {
	// A repair that is under way can put the lock back.
	for tries := 0; lease.Err() == nil; tries++ {
		if tries == maxLoseTries {
			panic("redlocktest: the lease is not on these nodes, or not under Config.Prefix")
		}
		for _, n := range c.nodes {
			for _, name := range lease.Names() {
				n.forget(c.Config.Prefix+name, lease.Permit())
			}
		}
		if err := lease.Verify(context.Background()); lease.Err() == nil {
			must(err)
		}
	}
}

// StopNode makes node i, from 0 to Size-1, fail every request. With two stopped,
// lock calls meet [redlock.ErrNoQuorum] and leases are lost when their TTL runs out.
func (c *Cluster) StopNode(i int) {
	c.nodes[i].stopped.Store(true)
}

// StartNode brings a stopped node back with its data, so it votes at once.
func (c *Cluster) StartNode(i int) {
	c.nodes[i].stopped.Store(false)
}

// Close closes the clients and the nodes.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		_ = client.Close()
	}
	c.closed.Store(true)
	for _, n := range c.nodes {
		n.server.Close()
	}
}

func must(err error) {
	if err != nil {
		panic(fmt.Errorf("redlocktest: %w", err))
	}
}
