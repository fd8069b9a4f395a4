package integration_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestEachPermitIsGrantedOnce(t *testing.T) {
	t.Parallel()
	const k = 8
	b := start(t, 3)
	clients, permits := b.clients(4), []int(nil)
	for i := range k {
		permits = append(permits, lockNow(t, clients[i%len(clients)], name, redlock.WithPermits(k)).Permit())
	}
	require.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, permits)
	requireLocked(t, clients[0], name, redlock.WithPermits(k))
	requireLocked(t, b.client(), name, redlock.WithPermits(k))

	var shown []int
	for _, holder := range inspect(t, clients[0]).Holders {
		if holder.Majority {
			require.Equal(t, redlock.Permit, holder.Mode)
			require.Equal(t, k, holder.Permits)
			shown = append(shown, holder.Permit)
		}
	}
	require.ElementsMatch(t, permits, shown)
}

func TestWaiterTakesWhicheverPermitComesFree(t *testing.T) {
	t.Parallel()
	const k = 4
	b := start(t, 3)
	holder, waiter := b.client(), b.client()
	for _, lease := range lockEach(t, holder, slices.Repeat([]string{name}, k), redlock.WithPermits(k)) {
		next := await(t, waiter, name, redlock.WithPermits(k))
		b.awaitWaiters(name, 1)
		unlock(t, lease)
		requireSuccession(t, lease, next)
		require.Equal(t, lease.Permit(), next.lease.Permit())
		b.awaitWaiters(name, 0)
	}
}

// A count on each node would admit all three, since no node sees more than two.
func TestPermitsAreBoundedAcrossDifferentMajorities(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	first := lockNow(t, b.reaching(0, 1), name, redlock.WithPermits(2))
	second := lockNow(t, b.reaching(1, 2), name, redlock.WithPermits(2))
	require.NotEqual(t, first.Permit(), second.Permit())
	requireLocked(t, b.reaching(0, 2), name, redlock.WithPermits(2))
}

func TestDeadHoldersPermitPassesOnWhileOthersAreRenewed(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	alive := lock(t, b.client(), name, redlock.WithPermits(2))
	doomed, links := b.linked()
	dead := lock(t, doomed, name, redlock.WithPermits(2))
	links.Cut()
	next := await(t, b.client(), name, redlock.WithPermits(2))
	requireSuccession(t, dead, next)
	require.Equal(t, dead.Permit(), next.lease.Permit())
	require.NoError(t, alive.Verify(bounded(t)))
}

func TestClientsThatDisagreeOnPermitsGetAnError(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	lease := lock(t, client, name, redlock.WithPermits(3))
	b.awaitCopies(name, 3)
	for _, other := range []*redlock.Client{client, b.client()} {
		for _, opt := range []redlock.Option{redlock.WithPermits(2), redlock.WithPermits(4), redlock.WithPermits(1), redlock.WithShared()} {
			err := incurable(t, other, name, opt)
			require.ErrorIs(t, err, redlock.ErrInvalid)
			require.ErrorContains(t, err, "3 permits")
		}
	}
	unlock(t, lease)
	b.awaitClean()
	lockNow(t, client, name, redlock.WithPermits(2))
}

func TestContendersNeverShareAPermit(t *testing.T) {
	b, contest := start(t, 5), newContest(t)
	for _, client := range []*redlock.Client{b.client(), b.reaching(0, 1, 2), b.reaching(2, 3, 4), b.reaching(0, 1, 4)} {
		for range 3 {
			contest.enter(client, 12, claim{permits: 3})
		}
	}
	contest.judge()
	b.awaitClean()
}

func TestLeftoverPermitOnAMinorityIsNoDisagreement(t *testing.T) {
	t.Parallel()
	b := start(t, 5)
	old, links := b.linked()
	lease := lock(t, old, name, redlock.WithPermits(3))
	b.awaitCopies(name, 5)
	links[0].Refuse()
	unlock(t, lease)
	b.awaitCopies(name, 1)
	holder := lock(t, b.client(), name)
	next := await(t, b.reaching(0, 1, 2, 3), name)
	next.requirePending()
	unlock(t, holder)
	next.granted()
}

func TestCrowdAtAFullSemaphoreCostsTheNodeLittleEach(t *testing.T) {
	const k = 512
	b := start(t, 1)
	holder, crowd := b.client(), b.client()
	lockEach(t, holder, slices.Repeat([]string{name}, k), redlock.WithPermits(k))
	reads := func() int { return calls(t, b.Nodes[0], "pttl") + calls(t, b.Nodes[0], "hget") }
	before, trips := reads(), roundTrips(t, b.Nodes[0])
	require.NoError(t, b.Nodes[0].Freeze()) // so that the calls share batches
	var waits []*wait
	for range k {
		waits = append(waits, await(t, crowd, name, redlock.WithPermits(k), redlock.WithWait(0)))
	}
	waits[0].requirePending()
	require.NoError(t, b.Nodes[0].Thaw())
	for _, w := range waits {
		require.ErrorIs(t, w.result(), redlock.ErrLocked)
	}
	require.Less(t, reads()-before, (roundTrips(t, b.Nodes[0])-trips+4)*k)
}
