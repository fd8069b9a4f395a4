package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

// outages are the ways in which a node stops answering.
var outages = map[string]func(*cluster.Node) error{"killed": (*cluster.Node).Kill, "frozen": (*cluster.Node).Freeze}

func TestLockSurvivesTheLossOfAMinority(t *testing.T) {
	t.Parallel()
	for outage, fault := range outages {
		t.Run(outage, func(t *testing.T) {
			t.Parallel()
			b := start(t, 5, timing(brief))
			client, rival := b.client(), b.client()
			lease := lock(t, client, name)
			b.awaitCopies(name, 5)
			strike(t, b.Nodes[:2], fault)
			outlive(t, lease, brief+moment)
			requireLocked(t, rival, name)
			unlock(t, lease)
			require.Greater(t, lockNow(t, rival, name).Token(), lease.Token())
		})
	}
}

func TestLossOfAMajorityEndsLeasesAndNamesTheNodes(t *testing.T) {
	t.Parallel()
	for outage, fault := range outages {
		t.Run(outage, func(t *testing.T) {
			t.Parallel()
			b := start(t, 5, timing(brief))
			client := b.client()
			lease := lock(t, client, name)
			strike(t, b.Nodes[:3], fault)
			require.ErrorIs(t, ending(t, lease), redlock.ErrLost)

			err := refusal(t, redlock.ErrNoQuorum, client, "free")
			requireMentions(t, err, b.Addrs()[:3]...)
			require.NotErrorIs(t, err, redlock.ErrLocked)
			require.NotErrorIs(t, err, context.DeadlineExceeded)
		})
	}
}

// untimed gives the nodes timeouts that no test outlives, so that a call that waits
// for a silent node never returns.
func untimed(c *redlock.Config) {
	for i, addr := range c.Nodes {
		c.Nodes[i] = "redis://" + addr + "?dial_timeout=1h&write_timeout=1h"
	}
}

func TestNoCallWaitsForAFrozenMinority(t *testing.T) {
	t.Parallel()
	b := start(t, 5)
	early := b.client(untimed)
	cycle(t, early, name)
	b.awaitClean()
	strike(t, b.Nodes[:2], (*cluster.Node).Freeze)
	late := b.client(untimed)
	for _, pair := range [][2]*redlock.Client{{early, late}, {late, early}} {
		lease := lockNow(t, pair[0], name)
		requireLocked(t, pair[1], name)
		require.NoError(t, lease.Verify(bounded(t)))
		require.NoError(t, receive(t, background(func() error { return lease.Unlock(t.Context()) })))
	}
	require.NoError(t, receive(t, background(early.Close)))
	require.NoError(t, receive(t, background(late.Close)))
}

func TestClientMadeWhileNodesAreDownWorksOnceTheyAreUp(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	strike(t, b.Nodes, (*cluster.Node).Kill)
	client := b.client()
	requireMentions(t, refusal(t, redlock.ErrNoQuorum, client, name), "connection refused")
	w := await(t, client, name)
	w.requirePending()
	strike(t, b.Nodes, restart)
	require.NoError(t, w.granted().Err())
}

func TestNodesRejoinByThemselves(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	client := b.client()
	strike(t, b.Nodes[:1], (*cluster.Node).Kill)
	cycle(t, client, name)
	strike(t, b.Nodes[:1], restart)
	strike(t, b.Nodes[1:2], (*cluster.Node).Freeze)
	cycle(t, client, name)
	strike(t, b.Nodes[1:2], (*cluster.Node).Thaw)
	strike(t, b.Nodes[2:], (*cluster.Node).Kill)
	cycle(t, client, name)
}

func TestCutOffHolderIsToldBeforeItsRivalIsGranted(t *testing.T) {
	t.Parallel()
	b := start(t, 5, timing(brief))
	client, links := b.linked()
	lease := lock(t, client, name)
	ctx := lease.Context()
	links[:3].Cut()

	rival := await(t, b.client(), name)
	requireSuccession(t, lease, rival)
	require.ErrorIs(t, context.Cause(ctx), redlock.ErrLost)

	links.Heal()
	cycle(t, client, "proof that the links work")
	require.ErrorIs(t, lease.Err(), redlock.ErrLost, "lost stays lost")
	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
	require.NoError(t, rival.lease.Verify(bounded(t)))
}

func TestDefaultTimeoutsWorkWithNodes100msAway(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	far := func() *redlock.Client {
		links := chaostest.Links(t, b.Addrs())
		links.Delay(100*time.Millisecond, 100*time.Millisecond)
		return connect(t, links.Addrs())
	}
	client, rival := far(), far()
	lease := lockNow(t, client, name)
	requireLocked(t, rival, name)
	require.NoError(t, lease.Verify(bounded(t)))
	next := await(t, rival, name)
	b.awaitWaiters(name, 1)
	unlock(t, lease)
	requireSuccession(t, lease, next)
	require.Equal(t, 3, status(t, client).Voting)
	require.NoError(t, rival.Close())
	b.awaitCopies(name, 0)
}
