package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func reenter(t *testing.T, client *redlock.Client, outer *redlock.Lease, name string, opts ...redlock.Option) *redlock.Lease {
	t.Helper()
	child, cancel := context.WithTimeout(outer.Context(), patience)
	defer cancel()
	inner, err := client.Lock(child, name, opts...)
	require.NoError(t, err)
	require.Equal(t, outer.Token(), inner.Token())
	return inner
}

func TestReentryTakesNoRoundTrip(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	outer := lock(t, client, name)
	trips := roundTripsOf(t, b.Nodes[0], func() {
		for range 100 {
			unlock(t, reenter(t, client, outer, name))
		}
	})
	require.LessOrEqual(t, trips, 1)
	require.NoError(t, outer.Verify(bounded(t)))
}

func TestLockIsReleasedByTheLastUnlockInAnyOrder(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, rival := b.client(), b.client()
	for first := range 2 {
		outer := lock(t, client, name)
		leases := []*redlock.Lease{outer, reenter(t, client, outer, name)}
		unlock(t, leases[first])
		require.ErrorIs(t, leases[first].Unlock(t.Context()), redlock.ErrReleased)
		require.ErrorIs(t, ending(t, leases[first]), redlock.ErrReleased)
		require.NoError(t, leases[1-first].Context().Err())
		requireLocked(t, rival, name)

		unlock(t, leases[1-first])
		unlock(t, lockNow(t, rival, name))
	}
}

func TestDoReentersThroughItsContextPastOtherLocks(t *testing.T) {
	t.Parallel()
	client := start(t, 1).client()
	err := client.Do(bounded(t), name, func(ctx context.Context, outer *redlock.Lease) error {
		return client.Do(ctx, "between", func(ctx context.Context, between *redlock.Lease) error {
			require.NotEqual(t, outer.Token(), between.Token())
			return client.Do(ctx, name, func(_ context.Context, inner *redlock.Lease) error {
				require.Equal(t, outer.Token(), inner.Token())
				return nil
			})
		})
	})
	require.NoError(t, err)
	lockNow(t, client, name)
}

func TestNothingElseReenters(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client, ctx := b.client(), bounded(t)
	lease, err := client.Lock(ctx, name)
	require.NoError(t, err)
	require.ErrorIs(t, errorOf(client.TryLock(ctx, name)), redlock.ErrLocked, "the context that took the lock")
	require.ErrorIs(t, errorOf(b.client().TryLock(lease.Context(), name)), redlock.ErrLocked, "another client")
	require.ErrorIs(t, errorOf(client.TryLock(lock(t, client, "other").Context(), name)), redlock.ErrLocked, "another lease")

	detached := context.WithoutCancel(lease.Context())
	unlock(t, lease)
	lock(t, client, name)
	require.ErrorIs(t, errorOf(client.TryLock(detached, name)), redlock.ErrLocked, "an earlier lease")
}

func TestLossEndsEveryEntryAndRefusesNewOnes(t *testing.T) {
	t.Parallel()
	client := start(t, 1).client()
	outer := lock(t, client, name, redlock.WithFixedLease(time.Second))
	inner := reenter(t, client, outer, name)
	require.ErrorIs(t, ending(t, inner), redlock.ErrLost)
	require.ErrorIs(t, errorOf(client.Lock(outer.Context(), name)), redlock.ErrLost)
	require.ErrorIs(t, errorOf(client.Lock(context.WithoutCancel(outer.Context()), name)), redlock.ErrLost)
	require.ErrorIs(t, inner.Unlock(t.Context()), redlock.ErrLost)
	require.ErrorIs(t, outer.Unlock(t.Context()), redlock.ErrLost)
}
