package integration_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

var errWork = errors.New("the work failed")

func TestDoHoldsTheLockExactlyWhileItsFunctionRuns(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, rival := b.client(), b.client()
	for _, result := range []error{nil, errWork} {
		err := client.Do(bounded(t), name, func(ctx context.Context, lease *redlock.Lease) error {
			require.NoError(t, ctx.Err())
			require.NoError(t, lease.Err())
			requireLocked(t, rival, name)
			return result
		})
		require.Equal(t, result, err)
		unlock(t, lockNow(t, rival, name))
	}
}

func TestDoUnlocksWhenItsFunctionPanics(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	require.PanicsWithValue(t, "bug", func() {
		_ = b.client().Do(bounded(t), name, func(context.Context, *redlock.Lease) error { panic("bug") })
	})
	lockNow(t, b.client(), name)
}

func TestDoKeepsTheLockAfterCancellationUntilItsFunctionReturns(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	rival := b.client()
	caller, cancel := context.WithCancel(bounded(t))
	defer cancel()
	err := b.client().Do(caller, name, func(ctx context.Context, lease *redlock.Lease) error {
		cancel()
		receive(t, ctx.Done())
		outlive(t, lease, brief+moment)
		requireLocked(t, rival, name)
		return ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, redlock.ErrLost)
	lockNow(t, rival, name)
}

func TestDoReportsALostLeaseWhateverItsFunctionReturns(t *testing.T) {
	t.Parallel()
	for _, result := range []error{nil, errWork} {
		t.Run(fmt.Sprint(result), func(t *testing.T) {
			t.Parallel()
			client, links := start(t, 3, timing(brief)).linked()
			err := client.Do(bounded(t), name, func(ctx context.Context, _ *redlock.Lease) error {
				links.Refuse()
				receive(t, ctx.Done())
				require.ErrorIs(t, context.Cause(ctx), redlock.ErrLost)
				return result
			})
			require.ErrorIs(t, err, redlock.ErrLost)
			require.Equal(t, result != nil, errors.Is(err, errWork))
		})
	}
}

func TestDoDoesNotRunItsFunctionWithoutTheLock(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	lock(t, b.client(), name)
	err := b.client().Do(bounded(t), name, func(context.Context, *redlock.Lease) error { return errWork }, redlock.WithWait(0))
	require.ErrorIs(t, err, redlock.ErrLocked)
	require.NotErrorIs(t, err, errWork)
}
