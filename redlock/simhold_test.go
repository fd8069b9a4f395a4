package redlock

import (
	"context"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
	"github.com/quorumlock/quorumlock/renewal"
)

// The tests in this file show rules P9 to P15 of docs/protocol.md.

func TestP9RenewsEveryThirdOfTheWindow(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease := w.grab(w.client(), "x", WithTTL(10*simGuard))
		w.pass(10 * simGuard)
		w.NoError(lease.Err())
		w.InDelta(30, len(w.executed(0, node.Renew)), 2)
		w.Less(time.Until(lease.Until()), simGuard, "no round is good for longer than the guard")
	})
}

func TestP9ValidityCountsFromTheStartOfTheRound(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		c.route(when(node.Renew, sim.Fate{Request: hop, Reply: 500 * ms}), 0, 1, 2)
		began := time.Now()
		w.NoError(lease.Verify(w.ctx))
		w.Equal(began.Add(simTTL-32*ms), lease.Until())
	})
}

func TestP9AShortRoundDoesNotShortenValidity(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease := w.grab(w.client(), "x", WithTTL(time.Second))
		w.NoError(lease.Extend(w.ctx, 2*time.Second))
		until := lease.Until()
		w.NoError(lease.Verify(w.ctx))
		w.Equal(until, lease.Until())
	})
}

func TestP9AMinorityDoesNotRenew(t *testing.T) {
	inWorld(t, 5, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		c.route(refusing, 0, 1, 2)
		w.outlive(lease, w.client())
	})
}

func TestP9AFailedRoundIsRetried(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		c.route(refusing, 0, 1, 2)
		w.pass(simTTL - 800*ms) // past the last regular round
		c.route(nearby, 0, 1)
		w.pass(simTTL)
		w.NoError(lease.Err())
	})
}

func TestP9ANodeWhoseAnswerWasLostIsRenewed(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(when(node.Take, sim.Fate{Request: hop, Reply: sim.Lost, Reset: ms}), 2)
		lease := w.grab(c, "x")
		w.nodes[0].Kill()
		w.pass(2 * simTTL)
		w.NoError(lease.Err())
	})
}

func TestP9ALeaseThatNoMajorityHasIsLostAtOnce(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease := w.grab(w.client(), "x")
		w.nodes[0].Flush()
		w.nodes[1].Flush()
		w.pass(simTTL/3 + ms)
		w.ErrorIs(lease.Err(), errGone)
		w.Equal([]int{2}, w.holding("x"))
	})
}

func TestP9ANodeThatRefusedTheLockCannotConfirmIt(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.nodes[2].Plant("x", time.Hour)
		lease := w.grab(w.client(), "x")
		w.nodes[0].Flush()
		w.ErrorIs(lease.Verify(w.ctx), errGone)
	})
}

func TestP10ALongHoldOutlivesARollingRestart(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease := w.grab(w.client(), "x")
		for _, n := range w.nodes {
			n.Restart()
			w.pass(simGuard + simTTL)
		}
		w.NoError(lease.Verify(w.ctx))
		for _, take := range append(w.executed(0, node.Take), w.executed(0, node.Restore)...) {
			w.Equal(lease.Token(), take.Token)
		}
	})
}

func TestP10AFixedLeaseIsConfirmedButNeverProlonged(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		end := time.Now().Add(4 * simGuard)
		lease := w.grab(c, "x", WithFixedLease(4*simGuard))
		w.pass(simGuard)
		w.nodes[0].Flush()
		w.pass(time.Until(end) - 100*ms)
		w.NoError(lease.Err())
		w.Len(w.holding("x"), 3)
		w.pass(time.Until(end))
		w.ErrorIs(lease.Err(), ErrLost)
		w.pass(5 * ms)
		w.Empty(w.holding("x"))
	})
}

