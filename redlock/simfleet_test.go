package redlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
	"github.com/quorumlock/quorumlock/internal/waitq"
)

// The tests in this file show rule P16 among many processes that are far from the
// nodes. Time is virtual, so they count round trips and do not measure the machine.

// fleet returns n clients that have connected, with route(client, node).
func (w *world) fleet(n int, route func(client, node int) sim.Route) (clients []*simClient) {
	for client := range n {
		c := w.dial(w.nodes, func(i int) sim.Route { return route(client, i) })
		c.nodes.Listen()
		clients = append(clients, c)
	}
	w.pass(2 * time.Second)
	return clients
}

func steady(delay time.Duration) func(int, int) sim.Route {
	return func(int, int) sim.Route { return sim.Steady(delay) }
}

// jittery makes each message take from delay to twice that.
func jittery(delay time.Duration) func(int, int) sim.Route {
	return func(client, node int) sim.Route {
		return sim.Weather{Delay: delay}.Route(uint64(client*100 + node))
	}
}

// contend has each client take "x" over and over for d, holding 1 ms and resting 5 ms. It
// returns how many grants each had.
func (w *world) contend(clients []*simClient, d time.Duration, opts ...Option) []int {
	ctx, cancel := context.WithTimeout(w.ctx, d)
	defer cancel()
	counts := make([]int, len(clients))
	var running sync.WaitGroup
	for i, c := range clients {
		running.Go(func() {
			for doze(ctx, 5*ms) {
				_ = c.Do(ctx, "x", func(context.Context, *Lease) error {
					counts[i]++
					time.Sleep(ms)
					return nil
				}, opts...)
			}
		})
	}
	running.Wait()
	w.pass(time.Second)
	return counts
}

// grants returns how many grants contend made, and requires that every client had its share.
func (w *world) grants(clients []*simClient, d time.Duration, opts ...Option) (total int) {
	counts := w.contend(clients, d, opts...)
	for _, count := range counts {
		total += count
	}
	for i, count := range counts {
		w.GreaterOrEqual(count, total/len(clients)/2, "client %d of %v", i, counts)
	}
	w.t.Logf("%d clients: %d grants in %v", len(clients), total, d)
	return total
}

func TestP16ALockChangesHandsInOneRoundTrip(t *testing.T) {
	inWorld(t, 5, func(w *world) {
		clients := w.fleet(2, steady(10*ms))
		lease := w.grab(clients[0], "x")
		waiting := w.await(clients[1], "x")
		w.pass(100 * ms)
		began := time.Now()
		go func() { _ = lease.Unlock(w.ctx) }()
		next := <-waiting
		w.Equal(20*ms, time.Since(began))
		w.Greater(next.Token(), lease.Token())
		w.pass(30 * ms)
		w.Greater(time.Until(next.Until()), simTTL-100*ms, "it has been renewed at once")
	})
}

func TestP16AFixedLeaseThatWaitedHasItsFullTime(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease, waiting := w.grab(w.client(), "x"), w.await(w.client(), "x", WithFixedLease(simGuard))
		w.pass(time.Second)
		w.NoError(lease.Unlock(w.ctx))
		w.Greater(time.Until((<-waiting).Until()), simGuard-50*ms)
	})
}

func TestP16AHotLockTakesOneRoundTripAGrant(t *testing.T) {
	inWorld(t, 5, func(w *world) {
		// A round trip is 6 ms on average, and the hold is 1 ms.
		w.Greater(w.grants(w.fleet(16, jittery(2*ms)), time.Second), 125)
	})
}

func TestP16AsManySimultaneousTriesWinAsThereIsRoomFor(t *testing.T) {
	for _, permits := range []int{1, 4} {
		t.Run(fmt.Sprint(permits), func(t *testing.T) {
			inWorld(t, 5, func(w *world) {
				clients := w.fleet(16, jittery(10*ms))
				for tick := range int(simSetting(t, "QUORUMLOCK_SIM_TICKS", "12")) {
					var winners atomic.Int64
					var tries sync.WaitGroup
					for i, c := range clients {
						tries.Go(func() {
							time.Sleep(time.Duration(i*(tick%4)) * ms / 2)
							lease, err := c.TryLock(w.ctx, fmt.Sprint("tick", tick), WithPermits(permits), WithMinHold(simTTL))
							if err == nil {
								winners.Add(1)
								err = lease.Unlock(w.ctx)
							}
							if err != nil && !errors.Is(err, ErrLocked) {
								t.Error(err)
							}
						})
					}
					tries.Wait()
					w.EqualValues(permits, winners.Load(), "tick %d", tick)
				}
			})
		})
	}
}

func TestP16ACrowdGetsAtLeastHalfThePermitsThatTenClientsDo(t *testing.T) {
	inWorld(t, 5, func(w *world) {
		clients := w.fleet(40, jittery(2*ms))
		few := w.grants(clients[:10], time.Second/2, WithPermits(10))
		w.Greater(2*w.grants(clients, time.Second/2, WithPermits(10)), few)
	})
}

func TestP16WithAPermitEachNobodyWaits(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		clients := w.fleet(30, steady(10*ms))
		// Clients start on random permits, and move until each has its own.
		w.contend(clients, time.Second, WithPermits(30))
		readers := w.grants(clients, time.Second/2, WithShared())
		// Permits share a fence, so their tokens may need a second round. If all do, a client
		// has time for 7 grants where a reader has 11. To wait for a holder as well would leave it 5.
		w.Greater(11*w.grants(clients, time.Second/2, WithPermits(30)), 6*readers)
	})
}

