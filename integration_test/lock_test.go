package integration_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/link"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestLockExcludesOthersUntilUnlock(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 2, 3, 5} {
		t.Run(fmt.Sprint(n, " nodes"), func(t *testing.T) {
			t.Parallel()
			b := start(t, n)
			client, rival := b.client(), b.client()
			lease := lockNow(t, client, name)
			require.NoError(t, lease.Err())
			b.awaitCopies(name, n)
			requireLocked(t, rival, name)
			requireLocked(t, client, name)
			cycle(t, rival, "another name")

			next := await(t, rival, name)
			next.requirePending()
			unlock(t, lease)
			requireSuccession(t, lease, next)
		})
	}
}

func TestDefaultLeaseIsThirtySecondsLessDrift(t *testing.T) {
	t.Parallel()
	const window = 30*time.Second - 302*time.Millisecond
	b := start(t, 3)
	before := time.Now()
	lease := lock(t, b.client(), name)
	require.WithinRange(t, lease.Until(), before.Add(window), time.Now().Add(window))

	b.awaitCopies(name, 3)
	ttl := ttlOf(t, b.Nodes[0])
	require.LessOrEqual(t, ttl, 30*time.Second)
	require.Greater(t, ttl, time.Until(lease.Until()))
}

func TestValidityCountsFromTheRequestNotTheReply(t *testing.T) {
	t.Parallel()
	client, links := start(t, 3).linked()
	links.Delay(0, moment)
	lease := lock(t, client, name)
	require.Less(t, time.Until(lease.Until()), 30*time.Second-302*time.Millisecond-moment)
}

func TestGrantThatArrivesAfterItsTTLIsRefused(t *testing.T) {
	t.Parallel()
	client, links := start(t, 3).linked()
	links.Delay(0, moment)
	requireMentions(t, refusal(t, redlock.ErrNoQuorum, client, name, redlock.WithTTL(moment/2)), "longer TTL")
}

func TestOperatorsCanReadTheHolderFromTheKey(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	lock(t, b.client(prefixed("shop:")), name)
	entry := chaostest.Do(t, b.Nodes[0], "HGETALL", "shop:"+name).Strings()
	require.Len(t, entry, 2)
	host, err := os.Hostname()
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(entry[0], fmt.Sprintf("%.32s:%d:", host, os.Getpid())), entry[0])
	require.Contains(t, entry[1], "holds=1")
	requireMentions(t, refusal(t, redlock.ErrLocked, b.client(), "shop:"+name), name, entry[0])
}

func TestPrefixesKeepNamesApart(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	lockNow(t, b.client(prefixed("a:")), name)
	lockNow(t, b.client(prefixed("b:")), name)
	requireLocked(t, b.client(prefixed("a:")), name)
	require.Zero(t, b.copies(name))
}

func TestNamesAreTakenExactlyAsGiven(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client, rival := b.client(), b.client()
	names := []string{"job", "Job", " job", "job\r\n", "jöb 🔒", "a\x00b", "\xff\xfe", "*", `"]] return 1 --`, "%s", "{tag}"}
	for _, name := range names {
		require.Equal(t, []string{name}, lockNow(t, client, name).Names())
		require.Equal(t, 1, b.copies(name))
		requireLocked(t, rival, name)
	}
}

func TestContextBoundsTheWaitButNotTheHold(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	ctx, cancel := context.WithCancel(bounded(t))
	lease, err := b.client().Lock(ctx, name)
	cancel()
	require.NoError(t, err)
	outlive(t, lease, brief+moment)
	requireLocked(t, b.client(), name)
}

func TestWaitEndedByContextMatchesItsErrorAndTheReason(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	holder, rival := b.client(), b.client()
	lock(t, holder, name)
	for _, client := range []*redlock.Client{rival, holder} {
		_, err := client.Lock(within(t, time.Second), name)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, redlock.ErrLocked)
	}

	strike(t, b.Nodes[:2], (*cluster.Node).Kill)
	_, err := rival.Lock(within(t, time.Second), "free")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.NotErrorIs(t, err, redlock.ErrLocked)
}

