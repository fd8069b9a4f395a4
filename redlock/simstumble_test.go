package redlock

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
)

// The tests in this file show that a network or a process that stumbles strands no
// lock, loses none, and gets nobody told the wrong thing.

func TestP8ATakeThatComesAfterItsReleaseDoesNothing(t *testing.T) {
	for name, fate := range map[string]sim.Fate{
		"after a timeout": {Request: 2 * sim.Timeout, Reply: hop},
		"after a reset":   {Request: sim.Timeout / 2, Reply: hop, Reset: ms},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				c := w.client()
				c.route(when(node.Take, fate), 0, 1, 2)
				_, err := c.TryLock(w.ctx, "x", WithTTL(time.Hour))
				w.ErrorIs(err, ErrNoQuorum)
				w.pass(fate.Request + ms)
				w.Empty(w.holding("x"))
			})
		})
	}
}

func TestP8AnAttemptThatWasNeverGrantedBlocksForOneTTLAtMost(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(oneWay(sim.Fate{Request: hop, Reply: sim.Lost}), 0, 1, 2)
		time.AfterFunc(ms, func() { c.route(silent, 0, 1, 2) })
		_, err := c.TryLock(w.ctx, "x", WithMinHold(time.Hour))
		w.ErrorIs(err, ErrNoQuorum)
		w.Len(w.holding("x"), 3)
		w.pass(simTTL)
		w.Empty(w.holding("x"))
	})
}

func TestCloseReleasesAFixedLeaseWhoseExtensionWasNeverConfirmed(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x", WithFixedLease(time.Second))
		c.route(when(node.Renew, sim.Fate{Request: hop, Reply: sim.Lost}), 0, 1, 2)
		w.Error(lease.Extend(w.ctx, time.Hour))
		w.pass(time.Minute)
		w.Len(w.holding("x"), 3)
		w.NoError(c.Close())
		w.Empty(w.holding("x"))
	})
}

func TestCloseGetsAReleaseThroughAfterABlip(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		c.route(refusing, 0, 1, 2)
		time.AfterFunc(300*ms, func() { c.route(nearby, 0, 1, 2) })
		w.ErrorIs(lease.Unlock(w.ctx), ErrNoQuorum)
		w.NoError(c.Close())
		w.LessOrEqual(len(w.holding("x")), 1)
	})
}

func TestP10ANodeThatMissedTheGrantGetsTheLockWhenItComesBack(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(silent, 2)
		lease := w.grab(c, "x", WithFixedLease(simGuard))
		w.pass(sim.Timeout + ms)
		c.route(nearby, 2)
		w.pass(500 * ms)
		w.Equal([]int{0, 1, 2}, w.holding("x"))
		w.NoError(lease.Err())
	})
}

func TestP10AFailedRoundRestoresTheLock(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.nodes[2].Plant("x", 200*ms)
		lease := w.grab(c, "x")
		w.nodes[0].Kill()
		w.pass(2 * simTTL)
		w.NoError(lease.Err())
	})
}

func TestAMinoritysWrongClockDoesNoLastingHarm(t *testing.T) {
	for _, wrong := range []time.Duration{8 * time.Hour, -8 * time.Hour} {
		inWorld(t, 3, func(w *world) {
			c, crashed := w.client(), w.client()
			w.nodes[0].StepClock(wrong)
			w.nodes[0].Restart()
			w.pass(2 * simGuard)
			// The wrong node is needed for a majority, before and after it is corrected.
			c.route(refusing, 1)
			for _, correction := range []time.Duration{0, -wrong} {
				w.nodes[0].StepClock(correction)
				lease, err := c.Lock(w.ctx, "x", WithWait(3*simGuard))
				w.NoError(err)
				w.InDelta(time.Now().UnixMicro(), lease.Token(), float64(simGuard.Microseconds()))
				w.NoError(lease.Unlock(w.ctx))
				if correction == 0 {
					w.grab(crashed, "x")
					crashed.route(silent, 0, 1, 2)
				}
			}
		})
	}
}

func TestADeadlineThatMeetsAnAttemptStillSaysLocked(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		clients := w.fleet(2, steady(10*ms))
		w.grab(clients[0], "x")
		var callers sync.WaitGroup
		for i := range 300 {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(w.ctx, time.Second+time.Duration(i)*ms)
				defer cancel()
				if _, err := clients[1].Lock(ctx, "x"); !errors.Is(err, ErrLocked) || errors.Is(err, ErrNoQuorum) {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	})
}

