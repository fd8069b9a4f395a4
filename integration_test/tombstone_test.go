package integration_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestRevokeFailsIfOnlyAMinorityTakesTheTombstone(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	lock(t, client, name)
	b.awaitCopies(name, 3)
	// These nodes still show the lock, but refuse to change it.
	send(t, b.Nodes[1:], "HSET", "__redlock__:node", "guard_ms", "1")
	require.True(t, inspect(t, client).Held())
	require.ErrorIs(t, client.Revoke(bounded(t), name), redlock.ErrNoQuorum)
}
