package integration_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/link"
	"github.com/quorumlock/quorumlock/redlock"
)

// slowTimer is how often a waiter asks again when nothing wakes it.
const slowTimer = 1500 * time.Millisecond

// withAndWithoutTwoNodes runs test on five healthy nodes, and again with one killed and one frozen.
func withAndWithoutTwoNodes(t *testing.T, test func(*testing.T, *bed)) {
	t.Helper()
	t.Run("healthy", func(t *testing.T) {
		t.Parallel()
		test(t, start(t, 5))
	})
	t.Run("two nodes down", func(t *testing.T) {
		t.Parallel()
		b := start(t, 5)
		require.NoError(t, b.Nodes[3].Kill())
		require.NoError(t, b.Nodes[4].Freeze())
		test(t, b)
	})
}

// passOn has the lock pass from holder to a waiter in another client.
func passOn(t *testing.T, b *bed, holder, waiter *redlock.Client, opts ...redlock.Option) {
	t.Helper()
	lease := lock(t, holder, name)
	next := await(t, waiter, name, opts...)
	b.awaitWaiters(name, 1)
	unlock(t, lease)
	requireSuccession(t, lease, next)
	unlock(t, next.lease)
}

var placeSerial = regexp.MustCompile(`"serial":"(\d+)"`)

// awaitRefresh returns just after the only waiter has refreshed its place on all of nodes,
// and with nothing new to tell them. It will then be silent for slowTimer.
func awaitRefresh(t *testing.T, nodes []*cluster.Node) {
	t.Helper()
	var last []string
	var since time.Time
	eventually(t, "the waiter refreshes its place", func() bool {
		var serials []string
		for _, node := range nodes {
			for _, place := range chaostest.Do(t, node, "HVALS", "__redlock__:places:"+name).Items {
				serials = append(serials, placeSerial.FindStringSubmatch(place.Text)[1])
			}
		}
		agreed := len(serials) == len(nodes) && len(slices.Compact(slices.Clone(serials))) == 1
		if !agreed || slices.Equal(serials, last) {
			return false
		}
		timed := last != nil && time.Since(since) > slowTimer/2
		last, since = serials, time.Now()
		return timed
	})
}

// releaseToMute has holder unlock while all that the waiter sends is lost. A refresh must not
// be among that, since only messages about the latest take count.
func releaseToMute(t *testing.T, healthy []*cluster.Node, holder, waiter *redlock.Client, links link.Group) (*redlock.Lease, *wait) {
	t.Helper()
	lease := lock(t, holder, name)
	next := await(t, waiter, name, redlock.WithLabel("next"))
	awaitRefresh(t, healthy)
	links.Delay(time.Hour, 0)
	unlock(t, lease)
	return lease, next
}

// requireDirectGrant requires that a waiter gets the lock without asking again. It needs a bed of
// one node: if the messages of several come a round trip apart, the waiter suspects a split and asks.
func requireDirectGrant(t *testing.T, b *bed, holder, waiter *redlock.Client, links link.Group) {
	t.Helper()
	require.Len(t, b.Nodes, 1)
	lease, next := releaseToMute(t, b.Nodes, holder, waiter, links)
	requireSuccession(t, lease, next)
	links.Heal()
	links.Reset()
	_ = next.lease.Unlock(t.Context())
}

func TestReleaseGrantsToAWaiterThatDoesNotAskAgain(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	waiter, links := b.linked()
	requireDirectGrant(t, b, b.client(), waiter, links)
}

func TestReleaseWritesTheWaitersEntryOnEachNode(t *testing.T) {
	t.Parallel()
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		links, healthy := chaostest.Links(t, b.Addrs()), b.Nodes[:3]
		lease, next := releaseToMute(t, healthy, b.client(), connect(t, links.Addrs()), links)
		for _, node := range healthy {
			eventually(t, "the node has the waiter's entry", func() bool {
				entries := chaostest.Do(t, node, "HVALS", name).Strings()
				return len(entries) == 1 && strings.HasSuffix(entries[0], " label=next")
			})
		}
		links.Heal()
		links.Reset()
		requireSuccession(t, lease, next)
		_ = next.lease.Unlock(t.Context())
	})
}

func awaitSubscribers(t *testing.T, node *cluster.Node, n int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d clients subscribe", n), func() bool {
		return len(chaostest.Do(t, node, "PUBSUB", "CHANNELS").Items) == n
	})
}

func TestReleaseWakesOneWaitingProcess(t *testing.T) {
	t.Parallel()
	const waiters = 8
	b := start(t, 1)
	lease := lock(t, b.client(), name)
	for _, client := range b.clients(waiters) {
		await(t, client, name)
	}
	awaitSubscribers(t, b.Nodes[0], waiters)
	b.awaitWaiters(name, waiters)
	outlive(t, lease, slowTimer) // by when each waiter has said that it listens
	require.Zero(t, calls(t, b.Nodes[0], "publish"))

	unlock(t, lease)
	b.awaitCopies(name, 1)
	// One more is sent by each waiter whose timer comes between the release and the grant.
	require.InDelta(t, 2, calls(t, b.Nodes[0], "publish"), 1)
}

func TestReleaseThatNobodyWaitsForPublishesNothing(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	cycle(t, b.client(), name)
	require.Zero(t, calls(t, b.Nodes[0], "publish"))
}

