// Package chaostest gives a Go test real Redis nodes and breakable links to
// them, and removes both when the test ends.
//
//	nodes := chaostest.Start(t, 5)
//	links := chaostest.Links(t, nodes.Addrs()) // one group per client
//	// ... connect to links.Addrs(), take a lock ...
//	links[:3].Cut()
//	require.NoError(t, nodes.Nodes[4].Kill())
package chaostest

import (
	"context"
	"testing"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/link"
)

// Start starts n independent masters as local processes. Without a Redis
// binary it skips or fails the test, as [Need] says.
func Start(tb testing.TB, n int) *cluster.Cluster {
	tb.Helper()
	return StartWith(tb, n, cluster.Config{})
}

// StartWith is [Start] with server arguments, a fake clock or another backend.
func StartWith(tb testing.TB, n int, config cluster.Config) *cluster.Cluster {
	tb.Helper()
	if config.Backend == nil {
		Need(tb, Redis)
	}
	if config.FakeClock {
		Need(tb, Faketime)
	}
	nodes, err := cluster.Start(tb.Context(), n, config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := nodes.Close(); err != nil {
			tb.Error(err)
		}
	})
	return nodes
}

// Node starts a single node, with further redis-server arguments.
func Node(tb testing.TB, args ...string) *cluster.Node {
	tb.Helper()
	return StartWith(tb, 1, cluster.Config{Args: func(*cluster.Node) []string { return args }}).Nodes[0]
}

// Links opens one client's links to the nodes at addrs.
func Links(tb testing.TB, addrs []string) link.Group {
	tb.Helper()
	links, err := link.OpenAll(addrs)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(links.Close)
	return links
}

// Port reserves a further port for the length of the test, such as a --tls-port.
func Port(tb testing.TB) *cluster.Port {
	tb.Helper()
	port, err := cluster.ReservePort()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(port.Release)
	return port
}

// Do is [cluster.Node.Do], and fails the test on an error. It works in cleanups too.
func Do(tb testing.TB, node *cluster.Node, command ...string) cluster.Reply {
	tb.Helper()
	reply, err := node.Do(context.WithoutCancel(tb.Context()), command...)
	if err != nil {
		tb.Fatal(err)
	}
	return reply
}
