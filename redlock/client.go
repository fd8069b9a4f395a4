package redlock

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/quorum"
	"github.com/quorumlock/quorumlock/renewal"
)

// stragglerGrace is how long Close and the operator's calls wait for the last
// nodes once a majority is done.
const stragglerGrace = 250 * time.Millisecond

// A Client takes locks on one set of nodes. It is safe for concurrent use, and is
// meant to be shared by a whole process.
type Client struct {
	config  Config
	id      string // host:pid:random
	members members
	servers []*node.Redis // for the operator's calls, by node index

	serial    atomic.Uint64 // of the last owner id
	lastToken atomic.Int64
	lines     lines
	watchdog  *renewal.Watchdog
	events    *events

	// alive ends, with ErrClosed, when Close begins.
	alive   context.Context
	stop    context.CancelCauseFunc
	closing sync.Once
}

// New checks config and returns a client that connects in the background, so it
// works while nodes are down.
func New(config Config) (*Client, error) {
	addresses, err := node.ParseAddresses(config.Nodes)
	if err != nil {
		return nil, fmt.Errorf("redlock: %w", invalid("nodes", err.Error()))
	}
	if err := config.complete(); err != nil {
		return nil, fmt.Errorf("redlock: %w", err)
	}
	var (
		names      []string
		servers    []*node.Redis
		transports []node.Transport
	)
	for _, address := range addresses {
		server := node.NewRedis(address.WithDefaults(config.Username, config.Password, config.TLS), config.policy())
		names, servers, transports = append(names, address.Name), append(servers, server), append(transports, server)
	}
	c := start(config, names, transports)
	c.servers = servers
	return c, nil
}

// start builds a client on any transports. config must be complete.
func start(config Config, names []string, transports []node.Transport) *Client {
	host, _ := os.Hostname()
	c := &Client{
		config: config,
		// Short enough that an owner id stays in Redis's compact hash encoding.
		id:       fmt.Sprintf("%.32s:%d:%.12s", host, os.Getpid(), rand.Text()),
		watchdog: renewal.NewWatchdog(config.RestartGuard, config.LongHold),
		events:   newEvents(config.Logger, config.Observer),
	}
	c.alive, c.stop = context.WithCancelCause(context.Background())
	c.lines.open(c)
	c.members.start(names, transports, c.lines.subscription(), c.events)
	return c
}

// newClaim returns a claim with an owner id that is never used again (P5).
func (c *Client) newClaim(keys []string, permit int) *node.Claim {
	return &node.Claim{Owner: c.id + ":" + strconv.FormatUint(c.serial.Add(1), 36), Keys: keys, Permit: permit}
}

// Close ends every wait and every lease with [ErrClosed], releases the locks, and
// stops every goroutine. It waits for the releases for a bounded time.
func (c *Client) Close() error {
	c.closing.Do(func() {
		c.stop(ErrClosed)
		c.lines.close()
		holders := c.watchdog.Stop()
		for _, holder := range holders {
			_ = holder.(*hold).lease.End(ErrClosed)
		}
		for _, holder := range holders {
			h := holder.(*hold)
			h.release(new(h.releaseOp()))
		}
		c.flushAndDisconnect()
		c.events.close()
	})
	return nil
}

func (c *Client) flushAndDisconnect() {
	nodes := c.members.nodes
	flushed := make(chan struct{}, len(nodes))
	var group errgroup.Group
	for _, n := range nodes {
		group.Go(func() error {
			n.Flush()
			flushed <- struct{}{}
			return nil
		})
	}
	// Nodes that are down flush at once, and do not make a majority.
	for range min(len(nodes), quorum.Majority(len(nodes))+c.members.failing()) {
		<-flushed
	}
	grace, cancel := context.WithTimeout(context.Background(), stragglerGrace+c.members.longestTrip())
	go func() {
		_ = group.Wait()
		cancel()
	}()
	<-grace.Done()
	for _, n := range nodes {
		n.Close()
	}
	for _, server := range c.servers {
		server.Close()
	}
	_ = group.Wait()
}