func TestP11ValidityNeedsNoTimer(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		first, second := w.grab(c, "x"), w.grab(c, "y").Context()
		// As in a process that has just been resumed, no timer has fired.
		c.watchdog.Stop()
		c.watchdog = renewal.NewWatchdog(simGuard, time.Hour, func() {})
		w.pass(time.Until(first.Until()) - 1)
		w.NoError(first.Err())
		w.pass(1)
		w.ErrorIs(first.Err(), ErrLost)
		w.pass(10 * ms)
		w.Error(second.Err())
		w.ErrorIs(context.Cause(second), ErrLost)
	})
}

func TestP11ALateConfirmationRevivesNothing(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x", WithTTL(time.Second))
		until := lease.Until()
		c.route(when(node.Renew, sim.Fate{Request: hop, Reply: 800 * ms}), 0, 1, 2)
		<-lease.Context().Done()
		w.Equal(until, time.Now(), "expiry does not wait for the nodes")
		w.pass(200 * ms)
		w.Len(w.holding("x"), 3, "the round was won")
		w.ErrorIs(lease.Err(), ErrLost)
		w.Equal(until, lease.Until())
	})
}

func TestP12TheLeaseEndsBeforeItsReleaseIsSent(t *testing.T) {
	for name, end := range map[string]func(*simClient, *Lease) error{
		"unlock": func(_ *simClient, lease *Lease) error { return lease.Unlock(lease.Context()) },
		"close":  func(c *simClient, _ *Lease) error { return c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				c := w.client()
				lease := w.grab(c, "x")
				ctx, ended := lease.Context(), make(chan error, 1)
				c.route(when(node.Release, sim.Fate{Request: hop, Reply: 100 * ms}), 0, 1, 2)
				go func() { ended <- end(c, lease) }()
				w.pass(ms)
				w.Empty(w.holding("x"), "on all nodes")
				w.Len(ended, 0)
				w.False(lease.Until().After(time.Now()))
				select {
				case <-ctx.Done():
				default:
					w.Fail("the lock is free, and its holder has not been told")
				}
				w.NoError(<-ended)
			})
		})
	}
}

func TestP12UnlockOfALostLeaseSparesTheNextHolder(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lost := w.grab(w.client(), "x", WithFixedLease(100*ms))
		w.pass(200 * ms)
		lease := w.grab(w.client(), "x")
		w.ErrorIs(lost.Unlock(w.ctx), ErrLost)
		w.NoError(lease.Verify(w.ctx))
	})
}

func TestP13ReentryIsCountedInTheClient(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		outer := w.grab(c, "x")
		inner, err := c.TryLock(outer.Context(), "x")
		w.NoError(err)
		w.ErrorIs(w.refused(c, "x"), ErrLocked, "only the context re-enters")
		_, err = w.client().TryLock(outer.Context(), "x")
		w.ErrorIs(err, ErrLocked, "and only in its own client")
		sent := len(w.nodes[0].Log())
		w.NoError(inner.Unlock(w.ctx))
		w.ErrorIs(inner.Unlock(w.ctx), ErrReleased)
		w.pass(ms)
		w.Len(w.nodes[0].Log(), sent)
		w.NoError(outer.Verify(w.ctx))
		w.NoError(outer.Unlock(w.ctx))
		w.pass(ms)
		w.Empty(w.holding("x"))
	})
}

func TestP13AnOperationMayRunTwice(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		for i := range w.nodes {
			seen := map[*node.Op]bool{}
			c.route(func(ops []*node.Op) sim.Fate {
				if len(ops) == 0 || seen[ops[0]] {
					return nearby(ops)
				}
				seen[ops[0]] = true
				return sim.Fate{Request: hop, Reply: sim.Lost, Reset: ms}
			}, i)
		}
		lease := w.grab(c, "x")
		w.NoError(lease.Unlock(w.ctx))
		w.pass(ms)
		w.Len(w.executed(0, node.Take), 2)
		w.Len(w.executed(0, node.Release), 2)
		w.Empty(w.holding("x"))
	})
}

