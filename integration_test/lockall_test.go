package integration_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestLockAllTakesEveryNameOnceUnderOneToken(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	client, rival := b.client(), b.client()
	earlier := raiseFence(t, b.Nodes[0], cycle(t, b.reaching(0, 1), "b")+lasting.Microseconds())
	raiseFence(t, b.Nodes[1], earlier)
	names := []string{"c", "a", "b", "a"}
	lease := awaitAll(t, client, names).granted()
	require.Equal(t, []string{"c", "a", "b", "a"}, names)
	require.Equal(t, []string{"a", "b", "c"}, lease.Names())
	require.Greater(t, lease.Token(), earlier)

	outlive(t, lease, brief+moment)
	for _, name := range names {
		requireLocked(t, rival, name)
	}
	unlock(t, lease)
	for _, name := range names {
		require.Greater(t, cycle(t, b.client(), name, redlock.WithWait(0)), lease.Token())
	}
}

func TestLockAllTakesNothingWhileOneNameIsHeld(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	holder, client, names := b.client(), b.client(), []string{"a", "b", "c"}
	lease := lock(t, holder, "b")
	b.awaitCopies("b", 3)
	require.ErrorIs(t, awaitAll(t, client, names, redlock.WithWait(0)).result(), redlock.ErrLocked)
	all := awaitAll(t, client, names)
	b.awaitWaiters("b", 1)
	require.Zero(t, b.copies("a")+b.copies("c"))

	cycle(t, holder, "a") // whoever holds one name may need another to finish
	unlock(t, lease)
	requireSuccession(t, lease, all)
}

func TestHundredNamesTakeOneRoundTrip(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	cycle(t, client, name)
	require.Equal(t, 1, roundTripsOf(t, b.Nodes[0], func() { awaitAll(t, client, numbered("row:", 100)).granted() }))
}

func TestLosingOneNameLosesThemAll(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	lease := awaitAll(t, client, []string{"a", "b"}).granted()
	b.awaitCopies("b", 3)
	require.NoError(t, client.Revoke(bounded(t), "b"))
	require.ErrorIs(t, lease.Verify(bounded(t)), redlock.ErrLost)
	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
	lock(t, b.client(), "a")
}

func TestLockAllReentersForItsOwnNamesOnly(t *testing.T) {
	t.Parallel()
	client := start(t, 1).client()
	lease := awaitAll(t, client, []string{"a", "b"}).granted()
	unlock(t, reenter(t, client, lease, "b"))
	err := receive(t, background(func() error { return errorOf(client.LockAll(lease.Context(), []string{"b", "c"})) }))
	require.ErrorIs(t, err, redlock.ErrInvalid)
}

func TestLockAllNeverDeadlocksWhateverTheOrder(t *testing.T) {
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		contest, clients := newContest(t), b.clients(3)
		for i, names := range []string{"a b", "b a", "b c", "c a", "c b a", "a", "c", "b b"} {
			wanted := claim{names: strings.Fields(names), shared: i == 2}
			if i%3 == 0 {
				wanted.opts = []redlock.Option{redlock.WithFair()}
			}
			contest.enter(clients[i%2], 8, wanted)
			contest.enter(clients[2], 8, wanted)
		}
		contest.judge()
	})
}
