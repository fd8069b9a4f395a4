package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/link"
	"github.com/quorumlock/quorumlock/redlock"
)

// waiterLease is the most that dead waiters may cost a queue.
const waiterLease = 5 * time.Second

// queueUp has the clients wait fairly, in order, in an empty queue.
func queueUp(t *testing.T, b *bed, clients ...*redlock.Client) (waits []*wait) {
	t.Helper()
	for i, client := range clients {
		waits = append(waits, await(t, client, name, redlock.WithFair()))
		b.awaitWaiters(name, i+1)
	}
	return waits
}

// requireOrder passes the lock along waits. One that jumps the queue keeps the lock,
// so that the one before it times out.
func requireOrder(t *testing.T, lease *redlock.Lease, waits ...*wait) {
	t.Helper()
	for _, next := range waits {
		unlock(t, lease)
		requireSuccession(t, lease, next)
		lease = next.lease
	}
	unlock(t, lease)
}

func TestFairLockGrantsInArrivalOrderHoweverLongTheWait(t *testing.T) {
	t.Parallel()
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		lease := lock(t, b.client(), name)
		waits := queueUp(t, b, b.clients(5)...)
		outlive(t, lease, waiterLease)
		requireOrder(t, lease, waits...)
	})
}

func TestFairOrderInterleavesTheGoroutinesOfSeveralClients(t *testing.T) {
	t.Parallel()
	var events journal
	b := start(t, 3)
	clients := []*redlock.Client{b.client(events.attach), b.client(events.attach), b.client(events.attach)}
	lease := lock(t, clients[0], name)
	var waits []*wait
	for i, client := range []int{1, 0, 0, 2, 1, 1, 0, 2, 2, 1} {
		waits = append(waits, await(t, clients[client], name, redlock.WithFair()))
		events.await(t, redlock.EventWaiting, i+1)
	}
	outlive(t, lease, moment)
	requireOrder(t, lease, waits...)
	b.awaitClean()
}

func TestNewcomerCannotJumpAFairQueue(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	holder := b.client()
	lease := lock(t, holder, name)
	slow, links := b.linked()
	first := queueUp(t, b, slow)[0]
	links.Delay(moment, moment)
	unlock(t, lease)
	requireLocked(t, holder, name, redlock.WithFair())
	plain := await(t, holder, name)
	requireOrder(t, first.granted(), plain)
}

func TestCutOffWaitersCostOneWaiterLeaseInAll(t *testing.T) {
	t.Parallel()
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		lease := lock(t, b.client(), name)
		var (
			doomed []*redlock.Client
			links  link.Group
		)
		for range 4 {
			own := chaostest.Links(t, b.Addrs())
			doomed, links = append(doomed, connect(t, own.Addrs())), append(links, own...)
		}
		waits := queueUp(t, b, append(doomed, b.client())...)
		links.Cut()
		released := time.Now()
		unlock(t, lease)
		last := waits[len(doomed)]
		last.granted()
		// One lease for each would be four times as long.
		require.Less(t, last.at.Sub(released), waiterLease+slowTimer)
	})
}

func TestWaiterThatGivesUpLeavesTheQueue(t *testing.T) {
	t.Parallel()
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		holder, clients := b.client(), b.clients(3)
		lease, closing := lock(t, holder, name), b.client()
		waits := queueUp(t, b, clients[0], closing, clients[1], clients[2])
		waits[0].cancel()
		require.ErrorIs(t, waits[0].result(), context.Canceled)
		require.NoError(t, closing.Close())
		b.awaitWaiters(name, 2)
		requireOrder(t, lease, waits[2:]...)
	})
}

func TestWaiterWithoutAMajorityGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	b := start(t, 5)
	lease := lock(t, b.client(), name)
	stranded, links := b.linked()
	waits := queueUp(t, b, stranded, b.client())
	links[:3].Refuse()
	require.NoError(t, b.Nodes[0].Kill()) // so that the second waiter needs a node that the first still reaches
	unlock(t, lease)
	requireSuccession(t, lease, waits[1])

	links.Heal()
	requireOrder(t, waits[1].lease, waits[0])
}
