package integration_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestAThousandWatchersSeeEachTermAndCostNothingWhileIdle(t *testing.T) {
	const watchers = 1000
	b := start(t, 3)
	follower, leader := b.client(), b.client()
	seen := make(chan redlock.LockInfo, watchers)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	for range watchers {
		watching.Go(func() {
			for info, err := range follower.Watch(t.Context(), name) {
				if err == nil {
					seen <- info
				}
			}
		})
	}
	requireAll := func(check func(redlock.LockInfo)) {
		for range watchers {
			check(receive(t, seen))
		}
	}
	requireAll(func(info redlock.LockInfo) { require.Empty(t, info.Holders) })

	lease := lock(t, leader, name, redlock.WithLabel("web-1"))
	requireAll(func(info redlock.LockInfo) {
		require.Equal(t, lease.Token(), info.Holders[0].Token)
		require.Equal(t, "web-1", info.Holders[0].Label)
	})
	outlive(t, lease, moment)
	require.LessOrEqual(t, roundTripsOf(t, b.Nodes[0], func() { outlive(t, lease, slowTimer) }), 4)

	unlock(t, lease)
	requireAll(func(info redlock.LockInfo) { require.False(t, info.Held()) })
}