func TestP14AHandoverIsOneRoundTripWithANewToken(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		first := w.grab(c, "x")
		waiting := w.await(c, "x")
		w.Empty(waiting)
		began := time.Now()
		w.NoError(first.Unlock(w.ctx))
		second := <-waiting
		w.Equal(2*hop, time.Since(began))
		w.Equal(began, first.Until())
		w.Greater(second.Token(), first.Token())
	})
}

func TestP14AHandoverKeepsTheOrderOfArrival(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c, other := w.client(), w.client()
		lease := w.grab(other, "x")
		first, rival, second := w.await(c, "x"), w.await(w.client(), "x"), w.await(c, "x")
		w.NoError(lease.Unlock(w.ctx))
		lease = <-first
		w.pass(ms)
		asked := len(w.executed(0, node.Take))
		w.NoError(lease.Unlock(w.ctx))
		w.pass(ms)
		w.Len(rival, 1)
		w.Empty(second)
		w.Len(w.executed(0, node.Take), asked+1)
	})
}

func TestP14AFailedHandoverReleasesBothOwners(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		first := w.grab(c, "x", WithTTL(time.Hour))
		waiting := w.await(c, "x", WithTTL(time.Hour), WithWait(time.Second))
		c.route(when(node.Take, sim.Fate{Request: hop, Reply: sim.Lost}), 0, 1)
		w.ErrorIs(first.Unlock(w.ctx), ErrNoQuorum)
		w.Nil(<-waiting)
		w.pass(2 * sim.Timeout)
		w.Empty(w.holding("x"))
	})
}

func TestP14ARevokedNameOutlastsItsLease(t *testing.T) {
	inWorldWith(t, fastClocks(3), func(w *world) {
		c := w.client()
		lease := w.grab(c, "x", WithTTL(time.Hour))
		c.route(silent, 0, 1, 2)
		for _, n := range w.nodes[:2] {
			w.NoError(n.Revoke(w.config.policy(), "x"))
		}
		w.outlive(lease, w.client())
	})
}

func TestP15AReaderThatDiesDoesNotOutlastItsOwnTTL(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.grab(w.client(), "x", WithShared(), WithFixedLease(100*ms))
		long := w.grab(w.client(), "x", WithShared(), WithTTL(time.Hour))
		writer := w.client()
		w.pass(200 * ms)
		w.ErrorIs(w.refused(writer, "x"), ErrLocked)
		w.NoError(long.Unlock(w.ctx))
		w.pass(ms)
		w.grab(writer, "x")
	})
}

func TestP15ASemaphoreIsKLocksAndNotACount(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		// Each client misses another node, so no node ever sees three holders.
		permits := map[int]bool{}
		for i := range w.nodes {
			c := w.client()
			c.route(refusing, i)
			if lease, err := c.Lock(w.ctx, "x", WithPermits(2), WithWait(time.Second)); err == nil {
				w.False(permits[lease.Permit()])
				permits[lease.Permit()] = true
			}
		}
		w.Equal(map[int]bool{0: true, 1: true}, permits)
	})
}

func TestP15SeveralNamesAreTakenAllOrNone(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.raiseFence(time.Now().Add(time.Second).UnixMicro(), 0, 1, 2)
		single := w.grab(w.client(), "x")
		_, err := c.LockAll(w.ctx, []string{"a", "x"}, WithWait(0))
		w.ErrorIs(err, ErrLocked)
		w.Empty(w.holding("a"))
		w.NoError(single.Unlock(w.ctx))
		both, err := c.LockAll(w.ctx, []string{"x", "a"})
		w.NoError(err)
		w.Greater(both.Token(), single.Token())
		w.ErrorIs(w.refused(w.client(), "a"), ErrLocked)
		w.ErrorIs(w.refused(w.client(), "x"), ErrLocked)
	})
}
