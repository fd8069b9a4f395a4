package integration_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

func inspect(t *testing.T, client *redlock.Client) redlock.Inspection {
	t.Helper()
	found, err := client.Inspect(bounded(t), name)
	require.NoError(t, err)
	return found
}

func list(t *testing.T, client *redlock.Client, prefix string) (names []string) {
	t.Helper()
	locks, err := client.List(bounded(t), prefix)
	require.NoError(t, err)
	for _, found := range locks {
		names = append(names, found.Name)
	}
	return names
}

func TestInspectShowsTheHolderAndWaitersNodeByNode(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	operator, began := b.client(), time.Now()
	require.False(t, inspect(t, operator).Held())
	lease := lock(t, b.client(), name, redlock.WithLabel("nightly export"))
	queueUp(t, b, b.client())
	outlive(t, lease, moment)

	found := inspect(t, operator)
	require.True(t, found.Held())
	require.Equal(t, name, found.Name)
	require.Len(t, found.Holders, 1)
	holder := found.Holders[0]
	require.Contains(t, holder.Owner, fmt.Sprintf(":%d:", os.Getpid()))
	require.WithinRange(t, began.Add(holder.Age), began.Add(moment-tick), time.Now().Add(tick))
	require.InDelta(t, 30*time.Second, holder.TTL, float64(patience))
	require.Equal(t, redlock.Holder{
		Label: "nightly export", Mode: redlock.Exclusive, Holds: 1, Nodes: b.Addrs(), Majority: true, Token: lease.Token(),
		Owner: holder.Owner, Age: holder.Age, TTL: holder.TTL,
	}, holder)
	require.Len(t, found.Nodes, 3)
	for i, view := range found.Nodes {
		require.Equal(t, b.Addrs()[i], view.Addr)
		require.Equal(t, holder.Owner, view.Holders[0].Owner)
		require.True(t, view.Waiters[0].Fair)
		require.Equal(t, redlock.Exclusive, view.Waiters[0].Mode)
		require.Greater(t, view.Waiters[0].Waited, moment-tick)
	}
}

func TestInspectCountsReentriesAsOfTheLastRenewal(t *testing.T) {
	t.Parallel()
	client := start(t, 1).client()
	outer := lock(t, client, name)
	reenter(t, client, outer, name)
	require.NoError(t, outer.Verify(bounded(t)))
	require.Equal(t, 2, inspect(t, client).Holders[0].Holds)
}

func TestInspectTellsLeftoversAndOtherKeysFromAHolder(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	lock(t, b.client(), name)
	b.awaitCopies(name, 3)
	chaostest.Do(t, b.Nodes[1], "SET", name, "redsync-value", "PX", "60000")
	chaostest.Do(t, b.Nodes[2], "SET", name, "data")

	var found redlock.Inspection
	operator := b.client()
	eventually(t, "every node answers", func() bool {
		found = inspect(t, operator)
		return !slices.ContainsFunc(found.Nodes, func(view redlock.NodeView) bool { return view.Err != nil })
	})
	require.False(t, found.Held())
	require.Equal(t, b.Addrs()[:1], found.Holders[0].Nodes)
	require.Equal(t, []string{"", "foreign", "data"}, []string{found.Nodes[0].Other, found.Nodes[1].Other, found.Nodes[2].Other})
}

func TestInspectAndListSayWhatTheySawWithoutAMajority(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	lock(t, client, name)
	b.awaitCopies(name, 3)
	require.NoError(t, b.Nodes[0].Freeze())
	found := inspect(t, client)
	require.True(t, found.Held())
	require.Error(t, found.Nodes[0].Err)

	strike(t, b.Nodes[:2], (*cluster.Node).Kill)
	found, err := client.Inspect(bounded(t), name)
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.Len(t, found.Holders, 1)
	locks, err := client.List(bounded(t), "")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.Len(t, locks, 1)
}

func TestLabelsComeBackAsTheyWereGiven(t *testing.T) {
	t.Parallel()
	client := start(t, 1).client()
	for _, label := range []string{"", " two\r\nlines ", `"quoted" \ <b>&`, "x until=1 permit=0/2 label=y", "%1 %s", "ü🔒\x00\u2028"} {
		for _, kind := range []redlock.Option{redlock.WithWait(0), redlock.WithShared()} {
			lease := lock(t, client, name, kind, redlock.WithLabel(label))
			require.NoError(t, lease.Verify(bounded(t)))
			require.Equal(t, label, inspect(t, client).Holders[0].Label)
			unlock(t, lease)
		}
	}
}

func TestListFindsLocksOfEveryKindAndNothingElse(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client(prefixed("app[1]:"))
	lock(t, client, "job*")
	lock(t, client, "job:read", redlock.WithShared())
	lock(t, client, "pool", redlock.WithPermits(2))
	awaitAll(t, client, []string{"job:a", "job:b"}).granted()
	await(t, b.client(), "app[1]:job*")
	b.awaitWaiters("app[1]:job*", 1)
	lock(t, b.client(), "app1:theirs")
	b.each("HSET", "app[1]:session", "user", "1")
	b.each("PEXPIRE", "app[1]:session", "60000")
	b.each("SET", "app[1]:cache", "x", "PX", "60000")

	require.Equal(t, []string{"job*", "job:a", "job:b", "job:read", "pool"}, list(t, client, ""))
	require.Equal(t, []string{"job:a", "job:b", "job:read"}, list(t, client, "job:"))
	require.Equal(t, []string{"job*"}, list(t, client, "job*"))
	require.Empty(t, list(t, client, "?"))
	require.Len(t, list(t, b.client(), ""), 6)
}

func TestListScansThousandsOfLocksInFewRoundTrips(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client, names := b.client(), numbered("job:", 5000)
	for some := range slices.Chunk(names, redlock.MaxNames) {
		awaitAll(t, client, some).granted()
	}
	trips := roundTripsOf(t, b.Nodes[0], func() { require.Equal(t, names, list(t, client, "")) })
	require.Less(t, trips, 30)
	require.Zero(t, calls(t, b.Nodes[0], "keys"))
}

func TestListWaitsForASlowNode(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	lock(t, b.client(), name)
	b.awaitCopies(name, 3)
	operator, links := b.linked()
	links[2].Delay(moment/3, 0)
	locks, err := operator.List(bounded(t), "")
	require.NoError(t, err)
	require.Len(t, locks[0].Holders[0].Nodes, 3)
}