func TestEndedContextTakesNoLock(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	_, err := b.client().Lock(cancelled(), name)
	require.ErrorIs(t, err, context.Canceled)
	require.Zero(t, b.copies(name))
}

func TestFreeLockTakesOneRoundTripAndSoDoesUnlock(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	cycle(t, client, name)
	trips := roundTripsOf(t, b.Nodes[0], func() {
		for range 100 {
			cycle(t, client, name)
		}
	})
	require.InDelta(t, 200, trips, 2)
}

func TestConcurrentCallsShareRoundTrips(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	trips := roundTripsOf(t, b.Nodes[0], func() { lockEach(t, client, numbered("job:", 2000)) })
	require.Less(t, trips, 1000)
}

func TestKeyCountIsConstantAfterTenThousandNames(t *testing.T) {
	b := start(t, 3)
	client, ctx := b.client(), bounded(t)
	forEach(t, numbered("order:", 10_000), func(_ int, name string) error { return client.Do(ctx, name, nothing) })
	b.awaitClean()
	for _, node := range b.Nodes {
		require.LessOrEqual(t, chaostest.Do(t, node, "HLEN", "__redlock__:fence").Int, int64(4096))
	}
}

func TestCloseEndsAndReleasesEveryLeaseAndWait(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	lock(t, b.client(), "theirs")
	client, links := b.linked()
	names := numbered("job:", 300)
	leases := lockEach(t, client, names)
	remote, local := await(t, client, "theirs"), await(t, client, names[0])
	b.awaitWaiters("theirs", 1)

	require.NoError(t, client.Close())
	for _, lease := range leases {
		require.ErrorIs(t, lease.Err(), redlock.ErrClosed)
		require.ErrorIs(t, ending(t, lease), redlock.ErrClosed)
	}
	require.ErrorIs(t, leases[0].Unlock(t.Context()), redlock.ErrClosed)
	require.ErrorIs(t, remote.result(), redlock.ErrClosed)
	require.ErrorIs(t, local.result(), redlock.ErrClosed)
	lockEach(t, b.client(), names, redlock.WithWait(0))
	eventually(t, "the connections close", func() bool { return openConnections(links) == 0 })
}

func TestCloseFlushesReleasesUnderWay(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, links := b.linked()
	links[2].Delay(50*time.Millisecond, 0)
	lease := lock(t, client, name)
	b.awaitCopies(name, 3)
	unlock(t, lease)
	require.NoError(t, client.Close())
	b.awaitCopies(name, 0)
}

func TestCloseReturnsWhileEveryNodeIsFrozen(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	lease := lock(t, client, name)
	strike(t, b.Nodes, (*cluster.Node).Freeze)
	require.NoError(t, receive(t, background(client.Close)))
	require.ErrorIs(t, lease.Err(), redlock.ErrClosed)
}

func TestEveryCallOnAClosedClientSaysSo(t *testing.T) {
	t.Parallel()
	client, ctx := start(t, 1).client(), bounded(t)
	require.NoError(t, client.Close())
	require.NoError(t, client.Close())
	for call, err := range map[string]error{
		"Lock":    errorOf(client.Lock(ctx, name)),
		"TryLock": errorOf(client.TryLock(ctx, name)),
		"LockAll": errorOf(client.LockAll(ctx, []string{"a", "b"})),
		"Do":      client.Do(ctx, name, nothing),
		"Lead":    client.Lead(ctx, name, nothing),
		"Init":    client.Init(ctx),
		"Status":  errorOf(client.Status(ctx)),
		"Inspect": errorOf(client.Inspect(ctx, name)),
		"List":    errorOf(client.List(ctx, "")),
		"Revoke":  client.Revoke(ctx, name),
	} {
		assert.ErrorIs(t, err, redlock.ErrClosed, call)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func openConnections(links link.Group) (n int) {
	for _, l := range links {
		n += l.Stats().Open
	}
	return n
}
