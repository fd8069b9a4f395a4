package integration_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestRevokeEndsTheLeaseBeforeTheNextGrant(t *testing.T) {
	t.Parallel()
	for kind, opt := range map[string]redlock.Option{
		"exclusive": redlock.WithTTL(lasting), "fixed": redlock.WithFixedLease(lasting),
		"shared": redlock.WithShared(), "permit": redlock.WithPermits(2),
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b := start(t, 3, timing(brief))
			operator := b.client()
			lease := lock(t, b.client(), name, opt)
			revoked := time.Now()
			require.NoError(t, operator.Revoke(bounded(t), name))
			next := await(t, operator, name)
			require.ErrorIs(t, ending(t, lease), redlock.ErrLost)
			require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
			next.granted()
			require.Greater(t, next.at.Sub(revoked), brief)
		})
	}
}

func TestRevokeOutlastsAHolderThatCannotHearOfIt(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	client, links := b.linked()
	lease := lock(t, client, name, redlock.WithTTL(lasting))
	links.Cut()
	operator := b.client()
	require.NoError(t, operator.Revoke(bounded(t), name))
	requireSuccession(t, lease, await(t, operator, name))
}

func TestRevokedLockShowsItsTombstone(t *testing.T) {
	t.Parallel()
	client := start(t, 1).client()
	lease := lock(t, client, name)
	require.NoError(t, client.Revoke(bounded(t), name))
	found := inspect(t, client)
	require.False(t, found.Held())
	require.Len(t, found.Holders, 1)
	require.True(t, found.Holders[0].Revoked)

	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
	require.ErrorContains(t, refusal(t, redlock.ErrLocked, client, name), "revoked")
}

func TestRevokeChangesNothingWithoutALockOrAMajority(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	require.ErrorIs(t, client.Revoke(bounded(t), name), redlock.ErrNotHeld)
	lockNow(t, client, name)
	require.ErrorIs(t, b.reaching(0).Revoke(bounded(t), name), redlock.ErrNoQuorum)
	require.Len(t, inspect(t, client).Holders, 1)
}
