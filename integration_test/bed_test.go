package integration_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/link"
	"github.com/quorumlock/quorumlock/redlock"
)

const (
	// brief is a TTL and restart guard that a test can outwait, and that a loaded
	// machine can still renew in time.
	brief = 2 * time.Second
	// lasting is a TTL and restart guard that no test outlives.
	lasting = time.Hour
	// name is the lock of the tests that need only one.
	name = "stock:42"
)

// A setting changes a client's configuration.
type setting func(*redlock.Config)

func timing(d time.Duration) setting {
	return func(c *redlock.Config) { c.TTL, c.RestartGuard = d, d }
}

func prefixed(prefix string) setting {
	return func(c *redlock.Config) { c.Prefix = prefix }
}

// connect returns a silent client that is closed when the test ends.
func connect(t *testing.T, nodes []string, settings ...setting) *redlock.Client {
	t.Helper()
	config := redlock.Config{Nodes: nodes, Logger: slog.New(slog.DiscardHandler)}
	for _, set := range settings {
		set(&config)
	}
	client, err := redlock.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

// A bed is one test's nodes, and the settings that all of its clients share.
type bed struct {
	*cluster.Cluster
	t        *testing.T
	settings []setting
}

// start returns n nodes that vote.
func start(t *testing.T, n int, settings ...setting) *bed {
	t.Helper()
	return adopt(t, chaostest.Start(t, n), settings...)
}

// adopt initialises nodes that the test has started in its own way.
func adopt(t *testing.T, nodes *cluster.Cluster, settings ...setting) *bed {
	t.Helper()
	operator := connect(t, nodes.Addrs(), settings...)
	require.NoError(t, operator.Init(bounded(t)))
	require.NoError(t, operator.Close())
	return &bed{Cluster: nodes, t: t, settings: settings}
}

func (b *bed) client(settings ...setting) *redlock.Client {
	b.t.Helper()
	return connect(b.t, b.Addrs(), slices.Concat(b.settings, settings)...)
}

func (b *bed) clients(n int) []*redlock.Client {
	b.t.Helper()
	clients := make([]*redlock.Client, n)
	for i := range clients {
		clients[i] = b.client()
	}
	return clients
}

// linked returns a client with links of its own, once it has connected.
func (b *bed) linked(settings ...setting) (*redlock.Client, link.Group) {
	b.t.Helper()
	links := chaostest.Links(b.t, b.Addrs())
	client := connect(b.t, links.Addrs(), slices.Concat(b.settings, settings)...)
	eventually(b.t, "the client connects", func() bool {
		return !slices.ContainsFunc(links, func(l *link.Link) bool { return l.Stats().Open < connectionsPerNode })
	})
	return client, links
}

// connectionsPerNode are one for locks and one for wake-ups.
const connectionsPerNode = 2

// reaching returns a client that only the given nodes ever hear from.
func (b *bed) reaching(nodes ...int) *redlock.Client {
	b.t.Helper()
	links := chaostest.Links(b.t, b.Addrs())
	for i, l := range links {
		if !slices.Contains(nodes, i) {
			l.Refuse()
		}
	}
	return connect(b.t, links.Addrs(), b.settings...)
}

// each sends a command to every node.
func (b *bed) each(command ...string) {
	b.t.Helper()
	send(b.t, b.Nodes, command...)
}

// copies is the number of running nodes that have key.
func (b *bed) copies(key string) (n int) {
	b.t.Helper()
	for _, node := range b.Nodes {
		if node.Pid() != 0 {
			n += int(chaostest.Do(b.t, node, "EXISTS", key).Int)
		}
	}
	return n
}

// awaitCopies is needed because calls return before the last nodes have answered.
func (b *bed) awaitCopies(key string, n int) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%d nodes have %.40q", n, key), func() bool { return b.copies(key) == n })
}

// awaitClean waits until the nodes have nothing but their marker and fence.
func (b *bed) awaitClean() {
	b.t.Helper()
	permanent := []string{"__redlock__:node", "__redlock__:fence"}
	for _, node := range b.Nodes {
		require.EventuallyWithT(b.t, func(t *assert.CollectT) {
			keys, err := node.Do(b.t.Context(), "KEYS", "*")
			require.NoError(t, err)
			require.Subset(t, permanent, keys.Strings(), "keys on %v", node)
		}, patience, tick)
	}
}

// awaitWaiters waits until every running node has n clients in the queue of lock.
func (b *bed) awaitWaiters(lock string, n int) {
	b.t.Helper()
	operator := b.client()
	defer operator.Close()
	eventually(b.t, fmt.Sprintf("%d clients wait for %q", n, lock), func() bool {
		found, err := operator.Inspect(bounded(b.t), lock)
		return err == nil && !slices.ContainsFunc(found.Nodes, func(view redlock.NodeView) bool {
			return view.Err == nil && len(view.Waiters) != n
		})
	})
}

func send(t *testing.T, nodes []*cluster.Node, command ...string) {
	t.Helper()
	for _, node := range nodes {
		chaostest.Do(t, node, command...)
	}
}

// strike applies a fault, such as (*cluster.Node).Kill, to each node.
func strike(t *testing.T, nodes []*cluster.Node, fault func(*cluster.Node) error) {
	t.Helper()
	for _, node := range nodes {
		require.NoError(t, fault(node))
	}
}

func restart(node *cluster.Node) error { return node.Start(context.Background()) }
func flush(node *cluster.Node) error   { return node.Flush(context.Background()) }

func info(t *testing.T, node *cluster.Node, section, field string) string {
	t.Helper()
	fields, err := node.Info(bounded(t), section)
	require.NoError(t, err)
	return fields[field]
}

// calls is how often node has run a command, in scripts too.
func calls(t *testing.T, node *cluster.Node, command string) (n int) {
	t.Helper()
	if stats := info(t, node, "commandstats", "cmdstat_"+command); stats != "" {
		_, err := fmt.Sscanf(stats, "calls=%d", &n)
		require.NoError(t, err)
	}
	return n
}

// roundTrips is how many scripts node has run.
func roundTrips(t *testing.T, node *cluster.Node) int {
	t.Helper()
	return calls(t, node, "evalsha") + calls(t, node, "eval")
}

// roundTripsOf is how many scripts node runs during work.
func roundTripsOf(t *testing.T, node *cluster.Node, work func()) int {
	t.Helper()
	before := roundTrips(t, node)
	work()
	return roundTrips(t, node) - before
}

// ttlOf is how long node keeps name.
func ttlOf(t *testing.T, node *cluster.Node) time.Duration {
	t.Helper()
	return time.Duration(chaostest.Do(t, node, "PTTL", name).Int) * time.Millisecond
}