func TestFromDoErrLockedAndErrNoQuorumMeanThatTheWorkDidNotRun(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c, mine := w.client(), errors.New("mine")
		w.grab(w.client(), "other")
		err := c.Do(w.ctx, "x", func(ctx context.Context, _ *Lease) error {
			_, err := c.TryLock(ctx, "other")
			return errors.Join(mine, err)
		})
		w.ErrorIs(err, mine)
		w.ErrorContains(err, "already locked")
		w.NotErrorIs(err, ErrLocked)

		err = c.Do(w.ctx, "x", func(ctx context.Context, _ *Lease) error {
			c.route(refusing, 0, 1, 2)
			<-ctx.Done()
			return context.Cause(ctx)
		})
		w.ErrorIs(err, ErrLost)
		w.ErrorContains(err, "node0: connection refused")
		w.NotErrorIs(err, ErrNoQuorum)
	})
}

func TestWithWaitEndsOnTimeWhenAMajorityGoesSilent(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.fleet(1, steady(hop))[0]
		c.route(silent, 0, 1)
		began := time.Now()
		_, err := c.Lock(w.ctx, "x", WithWait(100*ms))
		w.ErrorIs(err, ErrNoQuorum)
		w.ErrorContains(err, "node1: no answer")
		w.Less(time.Since(began), 105*ms)
	})
}

func TestAShortWaitOnAFarLinkEndsWithinASecond(t *testing.T) {
	for name, opts := range map[string][]Option{
		"a take, and a round to agree on its token": {WithWait(100 * ms)},
		"a take, and a round for its minimum hold":  {WithWait(100 * ms), WithMinHold(time.Hour)},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				if len(opts) == 1 {
					w.raiseFence(time.Now().Add(simGuard).UnixMicro(), 0)
					w.raiseFence(time.Now().Add(2*simGuard).UnixMicro(), 1)
				}
				c := w.dial(w.nodes, func(int) sim.Route { return sim.Steady(150 * ms) })
				began := time.Now()
				if lease, err := c.Lock(w.ctx, "x", opts...); lease == nil {
					w.ErrorIs(err, ErrNoQuorum)
				}
				w.LessOrEqual(time.Since(began), time.Second)
			})
		})
	}
}

func TestOperatorsCallsRunSideBySideBesideAFrozenNode(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.nodes[0].Freeze()
		began := time.Now()
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() {
				if status, err := c.Status(w.ctx); err != nil || status.Voting != 2 {
					t.Error(status, err)
				}
			})
			callers.Go(func() {
				_, inspected := c.Inspect(w.ctx, "x")
				if _, listed := c.List(w.ctx, ""); inspected != nil || listed != nil {
					t.Error(inspected, listed)
				}
			})
		}
		callers.Wait()
		w.Less(time.Since(began), 2*600*ms)
	})
}

func TestUntilStopsWhenAReenteredLeaseIsUnlocked(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		outer := w.grab(c, "x", nil)
		inner, err := c.Lock(outer.Context(), "x")
		w.NoError(err)
		unlocked := time.Now()
		w.NoError(inner.Unlock(w.ctx))
		w.pass(2 * simTTL)
		w.Equal(unlocked, inner.Until())
		w.NoError(outer.Err())
	})
}

func TestCloseKeepsALockUntilItsCallbackHasReturnedOrItsLeaseWouldHaveEnded(t *testing.T) {
	for _, drain := range []time.Duration{time.Second, time.Hour} {
		inWorld(t, 3, func(w *world) {
			c, leading := w.client(), make(chan *Lease)
			go func() {
				_ = c.Lead(w.ctx, "x", func(ctx context.Context, lease *Lease) error {
					leading <- lease
					<-ctx.Done()
					doze(w.ctx, drain)
					return nil
				})
			}()
			lease := <-leading
			successor, want := w.await(w.client(), "x"), min(drain, time.Until(lease.Until()))
			began := time.Now()
			go func() { _ = c.Close() }()
			<-successor
			w.InDelta(want, time.Since(began), float64(15*ms))
		})
	}
}

func TestDoCallsThatReenterFromOneContextTakeTurns(t *testing.T) {
	for most, opts := range map[int64][]Option{1: {WithPermits(3)}, 20: {WithShared()}} {
		for _, opts := range [][]Option{opts, nil}[:1+1/most] {
			inWorld(t, 1, func(w *world) {
				c := w.client()
				var running, peak atomic.Int64
				w.NoError(c.Do(w.ctx, "x", func(ctx context.Context, _ *Lease) error {
					var siblings sync.WaitGroup
					for range 20 {
						siblings.Go(func() {
							_ = c.Do(ctx, "x", func(inner context.Context, _ *Lease) error {
								now := running.Add(1)
								defer running.Add(-1)
								time.Sleep(ms)
								peak.Store(max(now, running.Load(), peak.Load()))
								return c.Do(inner, "x", func(context.Context, *Lease) error { return nil }, opts...)
							}, opts...)
						})
					}
					siblings.Wait()
					return nil
				}, opts...))
				w.Equal(most > 1, peak.Load() > 1, fmt.Sprint(peak.Load(), " ran at once"))
				w.Positive(peak.Load())
			})
		}
	}
}

