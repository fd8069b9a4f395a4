package integration_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

// setNX takes a lock as redsync does, and returns how many nodes granted it.
func setNX(t *testing.T, nodes []*cluster.Node, ttl time.Duration) (granted int) {
	t.Helper()
	for _, node := range nodes {
		if !chaostest.Do(t, node, "SET", name, "redsync-value", "NX", "PX", fmt.Sprint(ttl.Milliseconds())).Nil {
			granted++
		}
	}
	return granted
}

func TestRedsyncHolderKeepsUsOutUntilItUnlocks(t *testing.T) {
	t.Parallel()
	b := start(t, 5)
	require.Equal(t, 3, setNX(t, b.Nodes[:3], time.Minute))
	client := b.client()
	for _, kind := range []redlock.Option{redlock.WithWait(0), redlock.WithShared(), redlock.WithPermits(2)} {
		require.ErrorContains(t, refusal(t, redlock.ErrLocked, client, name, kind), "another library")
	}
	w := await(t, client, name)
	w.requirePending()
	for _, node := range b.Nodes[:3] {
		require.Equal(t, "redsync-value", chaostest.Do(t, node, "GET", name).Text)
		require.InDelta(t, time.Minute, ttlOf(t, node), float64(patience))
	}
	send(t, b.Nodes[:3], "DEL", name)
	w.granted()
}

func TestCrashedRedsyncHoldersLockPassesOnAtExpiry(t *testing.T) {
	t.Parallel()
	b, began := start(t, 3), time.Now()
	require.Equal(t, 3, setNX(t, b.Nodes, time.Second))
	lock(t, b.client(), name)
	require.GreaterOrEqual(t, time.Since(began), time.Second-time.Millisecond)
}

func TestEveryKindOfLockKeepsRedsyncOut(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	for _, kind := range []redlock.Option{redlock.WithWait(0), redlock.WithShared(), redlock.WithPermits(2)} {
		lease := lock(t, client, name, kind)
		b.awaitCopies(name, 3)
		require.Zero(t, setNX(t, b.Nodes, time.Minute))
		unlock(t, lease)
		b.awaitCopies(name, 0)
	}
	require.Equal(t, 3, setNX(t, b.Nodes, time.Minute))
}

func TestRedsyncKeysOnAMinorityAreLeftAlone(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	require.Equal(t, 1, setNX(t, b.Nodes[:1], time.Minute))
	lease := lockNow(t, b.client(), name)
	outlive(t, lease, brief)
	unlock(t, lease)
	require.Equal(t, "redsync-value", chaostest.Do(t, b.Nodes[0], "GET", name).Text)
	require.Greater(t, ttlOf(t, b.Nodes[0]), brief)
}

func TestRedissonHashIsSomebodysLock(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	b.each("HSET", name, "8743c9c0-0795-4907-87fd-6c719a6b4586:1", "1")
	b.each("PEXPIRE", name, "60000")
	requireLocked(t, b.client(), name)
	requireLocked(t, b.client(), name, redlock.WithShared())
	require.EqualValues(t, 1, chaostest.Do(t, b.Nodes[0], "HLEN", name).Int)
}

func TestDataAtTheNameIsAnErrorAndIsNeverChanged(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	for _, write := range [][]string{{"SET", "string", "x"}, {"HSET", "hash", "f", "x"}, {"RPUSH", "list", "x"}} {
		key := write[1]
		b.each(write...)
		before := chaostest.Do(t, b.Nodes[0], "DUMP", key).Text
		err := incurable(t, client, key)
		require.ErrorIs(t, err, redlock.ErrInvalid)
		requireMentions(t, err, key, "data")
		require.ErrorIs(t, client.Revoke(bounded(t), key), redlock.ErrInvalid)
		require.Equal(t, before, chaostest.Do(t, b.Nodes[0], "DUMP", key).Text)
		require.EqualValues(t, -1, chaostest.Do(t, b.Nodes[0], "PTTL", key).Int)
	}
}
