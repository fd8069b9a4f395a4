package redlock

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
	"github.com/quorumlock/quorumlock/internal/waitq"
)

// grabMany takes n locks at once.
func (w *world) grabMany(c *simClient, n int) []*Lease {
	leases := make([]*Lease, n)
	var callers sync.WaitGroup
	for i := range leases {
		callers.Go(func() { leases[i], _ = c.Lock(w.ctx, strconv.Itoa(i)) })
	}
	callers.Wait()
	w.NotContains(leases, (*Lease)(nil))
	return leases
}

func TestLeasesSurviveALinkThatBecomesFar(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		leases := w.grabMany(c, 5000)
		c.route(sim.Steady(100*ms), 0) // one call at a time would renew 1,280 a second
		w.pass(3 * simTTL)
		for _, lease := range leases {
			w.NoError(lease.Err())
		}
	})
}

func TestARenewalDoesNotWaitForOtherCallsOnALinkThatBecomesFar(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		c.route(sim.Steady(10*ms), 0)
		ctx, stop := context.WithTimeout(w.ctx, 5*simTTL)
		defer stop()
		var others sync.WaitGroup
		for i := range 16 {
			others.Go(func() {
				time.Sleep(time.Duration(i) * ms)
				for ctx.Err() == nil {
					_, _ = c.TryLock(ctx, "other"+strconv.Itoa(i), WithTTL(simTTL/10))
				}
			})
		}
		w.pass(time.Second)
		c.route(sim.Steady(simTTL/5), 0) // Two round trips are all that a lease has room for.
		others.Wait()
		w.NoError(lease.Err())
	})
}

func TestRenewalsDoNotPileUpForASlowNode(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease, err := c.LockAll(w.ctx, manyNames(0))
		w.NoError(err)
		w.pass(ms) // The grant did not wait for the last node's answer.
		w.nodes[2].Freeze()
		w.NoError(lease.Verify(w.ctx)) // occupies the node's one call
		before := heap()
		for range 10_000 {
			c.nodes.Send(1<<2, new(lease.hold.op(node.Renew, simTTL)), new(lease.hold.op(node.Restore, simTTL)))
		}
		w.Less(heap(), before+1<<20, "20,000 operations take more")
		w.nodes[2].Thaw()
		w.pass(ms)
		w.Len(w.executed(2, node.Renew), 2, "the one under way, and one more")
		w.pass(simTTL)
		w.Greater(len(w.executed(2, node.Renew)), 2, "later renewals are sent again")
	})
}

func TestASlowMinorityDoesNotSlowRetries(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		holder := w.client()
		c := w.dial(w.nodes, func(i int) sim.Route { return []sim.Route{nearby, nearby, sim.Steady(400 * ms)}[i] })
		w.pass(3 * time.Second)
		for range 5 {
			lease := w.grab(holder, "x")
			granted := w.await(c, "x", WithSpin())
			w.pass(200 * ms)
			began := time.Now()
			w.NoError(lease.Unlock(w.ctx))
			w.NoError((<-granted).Unlock(w.ctx))
			w.Less(time.Since(began), 2*waitq.MaxPoll)
			w.pass(2 * time.Second)
		}
	})
}

func TestReadersBetweenWritersAskABoundedNumberOfTimes(t *testing.T) {
	const pairs = 200
	inWorld(t, 1, func(w *world) {
		first, c := w.grab(w.client(), "x"), w.client()
		var callers sync.WaitGroup
		for range pairs {
			for _, opts := range [][]Option{{WithFair(), WithShared()}, {WithFair()}} {
				callers.Go(func() { _ = c.Do(w.ctx, "x", func(context.Context, *Lease) error { return nil }, opts...) })
				w.pass(ms)
			}
		}
		w.NoError(first.Unlock(w.ctx))
		callers.Wait()
		w.Less(len(w.executed(0, node.Take)), 20*pairs)
	})
}

func TestAnOutageAtUnlockDoesNotLengthenAMinimumHold(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x", WithMinHold(time.Minute))
		c.route(refusing, 0)
		w.ErrorIs(lease.Unlock(w.ctx), ErrNoQuorum)
		w.pass(30 * time.Second)
		c.route(nearby, 0)
		w.pass(10 * time.Second)
		_, left := w.nodes[0].Owners("x")
		w.InDelta(20*time.Second, left, float64(100*ms))
	})
}

func TestAFixedLeaseAsksAgainForItsMinimumHold(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		c.route(when(node.Renew, sim.Fate{Request: sim.Lost, Reset: hop}), 0)
		w.grab(c, "x", WithFixedLease(2*time.Second), WithMinHold(time.Minute))
		w.pass(100 * ms)
		c.route(nearby, 0)
		w.pass(10 * time.Second)
		_, left := w.nodes[0].Owners("x")
		w.InDelta(50*time.Second, left, float64(200*ms))
	})
}

func TestAShortWaitAllowsForALinkThatHasJustBecomeSlow(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		w.pass(2 * time.Second) // A new client would get more time anyway.
		c.route(sim.Steady(100*ms), 0)
		w.grab(c, "x")
		_, err := c.Lock(w.ctx, "y", WithWait(ms))
		w.NoError(err)
	})
}

func TestVerifyWaitsForAWaiterToGiveANodeBack(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c, rival := w.client(), w.client()
		c.route(when(node.Take, sim.Fate{Request: sim.Lost, Reset: hop}), 2)
		lease := w.grab(c, "x")
		w.await(rival, "x") // It gets the third node, and asks again now and then.
		c.route(nearby, 2)
		w.pass(50 * ms)
		w.nodes[0].Flush()
		w.NoError(lease.Verify(w.ctx))
	})
}

func TestAWaitersTakesDoNotPileUpForASlowNode(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.dial(w.nodes, func(i int) sim.Route { return []sim.Route{nearby, nearby, sim.Steady(100 * ms)}[i] })
		lease := w.grab(w.client(), "x")
		granted := w.await(c, "x", WithSpin())
		w.pass(10 * time.Second)
		c.route(refusing, 0)
		began := time.Now()
		w.NoError(lease.Unlock(w.ctx))
		w.NotNil(<-granted)
		w.Less(time.Since(began), time.Second, "the slow node is now needed, and gets only the latest take")
	})
}

func TestP16APlaceThatASnapshotBringsBackIsNotGranted(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		lease, waiting := w.grab(w.client(), "x"), w.await(c, "x")
		snapshot := w.nodes[0].Snapshot()
		w.NoError(lease.Unlock(w.ctx))
		w.NoError((<-waiting).Unlock(w.ctx))
		w.nodes[0].RestartFrom(snapshot)
		w.pass(simGuard + 500*ms) // The holder's entry has expired, and the place has not.
		_, err := c.TryLock(w.ctx, "x")
		w.NoError(err)
	})
}

func TestAShortWaitSeesTwoSlowRoundsThrough(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.fleet(1, steady(hop))[0]
		w.raiseFence(time.Now().Add(simGuard).UnixMicro(), 0)
		w.raiseFence(time.Now().Add(2*simGuard).UnixMicro(), 1)
		c.route(refusing, 2)
		c.route(when(node.Take, sim.Fate{Request: 90 * ms}), 0, 1)
		time.AfterFunc(ms, func() { c.route(sim.Steady(150*ms), 0, 1) })
		_, err := c.Lock(w.ctx, "x", WithWait(ms))
		w.NoError(err)
	})
}