func TestP16TakesThatMeetOnBusyPermitsScatter(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		const permits, roundTrip = 200, 20 * ms
		clients := w.fleet(2, steady(roundTrip/2))
		w.pass(time.Second)
		for _, c := range clients {
			*c.lines.favourite(lockID{keys: "x"}) = 0
			began := time.Now()
			var callers sync.WaitGroup
			for range permits / 4 {
				callers.Go(func() { _, _ = c.Lock(w.ctx, "x", WithPermits(permits)) })
			}
			callers.Wait()
			w.Equal(permits/4, c.lines.byLock[lockID{keys: "x", permits: permits}].Count(waitq.Holding))
			w.Less(time.Since(began), 20*roundTrip)
		}
	})
}

func TestP16ASlowNodeCostsNoMoreThanADeadOne(t *testing.T) {
	rate := func(third sim.Route) (grants int) {
		inWorld(t, 3, func(w *world) {
			grants = w.grants(w.fleet(8, func(client, node int) sim.Route {
				if node == 2 {
					return third
				}
				return jittery(hop)(client, node)
			}), time.Second)
		})
		return grants
	}
	if slow, dead := rate(sim.Steady(100*ms)), rate(refusing); 100*slow < 95*dead {
		t.Errorf("%d grants with a slow node, and %d with a dead one", slow, dead)
	}
}

func TestP16SeveralNamesAreGrantedAmongOverlappingTurns(t *testing.T) {
	for _, hold := range []time.Duration{20 * ms, time.Second} {
		inWorld(t, 3, func(w *world) {
			ctx, stop := context.WithCancel(w.ctx)
			var hogs sync.WaitGroup
			defer hogs.Wait()
			defer stop()
			for _, name := range []string{"a", "b", "a", "b"} {
				c := w.client()
				hogs.Go(func() {
					for ctx.Err() == nil {
						_ = c.Do(ctx, name, func(ctx context.Context, _ *Lease) error { doze(ctx, hold); return nil })
					}
				})
				w.pass(hold / 2)
			}
			_, err := w.client().LockAll(w.ctx, []string{"a", "b"}, WithWait(8*hold))
			w.NoError(err)
		})
	}
}

func TestP16AWaiterForSeveralNamesDeadlocksNoHolder(t *testing.T) {
	for _, order := range []string{"the holder came first", "the holder passed the waiter"} {
		t.Run(order, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				x, y := w.client(), w.client()
				first := w.grab(x, "c")
				all := make(chan *Lease, 1)
				go func() {
					lease, _ := y.LockAll(w.ctx, []string{"a", "b", "c"}, WithFair())
					all <- lease
				}()
				w.pass(time.Second)
				a := w.grab(x, "a")
				if order == "the holder passed the waiter" {
					w.NoError(first.Unlock(w.ctx))
					w.pass(10 * ms)
				}
				b, err := x.Lock(w.ctx, "b", WithFair(), WithWait(2*time.Second))
				w.NoError(err)
				_ = errors.Join(first.Unlock(w.ctx), a.Unlock(w.ctx), b.Unlock(w.ctx))
				w.pass(100 * ms)
				w.Len(all, 1)
			})
		})
	}
}

func TestP16NoLaterTryPassesAWaiter(t *testing.T) {
	inWorld(t, 5, func(w *world) {
		clients := w.fleet(5, jittery(2*ms))
		lease := w.grab(clients[0], "x")
		waiting := w.await(clients[1], "x", WithFair())
		w.pass(10 * ms)
		ctx, stop := context.WithTimeout(w.ctx, 300*ms)
		defer stop()
		var tries sync.WaitGroup
		for _, c := range clients {
			tries.Go(func() {
				for ctx.Err() == nil {
					if _, err := c.TryLock(ctx, "x"); err == nil {
						t.Error("a try has passed the waiter")
					}
				}
			})
		}
		w.pass(100 * ms)
		w.NoError(lease.Unlock(w.ctx))
		tries.Wait()
		w.Len(waiting, 1)
	})
}

func TestP16ATTLThatIsTooShortForTheLinkBlocksNobodyElse(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.fleet(1, steady(20*ms))[0]
		w.await(c, "x", WithTTL(MinTTL))
		_, err := c.Lock(w.ctx, "x", WithWait(time.Second))
		w.NoError(err)
	})
}

func TestP10AHolderGetsBackANodeThatAWaiterHasTaken(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(refusing, 2)
		lease := w.grab(c, "x")
		w.await(w.client(), "x")
		c.route(nearby, 2)
		w.pass(simTTL)
		w.nodes[0].Kill()
		w.pass(2 * simTTL)
		w.NoError(lease.Err())
	})
}

func TestP16OnlyTheNextInLineLooksWhetherATurnHasLapsed(t *testing.T) {
	const crowd = 40
	inWorld(t, 1, func(w *world) {
		clients := w.fleet(crowd+1, steady(hop))
		held := w.grab(clients[0], "x")
		ctx, stop := context.WithCancel(w.ctx)
		var waiters sync.WaitGroup
		defer waiters.Wait()
		defer stop()
		// The first waiter is summoned but slow to come, and the others queue behind it.
		waiters.Go(func() { _, _ = clients[1].LockAll(ctx, []string{"x", "y"}) })
		w.pass(10 * ms)
		clients[1].route(sim.Steady(time.Second), 0)
		w.NoError(held.Unlock(w.ctx))
		before := len(w.executed(0, node.Take))
		for _, c := range clients[2:] {
			waiters.Go(func() { _, _ = c.Lock(ctx, "x") })
			w.pass(ms)
		}
		w.pass(500 * ms)
		w.Less(len(w.executed(0, node.Take))-before, crowd+crowd/4)
	})
}
