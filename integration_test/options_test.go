package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestWithTTLSetsTheTTLAndIsStillRenewed(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	lease := lock(t, b.client(), name, redlock.WithTTL(brief))
	outlive(t, lease, brief+moment)
	require.LessOrEqual(t, ttlOf(t, b.Nodes[0]), brief)
	requireLocked(t, b.client(), name)
}

func TestValidityNeverExceedsTheRestartGuard(t *testing.T) {
	t.Parallel()
	b := start(t, 1, timing(brief))
	lease := lock(t, b.client(), name, redlock.WithTTL(lasting))
	require.Less(t, time.Until(lease.Until()), brief)
	outlive(t, lease, brief+moment)
	require.Less(t, time.Until(lease.Until()), brief)
	require.Greater(t, ttlOf(t, b.Nodes[0]), lasting-time.Minute)
}

func TestFixedLeaseEndsOnTimeWhetherShorterOrLongerThanTheGuard(t *testing.T) {
	t.Parallel()
	for _, length := range []time.Duration{brief / 2, 2 * brief} {
		t.Run(length.String(), func(t *testing.T) {
			t.Parallel()
			b := start(t, 3, timing(brief))
			before := time.Now()
			lease := lock(t, b.client(), name, redlock.WithFixedLease(length))
			after := time.Now()
			requireSuccession(t, lease, await(t, b.client(), name))
			require.ErrorIs(t, lease.Err(), redlock.ErrLost)
			require.WithinRange(t, lease.Until(), before.Add(length*98/100), after.Add(length))
		})
	}
}

func TestWithWaitGivesUpWithErrLocked(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	holder := b.client()
	lease := lock(t, holder, name)
	for _, client := range []*redlock.Client{b.client(), holder} {
		for _, limit := range []time.Duration{0, time.Nanosecond, moment} {
			began := time.Now()
			err := incurable(t, client, name, redlock.WithWait(limit))
			require.ErrorIs(t, err, redlock.ErrLocked)
			require.NotErrorIs(t, err, context.DeadlineExceeded)
			require.GreaterOrEqual(t, time.Since(began), limit)
		}
	}
	next := await(t, b.client(), name, redlock.WithWait(patience))
	next.requirePending()
	unlock(t, lease)
	next.granted()
}

func TestShortestWaitStillTakesAFreeLock(t *testing.T) {
	t.Parallel()
	require.NoError(t, lock(t, start(t, 3).client(), name, redlock.WithWait(time.Nanosecond)).Err())
}

func TestMaxHoldEndsTheLeaseButKeepsTheKeyUntilUnlock(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, rival, began := b.client(), b.client(), time.Now()
	lease := lock(t, client, name, redlock.WithMaxHold(moment))
	cause := ending(t, lease)
	require.GreaterOrEqual(t, time.Since(began), moment)
	require.ErrorIs(t, cause, redlock.ErrMaxHold)
	require.ErrorIs(t, cause, redlock.ErrLost)
	require.ErrorIs(t, lease.Extend(bounded(t), time.Minute), redlock.ErrMaxHold)
	requireLocked(t, rival, name)
	requireLocked(t, client, name)

	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrMaxHold)
	lockNow(t, rival, name)
}

func TestLifetimeEndsTheLeaseButKeepsTheKeyUntilUnlock(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	rival := b.client()
	lifetime, end := context.WithCancel(t.Context())
	lease := lock(t, b.client(), name, redlock.WithLifetime(lifetime))
	require.NoError(t, lease.Err())
	end()
	require.ErrorIs(t, lease.Err(), redlock.ErrLost)
	require.ErrorIs(t, ending(t, lease), context.Canceled)
	requireLocked(t, rival, name)

	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
	lockNow(t, rival, name)
}

func TestMaxHoldAndLifetimeFreeTheLockOfAStuckHolder(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	client := b.client()
	capped := lock(t, client, "capped", redlock.WithMaxHold(time.Second))
	bound := lock(t, client, "bound", redlock.WithLifetime(within(t, time.Second)))
	requireSuccession(t, capped, await(t, b.client(), "capped"))
	requireSuccession(t, bound, await(t, client, "bound"))
}

func TestMinHoldKeepsTheNameAfterUnlockAndClose(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, began := b.client(), time.Now()
	lease := lock(t, client, name, redlock.WithMinHold(brief))
	local := await(t, client, name)
	unlock(t, lease)
	require.ErrorIs(t, lease.Err(), redlock.ErrReleased)
	local.requirePending()
	require.NoError(t, client.Close())

	lock(t, b.client(), name)
	require.GreaterOrEqual(t, time.Since(began), brief)
}

func TestMinHoldThatHasPassedDelaysNobody(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	lease := lock(t, b.client(), name, redlock.WithMinHold(moment))
	outlive(t, lease, moment+tick)
	unlock(t, lease)
	lockNow(t, b.client(), name)
}

func TestOptionsThatMakeNoSenseAreRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client, ctx := b.client(), bounded(t)
	for reason, err := range map[string]error{
		"WithFixedLease":      client.Do(ctx, name, nothing, redlock.WithTTL(brief), redlock.WithFixedLease(brief)),
		"WithShared does not": client.Do(ctx, name, nothing, redlock.WithShared(), redlock.WithPermits(2)),
		"WithMaxHold":         client.Do(ctx, name, nothing, redlock.WithMinHold(brief), redlock.WithMaxHold(moment)),
		"negative":            client.Do(ctx, name, nothing, redlock.WithMaxHold(-1)),
		"one name":            errorOf(client.LockAll(ctx, []string{"a", "b"}, redlock.WithPermits(2))),
		"one leader":          client.Lead(ctx, name, nothing, redlock.WithShared()),
		"WithPermits":         client.Lead(ctx, name, nothing, redlock.WithPermits(2)),
		"WithWait":            client.Lead(ctx, name, nothing, redlock.WithWait(brief)),
	} {
		assert.ErrorIs(t, err, redlock.ErrInvalid, reason)
		assert.ErrorContains(t, err, reason)
	}
	b.awaitClean()
}
