package main

import (
	"context"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestRedsyncAndQuorumlockExcludeEachOther(t *testing.T) {
	addrs := chaostest.Start(t, 5).Addrs()
	ours, err := newQuorumlock(addrs, 0)
	require.NoError(t, err)
	defer ours.Close()
	require.NoError(t, ours.Init(t.Context()))

	for _, d := range drivers {
		t.Run(d.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			theirs, err := openRedsync(addrs, d, eager, needs{goroutines: 1, keepFor: time.Minute})
			require.NoError(t, err)
			defer theirs.Close()
			name := d.name
			mutex := theirs.sync.NewMutex(name, theirs.options...)

			require.NoError(t, mutex.LockContext(ctx))
			_, err = ours.TryLock(ctx, name)
			require.ErrorIs(t, err, redlock.ErrLocked)
			_, err = ours.Lock(ctx, name, redlock.WithShared(), redlock.WithWait(time.Second))
			require.ErrorIs(t, err, redlock.ErrLocked)
			extended, err := mutex.ExtendContext(ctx)
			require.NoError(t, err)
			require.True(t, extended, "our attempts must leave their key alone")

			// Their key would outlast ctx, and its release sends no message.
			unlocked := make(chan error, 1)
			time.AfterFunc(50*time.Millisecond, func() { unlocked <- redsyncLock{mutex}.Unlock(ctx) })
			lease, err := ours.Lock(ctx, name)
			require.NoError(t, err)
			require.NoError(t, <-unlocked)

			var taken *redsync.ErrTaken
			require.ErrorAs(t, mutex.TryLockContext(ctx), &taken)
			require.Error(t, redsyncLock{mutex}.Unlock(ctx))
			require.NoError(t, lease.Verify(ctx), "their attempts must leave our key alone")

			require.NoError(t, lease.Unlock(ctx))
			require.NoError(t, mutex.LockContext(ctx))
		})
	}
}
