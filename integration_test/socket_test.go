package integration_test

import (
	"net/url"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

func TestLocksWorkOverUnixSockets(t *testing.T) {
	t.Parallel()
	socket := func(node *cluster.Node) string { return filepath.Join(node.Dir(), "redis.sock") }
	b := adopt(t, chaostest.StartWith(t, 3, cluster.Config{Args: func(node *cluster.Node) []string {
		return []string{"--unixsocket", socket(node), "--requirepass", password}
	}}), login("", password))
	var urls []string
	for _, node := range b.Nodes {
		urls = append(urls, (&url.URL{Scheme: "unix", User: url.UserPassword("", password), Path: socket(node)}).String())
	}
	client := connect(t, urls)
	requireHandover(t, client, b.client())
	requireHandover(t, b.client(), client)
	require.Equal(t, socket(b.Nodes[0]), status(t, client).Nodes[0].Addr)

	twice := connect(t, []string{urls[0], b.Addrs()[0]}, login("", password))
	require.ErrorContains(t, incurable(t, twice, name), "same server")
}
