package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestUnlockEndsTheLeaseAndIsRefusedTheSecondTime(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	lease := lock(t, b.client(), name)
	require.NoError(t, lease.Context().Err())
	require.NoError(t, lease.Verify(bounded(t)))
	unlock(t, lease)
	require.ErrorIs(t, lease.Err(), redlock.ErrReleased)
	require.ErrorIs(t, ending(t, lease), redlock.ErrReleased)
	require.False(t, lease.Until().After(time.Now()))

	next := lockNow(t, b.client(), name)
	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrReleased)
	require.ErrorIs(t, lease.Verify(bounded(t)), redlock.ErrReleased)
	require.ErrorIs(t, lease.Extend(bounded(t), time.Minute), redlock.ErrReleased)
	require.NoError(t, next.Verify(bounded(t)))
}

func TestUnlockWorksWithACancelledContext(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	require.NoError(t, lock(t, b.client(), name).Unlock(cancelled()))
	lockNow(t, b.client(), name)
}

func TestUnlockReturnsWhenCutOffAndReleasesOnceHealed(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, links := b.linked()
	lease := lock(t, client, name)
	b.awaitCopies(name, 3)
	links.Cut()
	require.ErrorIs(t, receive(t, background(func() error { return lease.Unlock(context.Background()) })), redlock.ErrNoQuorum)
	require.ErrorIs(t, lease.Err(), redlock.ErrReleased)

	links.Reset()
	require.Equal(t, 3, b.copies(name))
	links.Heal()
	b.awaitClean()
}

func TestLateUnlockLeavesTheNextHolderAlone(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	stale := lock(t, b.client(), name, redlock.WithFixedLease(time.Second))
	next := await(t, b.client(), name)
	requireSuccession(t, stale, next)
	require.ErrorIs(t, stale.Unlock(t.Context()), redlock.ErrLost)
	require.ErrorIs(t, stale.Unlock(t.Context()), redlock.ErrReleased)
	require.NoError(t, next.lease.Verify(bounded(t)))
}

func TestLeaseContextHasTheCallersValuesButNotItsDeadline(t *testing.T) {
	t.Parallel()
	type key struct{}
	lease, err := start(t, 1).client().Lock(context.WithValue(bounded(t), key{}, "trace"), name)
	require.NoError(t, err)
	require.Equal(t, "trace", lease.Context().Value(key{}))
	_, hasDeadline := lease.Context().Deadline()
	require.False(t, hasDeadline)
}

func TestLookingAtALeaseDoesNoIO(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	lease := lock(t, b.client(), name)
	trips := roundTripsOf(t, b.Nodes[0], func() {
		for range 100 {
			require.NoError(t, lease.Err())
			require.NoError(t, lease.Context().Err())
			require.True(t, lease.Until().After(time.Now()))
		}
	})
	require.LessOrEqual(t, trips, 1)
}

func TestVerifyFindsALossBeforeTheNextRenewal(t *testing.T) {
	t.Parallel()
	b := start(t, 5, timing(lasting))
	lease := lock(t, b.client(), name)
	b.awaitCopies(name, 5)
	strike(t, b.Nodes[:2], flush)
	require.NoError(t, lease.Verify(bounded(t)))
	b.awaitCopies(name, 5) // Or the holder could restore these two after the next flush.

	strike(t, b.Nodes[:3], flush)
	require.NoError(t, lease.Err())
	require.ErrorIs(t, lease.Verify(bounded(t)), redlock.ErrLost)
	require.ErrorIs(t, lease.Err(), redlock.ErrLost)
	require.ErrorIs(t, ending(t, lease), redlock.ErrLost)
}

func TestVerifyWithoutAMajorityLeavesTheLeaseValid(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, links := b.linked()
	lease := lock(t, client, name)
	b.awaitCopies(name, 3)
	links[:2].Refuse()
	require.ErrorIs(t, lease.Verify(bounded(t)), redlock.ErrNoQuorum)
	require.ErrorIs(t, lease.Extend(bounded(t), time.Minute), redlock.ErrNoQuorum)
	require.NoError(t, lease.Err())

	links.Heal()
	eventually(t, "Verify succeeds", func() bool { return lease.Verify(bounded(t)) == nil })
}

func TestExtendProlongsButNeverShortens(t *testing.T) {
	t.Parallel()
	b := start(t, 1, timing(lasting))
	lease := lock(t, b.client(), name, redlock.WithFixedLease(brief))
	asked := time.Now()
	require.NoError(t, lease.Extend(bounded(t), time.Minute))
	until := lease.Until()
	require.False(t, until.Before(asked.Add(time.Minute)), "it lasts only %v", until.Sub(asked))

	require.NoError(t, lease.Extend(bounded(t), time.Second))
	require.WithinDuration(t, until, lease.Until(), time.Millisecond)
	outlive(t, lease, brief+moment)
	require.Greater(t, ttlOf(t, b.Nodes[0]), time.Until(until))
}

func TestExtendPastTheGuardIsConfirmedInTheBackground(t *testing.T) {
	t.Parallel()
	lease := lock(t, start(t, 3, timing(brief)).client(), name, redlock.WithFixedLease(brief))
	asked := time.Now()
	require.NoError(t, lease.Extend(bounded(t), 2*brief))
	require.LessOrEqual(t, time.Until(lease.Until()), brief)
	require.ErrorIs(t, ending(t, lease), redlock.ErrLost)
	require.GreaterOrEqual(t, time.Since(asked), 2*brief)
}

func TestExtendCannotReviveALease(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	lease := lock(t, b.client(), name, redlock.WithFixedLease(time.Second))
	b.each("PEXPIRE", name, "60000")
	require.ErrorIs(t, ending(t, lease), redlock.ErrLost)
	require.ErrorIs(t, lease.Extend(bounded(t), time.Minute), redlock.ErrLost)
	require.ErrorIs(t, lease.Verify(bounded(t)), redlock.ErrLost)
	require.ErrorIs(t, lease.Err(), redlock.ErrLost)
}
