package integration_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

// race has two clients try each of some names at once, and requires at most one winner.
func race(t *testing.T, a, b *redlock.Client) {
	t.Helper()
	forEach(t, numbered("race:", 100), func(_ int, name string) error {
		ctx := within(t, moment)
		first := background(func() error { return errorOf(a.TryLock(ctx, name)) })
		if second := errorOf(b.TryLock(ctx, name)); errors.Join(<-first, second) == nil {
			return errors.New("two holders of " + name)
		}
		return nil
	})
}

func TestClientsWithDifferentListsNeverBothWin(t *testing.T) {
	t.Parallel()
	for title, list := range map[string][]int{"A": {0}, "ABD": {0, 1, 3}, "ABCDE": {0, 1, 2, 3, 4}} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			b, all := start(t, 3, timing(brief)), []string(nil)
			nodes := slices.Concat(b.Addrs(), chaostest.Start(t, 2).Addrs())
			for _, i := range list {
				all = append(all, nodes[i])
			}
			other := connect(t, all, timing(brief))
			time.Sleep(brief + moment) // by when the other's nodes are past their guard
			race(t, b.reaching(1, 2), other)
		})
	}
}

func TestListThatDoesNotFitGetsBothListsAndTheCure(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := connect(t, b.Addrs()[:1])
	requireMentions(t, incurable(t, client, name), append(b.Addrs(), "does not fit", "redlock nodes set")...)
	found := status(t, client)
	require.Error(t, found.Err)
	require.Zero(t, found.Voting)
	require.Len(t, found.Rosters[0].Seats, 3)
}

func TestSwappedDatabaseIsYoung(t *testing.T) {
	t.Parallel()
	node := chaostest.Node(t)
	var clients []*redlock.Client
	for _, database := range []string{"/0", "/1"} {
		client := connect(t, []string{"redis://" + node.Addr() + database})
		require.NoError(t, client.Init(bounded(t)))
		clients = append(clients, client)
	}
	lock(t, clients[0], name)
	cycle(t, clients[1], "other")
	chaostest.Do(t, node, "SWAPDB", "0", "1")
	for _, client := range []*redlock.Client{clients[0], connect(t, []string{node.Addr()})} {
		require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, client, name), "swapped")
	}
}

func TestNodesGrowAndShrinkWhileLocksAreHeldAndGranted(t *testing.T) {
	t.Parallel()
	b, more := start(t, 3, timing(brief)), chaostest.Start(t, 2)
	five := slices.Concat(b.Addrs(), more.Addrs())
	client := connect(t, five, timing(brief))
	held := lock(t, client, "held")
	grants := hog(t, client, 2)
	resize := func(list []string) {
		eventually(t, "the change is made", func() bool { return client.SetNodes(bounded(t), list, false) == nil })
		eventually(t, "it has settled", func() bool {
			rosters := status(t, client).Rosters
			return len(rosters) == 1 && len(rosters[0].Seats) == len(list)
		})
		before := grants.Load()
		eventually(t, "locks are granted", func() bool { return grants.Load() > before })
		require.NoError(t, held.Verify(bounded(t)))
	}
	resize(five)
	eventually(t, "all five vote", func() bool { return status(t, client).Voting == 5 })
	resize(b.Addrs())
	requireLocked(t, b.client(), "held")
}

func TestMinimumHoldAndTicketOutliveARollingRestart(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief/2))
	job := b.client()
	unlock(t, lock(t, job, "nightly", redlock.WithMinHold(20*time.Hour)))
	first := lock(t, job, name)
	ticket, err := first.HandOver(bounded(t), time.Hour)
	require.NoError(t, err)
	require.NoError(t, job.Close())

	operator := b.client()
	for _, node := range b.Nodes {
		require.NoError(t, restart(node))
		eventually(t, "every node votes", func() bool { return status(t, operator).Voting == 3 })
		require.Zero(t, calls(t, node, "scan"))
	}
	requireLocked(t, operator, "nightly")
	requireLocked(t, operator, name)
	second, err := operator.Resume(bounded(t), ticket)
	require.NoError(t, err)
	require.Greater(t, second.Token(), first.Token())
	require.ErrorIs(t, errorOf(b.client().Resume(bounded(t), ticket)), redlock.ErrLost)
}

func TestMessagesComeBackAfterANodeHasCaughtUp(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief/2))
	client := b.client()
	lock(t, client, name, redlock.WithFixedLease(time.Minute))
	await(t, client, name, redlock.WithShared())
	require.NoError(t, restart(b.Nodes[0]))
	eventually(t, "the node has been seated", func() bool {
		return strings.Count(chaostest.Do(t, b.Nodes[1], "HGET", "__redlock__:node", "rosters").Text, "\n") > 1
	})
	awaitSubscribers(t, b.Nodes[1], 1)
	chaostest.Do(t, b.Nodes[1], "CLIENT", "KILL", "TYPE", "pubsub")
	awaitSubscribers(t, b.Nodes[1], 1)
}