func TestDetachMakesACallWaitItsTurn(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x", WithLabel("first"))
		detached := Detach(lease.Context())
		_, err := c.TryLock(detached, "x")
		locked, ok := errors.AsType[*LockedError](err)
		w.True(ok, err)
		w.Equal("first", locked.Label)
		w.InDelta(simTTL, locked.TTL, float64(10*ms))
		w.NoError(lease.Unlock(w.ctx))
		w.Error(detached.Err())
	})
}

func TestAClientThatReachesOnlyAFastNodeDoesNotTakeItsTime(t *testing.T) {
	inWorldWith(t, []sim.Clock{{}, {}, {Offset: 8 * time.Hour}}, func(w *world) {
		c := w.dial(w.nodes, func(i int) sim.Route { return []sim.Route{refusing, refusing, nearby}[i] })
		w.pass(ms)
		w.ErrorIs(w.refused(c, "x"), ErrNoQuorum)
		c.route(nearby, 0, 1)
		w.pass(time.Second)
		w.InDelta(time.Now().UnixMicro(), w.grab(c, "x").Token(), float64(simGuard.Microseconds()))
	})
}

func TestALeftoverOnOneNodeDoesNotFailATryThatASlowNodeWouldGrant(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.nodes[0].Plant("x", time.Hour)
		c := w.dial(w.nodes, func(i int) sim.Route { return []sim.Route{nearby, nearby, sim.Steady(100 * ms)}[i] })
		w.grab(c, "x")
	})
}

func TestP10ANodeThatMissedRenewalsGetsTheLockWhenItComesBack(t *testing.T) {
	// Two leases are renewed as a bundle.
	for _, names := range [][]string{{"x"}, {"x", "y"}} {
		inWorld(t, 3, func(w *world) {
			c := w.client()
			var leases []*Lease
			for _, name := range names {
				leases = append(leases, w.grab(c, name))
			}
			c.route(refusing, 2)
			w.pass(simTTL + 50*ms)
			w.Equal([]int{0, 1}, w.holding("x"))
			c.route(nearby, 2)
			w.pass(500 * ms) // The next renewal is not due yet.
			w.nodes[1].Restart()
			w.pass(2 * simTTL)
			for _, lease := range leases {
				w.NoError(lease.Err())
			}
		})
	}
}

func TestAnOldRefusalDoesNotFailALaterCall(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.grab(c, "x", WithShared())
		writer := w.await(w.client(), "x", WithWait(100*ms))
		_, err := c.Lock(w.ctx, "x", WithShared(), WithWait(50*ms))
		w.ErrorIs(err, ErrLocked)
		w.Nil(<-writer)
		c.route(sim.Steady(5*ms), 0, 1, 2)
		_, err = c.Lock(w.ctx, "x", WithShared(), WithWait(ms))
		w.NoError(err)
	})
}

func TestP16ACallThatBeginsInAnOutageQueuesByTheNodesTime(t *testing.T) {
	// If the last node is slow to connect, the attempt that reaches a majority begins before the time is known.
	for _, last := range []sim.Route{refusing, sim.Steady(400 * ms)} {
		// Every client's clock is ten minutes ahead of the nodes'.
		inWorldWith(t, slices.Repeat([]sim.Clock{{Offset: -10 * time.Minute}}, 3), func(w *world) {
			held := w.grab(w.client(), "x")
			early := w.dial(w.nodes, func(i int) sim.Route { return []sim.Route{refusing, refusing, last}[i] })
			first := w.await(early, "x")
			early.route(nearby, 0, 2)
			w.pass(2 * time.Second)
			early.route(nearby, 1)
			second := w.await(w.client(), "x")
			w.NoError(held.Unlock(w.ctx))
			w.pass(time.Second)
			w.Len(first, 1)
			w.Empty(second)
		})
	}
}

func TestCloseWaitsForAReleaseThatIsBeingSent(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		// Unlock is held up as it leaves its line, just before it sends the release.
		c.lines.mu.Lock()
		var calls sync.WaitGroup
		for _, call := range []func() error{func() error { return lease.Unlock(w.ctx) }, c.Close} {
			calls.Go(func() { _ = call() })
			for range 10_000 {
				runtime.Gosched()
			}
		}
		c.lines.mu.Unlock()
		calls.Wait()
		w.Empty(w.holding("x"))
	})
}
