package redlock

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/internal/redis"
	"github.com/quorumlock/quorumlock/renewal"
)

// A Client takes locks on one set of nodes. It is safe for concurrent use, and is
// meant to be shared by a whole process.
type Client struct {
	config    Config
	addresses []redis.Address
	id        string // host:pid:random
	born      drift.Instant
	serial    atomic.Uint64 // of the last owner

	nodes    *nodeset.Set
	lines    lines
	watches  watches
	watchdog *renewal.Watchdog
	bundles  bundles
	events   *events

	// alive ends, with ErrClosed, when Close begins.
	alive   context.Context
	stop    context.CancelCauseFunc
	calls   calls
	closing sync.Once
}

// New checks config and returns a client that connects in the background, so it
// works while nodes are down.
func New(config Config) (*Client, error) {
	addresses, err := redis.ParseAddresses(config.Nodes)
	if err != nil {
		return nil, fmt.Errorf("redlock: %w", invalid("nodes", err.Error()))
	}
	if err := config.complete(); err != nil {
		return nil, fmt.Errorf("redlock: %w", err)
	}
	c := start(config, config.members(addresses))
	c.addresses = addresses
	if n := len(addresses); n%2 == 0 && !config.ReadOnly {
		c.events.warn(fmt.Sprintf("redlock: %d nodes survive no more failures than %d; use an odd number", n, n-1))
	}
	return c, nil
}

// start builds a client on any transports. config must be complete.
func start(config Config, members []nodeset.Member) *Client {
	host, _ := os.Hostname()
	c := &Client{
		config: config,
		born:   drift.Now(),
		// Short enough that an owner usually stays in Redis's compact hash encoding.
		id:      fmt.Sprintf("%.32s:%d:%.10s", host, os.Getpid(), rand.Text()),
		watches: watches{byKey: map[string]*watch{}},
		bundles: bundles{open: map[node.Terms]*bundle{}},
		events:  newEvents(config.Logger, config.Observer),
	}
	c.alive, c.stop = context.WithCancelCause(context.Background())
	c.lines.open()
	c.watchdog = renewal.NewWatchdog(config.RestartGuard, config.LongHold, c.bundles.flush)
	c.nodes = nodeset.Start(nodeset.Config{
		Client: c.id, Members: members, Guard: config.RestartGuard, NoGuard: config.UnsafeNoRestartGuard, ReadOnly: config.ReadOnly,
		Recovered: c.watchdog.RepairAll, KeyChanged: c.watches.poke,
		StateChanged: func(s nodeset.NodeState) {
			c.events.emit(Event{Kind: EventNodeChanged, Node: members[s.Node].Name, NodeState: NodeState(s.State), Err: s.Err, Duration: s.VotesIn})
		},
	})
	return c
}

// Close ends every wait and every lease with [ErrClosed], releases the locks, and
// stops every goroutine. A lock under which a callback of [Client.Do] or [Client.Lead] is
// running is released when that has returned, or when its lease would have ended. Close
// waits for that, and then for the releases for a bounded time.
func (c *Client) Close() error {
	c.closing.Do(func() {
		c.stop(ErrClosed)
		c.calls.close()
		holders := c.watchdog.Stop()
		for _, holder := range holders {
			_ = holder.(*hold).lease.End(ErrClosed)
		}
		var draining sync.WaitGroup
		for _, holder := range holders {
			h := holder.(*hold)
			drained := h.drained()
			if drained == nil {
				h.release(h.releaseOp(0))
				continue
			}
			draining.Go(func() {
				select {
				case <-drained:
				case <-time.After(time.Until(h.lease.Confirmed())):
				}
				h.release(h.releaseOp(0))
			})
		}
		draining.Wait()
		c.nodes.Close()
		c.events.close()
	})
	return nil
}

// calls counts the lock calls, handovers and operator's calls that Close must wait for.
// They return soon, once the client is not alive.
type calls struct {
	mu      sync.RWMutex
	closed  bool
	running sync.WaitGroup
}

// admit counts a call, unless the client is closed.
func (c *calls) admit() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if !c.closed {
		c.running.Add(1)
	}
	return !c.closed
}

func (c *calls) done() {
	c.running.Done()
}

func (c *calls) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.running.Wait()
}