func TestTenThousandIdleWaitersCostTheNodesWhatOneDoes(t *testing.T) {
	const waiters = 10_000
	var events journal
	b := start(t, 1)
	lease := lock(t, b.client(), name)
	client, links := b.linked(events.attach)
	for range waiters {
		await(t, client, name)
	}
	events.await(t, redlock.EventWaiting, waiters)
	awaitSubscribers(t, b.Nodes[0], 1)
	b.awaitWaiters(name, 1)

	sent := links[0].Stats().RequestBytes
	trips := roundTripsOf(t, b.Nodes[0], func() { outlive(t, lease, slowTimer) })
	require.LessOrEqual(t, trips, 4)
	require.Less(t, links[0].Stats().RequestBytes-sent, int64(4<<10))
	require.EqualValues(t, connectionsPerNode, links[0].Stats().Accepted)
}

func TestLockPassesBetweenGoroutinesInOneRoundTrip(t *testing.T) {
	t.Parallel()
	const waiters = 50
	var events journal
	b := start(t, 1)
	client, ctx := b.client(events.attach), bounded(t)
	lease := lock(t, client, name)
	var group errgroup.Group
	trips := roundTripsOf(t, b.Nodes[0], func() {
		for range waiters {
			group.Go(func() error { return client.Do(ctx, name, nothing) })
		}
		events.await(t, redlock.EventWaiting, waiters)
		unlock(t, lease)
		require.NoError(t, group.Wait())
	})
	require.InDelta(t, waiters+1, trips, 2)
}

// hog has goroutines of client take the lock over and over until the test ends. It
// returns once they do, with the count of their grants.
func hog(t *testing.T, client *redlock.Client, goroutines int, opts ...redlock.Option) *atomic.Int64 {
	t.Helper()
	var (
		grants  atomic.Int64
		running sync.WaitGroup
	)
	work := func(_ context.Context, lease *redlock.Lease) error {
		grants.Add(1)
		time.Sleep(tick)
		return lease.Err()
	}
	for range goroutines {
		running.Go(func() {
			for t.Context().Err() == nil {
				if err := client.Do(t.Context(), name, work, opts...); t.Context().Err() == nil {
					assert.NoError(t, err)
				}
			}
		})
	}
	t.Cleanup(running.Wait)
	eventually(t, "the lock is busy", func() bool { return grants.Load() > int64(goroutines) })
	return &grants
}

func TestBusyProcessDoesNotStarveAnother(t *testing.T) {
	t.Parallel()
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		grants, other := hog(t, b.client(), 8), b.client()
		for _, opt := range []redlock.Option{redlock.WithWait(patience), redlock.WithFair(), redlock.WithSpin()} {
			before := grants.Load()
			lease := lock(t, other, name, opt)
			require.Less(t, grants.Load()-before, int64(300))
			unlock(t, lease)
		}
	})
}

func TestCrashedHoldersSuccessorIsGrantedAtExpiry(t *testing.T) {
	t.Parallel()
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		const ttl = slowTimer / 2
		holder, waiter := b.client(), b.client()
		abandoned := lock(t, holder, name, redlock.WithFixedLease(ttl))
		requireSuccession(t, abandoned, await(t, waiter, name))
	})
}

func TestLostWakeUpOnlyDelays(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	b.each("ACL", "SETUSER", "mute", "on", ">"+password, "~*", "+@all", "-publish")
	passOn(t, b, b.client(login("mute", password)), b.client())
	require.Zero(t, calls(t, b.Nodes[0], "publish"))
}

func TestWaiterSubscribesAgainAfterAReset(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	holder := b.client()
	waiter, links := b.linked()
	passOn(t, b, holder, waiter)
	awaitSubscribers(t, b.Nodes[0], 1)
	require.EqualValues(t, 1, chaostest.Do(t, b.Nodes[0], "CLIENT", "KILL", "TYPE", "pubsub").Int)
	awaitSubscribers(t, b.Nodes[0], 1)
	requireDirectGrant(t, b, holder, waiter, links)
}

func TestSpinPollsWithBackoffAndNoPubSub(t *testing.T) {
	t.Parallel()
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		lease := lock(t, b.client(), name)
		next := await(t, b.client(), name, redlock.WithSpin())
		b.awaitWaiters(name, 1)
		polls := roundTripsOf(t, b.Nodes[0], func() { outlive(t, lease, slowTimer) })
		require.Greater(t, polls, 2)
		require.Less(t, polls, 150)
		unlock(t, lease)
		requireSuccession(t, lease, next)
		require.Zero(t, calls(t, b.Nodes[0], "subscribe")+calls(t, b.Nodes[0], "publish"))
	})
}

func TestContendersOfEveryStyleAllFinishWithoutOverlap(t *testing.T) {
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		contest := newContest(t)
		for _, client := range b.clients(4) {
			for _, opts := range [][]redlock.Option{nil, nil, {redlock.WithFair()}, {redlock.WithSpin()}} {
				contest.enter(client, 8, claim{opts: opts})
			}
		}
		contest.judge()
	})
}

func TestExactlyOneOfManySimultaneousTryLocksWins(t *testing.T) {
	t.Parallel()
	b := start(t, 5)
	clients := b.clients(6)
	for _, name := range numbered("race:", 20) {
		var waits []*wait
		for _, client := range clients {
			waits = append(waits, await(t, client, name, redlock.WithWait(0)))
		}
		winners := 0
		for _, w := range waits {
			if err := w.result(); err == nil {
				winners++
			} else {
				require.ErrorIs(t, err, redlock.ErrLocked)
			}
		}
		require.Equal(t, 1, winners)
	}
}
