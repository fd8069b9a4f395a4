package integration_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/docker"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestLockIsTakenAndLostOnContainers(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Docker)
	backend, err := docker.New(t.Context())
	require.NoError(t, err)
	b := adopt(t, chaostest.StartWith(t, 3, cluster.Config{Backend: backend}), timing(brief))
	lease := lock(t, b.client(), name)
	b.awaitCopies(name, 3)

	require.NoError(t, b.Nodes[0].Kill())
	outlive(t, lease, brief)
	requireLocked(t, b.client(), name)

	require.NoError(t, b.Nodes[1].Kill())
	require.ErrorIs(t, ending(t, lease), redlock.ErrLost)
	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
}
