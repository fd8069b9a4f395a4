package docker_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/docker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ours returns the published ports of each container that this process has started.
func ours(t *testing.T) string {
	t.Helper()
	output, err := exec.Command("docker", "ps", "--all", "--format", "[{{.Ports}}]",
		"--filter", fmt.Sprintf("label=%s=%d", docker.Label, os.Getpid())).Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(output))
}

func newBackend(t *testing.T) *docker.Backend {
	t.Helper()
	chaostest.Need(t, chaostest.Docker)
	backend, err := docker.New(t.Context())
	require.NoError(t, err)
	return backend
}

func TestFaultsOnAContainer(t *testing.T) {
	nodes := chaostest.StartWith(t, 1, cluster.Config{Backend: newBackend(t)})
	node := nodes.Nodes[0]
	require.Contains(t, ours(t), node.Addr()+"->")
	require.NotContains(t, ours(t), "0.0.0.0")

	chaostest.Do(t, node, "SET", "k", "old")
	snapshot, err := node.Snapshot(t.Context())
	require.NoError(t, err)
	chaostest.Do(t, node, "SET", "k", "new")

	require.NoError(t, node.Freeze())
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = node.Do(ctx, "PING")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, node.Thaw())
	require.Equal(t, "new", chaostest.Do(t, node, "GET", "k").Text)

	require.NoError(t, node.StartFrom(t.Context(), snapshot))
	require.Equal(t, "old", chaostest.Do(t, node, "GET", "k").Text)

	require.NoError(t, node.Freeze())
	require.NoError(t, nodes.Close())
	require.Empty(t, ours(t))
}

func TestFailedStartLeavesNoContainer(t *testing.T) {
	_, err := cluster.Start(t.Context(), 1, cluster.Config{
		Backend: newBackend(t),
		Args:    func(*cluster.Node) []string { return []string{"--no-such-option", "1"} },
	})
	require.ErrorContains(t, err, "no-such-option")
	require.Empty(t, ours(t))
}

func TestNoDaemon(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/absent.sock")
	_, err := docker.New(t.Context())
	require.ErrorIs(t, err, cluster.ErrUnavailable)
}
