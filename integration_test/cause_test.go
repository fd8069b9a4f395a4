package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestLeaseThatEndsWithAnotherIsLostNotReleased(t *testing.T) {
	t.Parallel()
	client := start(t, 3).client()
	outer := lock(t, client, "outer")
	err := client.Do(bounded(t), name, func(ctx context.Context, _ *redlock.Lease) error {
		unlock(t, outer)
		receive(t, ctx.Done())
		require.ErrorIs(t, errorOf(client.TryLock(context.WithoutCancel(ctx), name)), redlock.ErrLost, "re-entry")
		return nil
	}, redlock.WithLifetime(outer.Context()))
	require.ErrorIs(t, err, redlock.ErrLost)
}

func TestDoReportsOnlyALossWhenItsFunctionUnlocks(t *testing.T) {
	t.Parallel()
	client := start(t, 3).client()
	require.NoError(t, client.Do(bounded(t), name, func(ctx context.Context, lease *redlock.Lease) error { return lease.Unlock(ctx) }))
	err := client.Do(bounded(t), name, func(ctx context.Context, lease *redlock.Lease) error {
		receive(t, ctx.Done())
		_ = lease.Unlock(ctx)
		return nil
	}, redlock.WithMaxHold(time.Millisecond))
	require.ErrorIs(t, err, redlock.ErrLost)
}

func TestEachReentryEndsItsOwnContextAndALossEndsTheRest(t *testing.T) {
	t.Parallel()
	client := start(t, 1).client()
	lifetime, end := context.WithCancel(t.Context())
	outer := lock(t, client, name, redlock.WithLifetime(lifetime))
	var entries []*redlock.Lease
	for range 9 {
		entry, err := client.Lock(outer.Context(), name)
		require.NoError(t, err)
		require.NoError(t, entry.Context().Err())
		entries = append(entries, entry)
	}
	for _, entry := range entries[:5] {
		unlock(t, entry)
		require.ErrorIs(t, ending(t, entry), redlock.ErrReleased)
	}
	end()
	for _, entry := range append(entries[5:], outer) {
		require.ErrorIs(t, ending(t, entry), redlock.ErrLost)
	}
}
