package redlocktest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

func TestNewIsReadyAndSeparate(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second) // less than the restart guard
	defer cancel()
	for range 2 {
		client := redlocktest.New(t)
		lease, err := client.TryLock(ctx, "a")
		require.NoError(t, err)
		require.Positive(t, lease.Token())
		_, err = client.TryLock(ctx, "a")
		require.ErrorIs(t, err, redlock.ErrLocked)
	}
}

func TestOperatorsCallsWork(t *testing.T) {
	nodes := redlocktest.Start(t)
	holder, rival := nodes.Client(), nodes.Client()
	lease, err := holder.Lock(t.Context(), "a", redlock.WithLabel("mine"))
	require.NoError(t, err)

	status, err := rival.Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, redlocktest.Size, status.Voting, "%+v", status)
	locks, err := rival.List(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, locks, 1)
	require.Equal(t, "mine", locks[0].Holders[0].Label)
	require.NoError(t, rival.Revoke(t.Context(), "a"))
	require.ErrorIs(t, lease.Verify(t.Context()), redlock.ErrLost)
}

func TestAWaiterQueuesAndGetsTheLock(t *testing.T) {
	nodes := redlocktest.Start(t)
	holder, rival := nodes.Client(), nodes.Client()
	first, err := holder.Lock(t.Context(), "a")
	require.NoError(t, err)
	go func() {
		defer first.Unlock(t.Context()) //nolint:errcheck // the rival's grant shows that it worked
		for t.Context().Err() == nil {
			if found, err := holder.Inspect(t.Context(), "a"); err == nil && len(found.Nodes[0].Waiters) == 1 {
				return
			}
		}
	}()
	second, err := rival.Lock(t.Context(), "a", redlock.WithFair(), redlock.WithWait(10*time.Second))
	require.NoError(t, err)
	require.Greater(t, second.Token(), first.Token())
}

func TestLocksExpire(t *testing.T) {
	nodes := redlocktest.Start(t)
	first, err := nodes.Client().Lock(t.Context(), "a", redlock.WithFixedLease(500*time.Millisecond))
	require.NoError(t, err)
	_, err = nodes.Client().Lock(t.Context(), "a", redlock.WithWait(10*time.Second))
	require.NoError(t, err)
	require.ErrorIs(t, first.Err(), redlock.ErrLost)
}

func TestLoseEndsTheLeaseAndFreesTheName(t *testing.T) {
	for kind, options := range map[string][]redlock.Option{
		"exclusive": nil, "shared": {redlock.WithShared()}, "permit": {redlock.WithPermits(2)},
	} {
		t.Run(kind, func(t *testing.T) {
			nodes := redlocktest.Start(t)
			nodes.Config.Prefix = "app:"
			lease, err := nodes.Client().Lock(t.Context(), "a", options...)
			require.NoError(t, err)

			nodes.Lose(lease)
			require.ErrorIs(t, context.Cause(lease.Context()), redlock.ErrLost)
			rival := nodes.Client()
			for range map[bool]int{false: 1, true: 2}[kind == "permit"] {
				_, err = rival.TryLock(t.Context(), "a", options...)
				require.NoError(t, err)
			}
		})
	}
}

func TestLoseWithANodeStopped(t *testing.T) {
	nodes := redlocktest.Start(t)
	client := nodes.Client()
	nodes.StopNode(0)
	lease, err := client.Lock(t.Context(), "a")
	require.NoError(t, err)
	nodes.Lose(lease)
	require.ErrorIs(t, lease.Err(), redlock.ErrLost)
}

func TestLoseRefusesALeaseOfOtherNodes(t *testing.T) {
	lease, err := redlocktest.New(t).Lock(t.Context(), "a")
	require.NoError(t, err)
	require.Panics(t, func() { redlocktest.Start(t).Lose(lease) })
}

func TestStopAndStartNodes(t *testing.T) {
	nodes := redlocktest.Start(t)
	client := nodes.Client()
	nodes.StopNode(0)
	_, err := client.TryLock(t.Context(), "a")
	require.NoError(t, err)
	nodes.StopNode(1)
	_, err = client.TryLock(t.Context(), "b")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	nodes.StartNode(0)
	_, err = client.TryLock(t.Context(), "c")
	require.NoError(t, err)
}

func TestNodesHaveLoopbackAddressesOutsideABubble(t *testing.T) {
	nodes := redlocktest.Start(t)
	_, err := nodes.Client().Lock(t.Context(), "a")
	require.NoError(t, err)
	require.Regexp(t, `^127\.0\.0\.1:\d+$`, nodes.Config.Nodes[0])
	own, err := redlock.New(redlock.Config{Nodes: nodes.Config.Nodes})
	require.NoError(t, err)
	defer own.Close()
	_, err = own.TryLock(t.Context(), "a")
	require.ErrorIs(t, err, redlock.ErrLocked)
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		nodes := redlocktest.NewCluster()
		nodes.Client()
		b.StopTimer()
		nodes.Close()
		b.StartTimer()
	}
}

func ExampleCluster_Lose() {
	nodes := redlocktest.NewCluster() // in a test: redlocktest.Start(t)
	defer nodes.Close()

	_ = nodes.Client().Do(context.Background(), "stock:42", func(ctx context.Context, lease *redlock.Lease) error {
		fmt.Println("before:", ctx.Err())
		nodes.Lose(lease)
		fmt.Println("after:", ctx.Err())
		return nil
	})
	// Output:
	// before: <nil>
	// after: context canceled
}
