package redlock

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
	"github.com/quorumlock/quorumlock/internal/waitq"
)

// The tests in this file show rule P16 of docs/protocol.md, and the client under load.

func TestP16OneContenderAsksForAProcess(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.grab(w.client(), "x")
		c := w.client()
		w.await(c, "x")
		asked := len(w.executed(0, node.Take))
		for range 20 {
			w.await(c, "x")
		}
		w.Len(w.executed(0, node.Take), asked)
	})
}

func TestP16WaitersAreGrantedOneAtATimeInOrder(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease := w.grab(w.client(), "x")
		var line []<-chan *Lease
		for range 5 {
			line = append(line, w.await(w.client(), "x", WithFair()))
		}
		for _, next := range line {
			asked := len(w.executed(0, node.Take))
			w.NoError(lease.Unlock(w.ctx))
			w.pass(ms)
			w.Len(next, 1)
			w.Len(w.executed(0, node.Take), asked, "the release has granted")
			lease = <-next
		}
	})
}

func TestP16AWaiterNeedsNoWakeUp(t *testing.T) {
	deaf := func(ops []*node.Op) sim.Fate {
		if len(ops) == 0 {
			return sim.Fate{Reply: sim.Lost}
		}
		return nearby(ops)
	}
	t.Run("the holder expires", func(t *testing.T) {
		inWorld(t, 3, func(w *world) {
			w.grab(w.client(), "x", WithFixedLease(500*ms))
			waiting := w.await(w.client(), "x")
			w.pass(500 * ms)
			w.Len(waiting, 1)
		})
	})
	t.Run("the wake-up is lost", func(t *testing.T) {
		inWorld(t, 3, func(w *world) {
			lease, c := w.grab(w.client(), "x", WithTTL(time.Hour)), w.client()
			waiting := w.await(c, "x")
			c.route(deaf, 0, 1, 2)
			w.NoError(lease.Unlock(w.ctx))
			w.pass(100 * ms)
			w.Empty(waiting)
			w.pass(waitq.RefreshEvery)
			w.Len(waiting, 1)
		})
	})
}

func TestP16AWaiterWithoutAMajorityGivesUpItsPlace(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease, cutOff, next := w.grab(w.client(), "x"), w.client(), w.client()
		w.await(cutOff, "x", WithFair())
		waiting := w.await(next, "x", WithFair())
		// The next waiter needs node 2, where the first could keep its place for good.
		cutOff.route(refusing, 0, 1)
		next.route(refusing, 0)
		w.NoError(lease.Unlock(w.ctx))
		w.pass(node.PlaceLease + waitq.RefreshEvery)
		w.Len(waiting, 1)
	})
}

func TestP16AReaderThatIsGrantedBeforeItHearsSoKeepsNoReaderOut(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c, other := w.client(), w.client()
		writer := w.grab(other, "x")
		c.route(func(ops []*node.Op) sim.Fate {
			if len(ops) == 0 {
				return sim.Fate{Request: hop, Reply: 100 * ms} // wake-ups come late
			}
			return nearby(ops)
		}, 0, 1, 2)
		waiting := w.await(c, "x", WithShared())
		w.pass(10 * ms)
		w.NoError(writer.Unlock(w.ctx))
		w.grab(c, "x", WithShared())
		w.NotNil(<-waiting)
	})
}

func TestWithWaitGivesUpEvenAsARoundEnds(t *testing.T) {
	// The deadline and the answers of a stale first round come at one instant, and
	// either may be seen first. The second round is refused.
	for range 50 {
		inWorld(t, 2, func(w *world) {
			c := w.client()
			plant := func(ttl time.Duration) {
				for _, n := range w.nodes {
					n.Plant("x", ttl)
				}
			}
			w.raiseFence(time.Now().Add(simGuard).UnixMicro(), 0) // so that the two tokens differ
			plant(time.Hour)
			deadline := time.Now().Add(time.Second)
			time.AfterFunc(100*ms, func() {
				plant(1)
				c.route(func([]*node.Op) sim.Fate {
					if left := time.Until(deadline); left > 0 {
						return sim.Fate{Request: 2 * ms, Reply: left - 2*ms}
					}
					plant(time.Hour)
					return nearby(nil)
				}, 0, 1)
			})
			ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
			defer cancel()
			_, err := c.Lock(ctx, "x", WithSpin(), WithWait(time.Second))
			w.ErrorIs(err, ErrLocked)
			w.WithinDuration(deadline, time.Now(), 10*ms)
		})
	}
}

func TestRenewalsGoAheadOfAFloodOfTakes(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		w.grab(c, "x")
		w.nodes[0].Freeze()
		w.await(c, "under way")
		var flood sync.WaitGroup
		for i := range 16 {
			flood.Go(func() { _, _ = c.LockAll(w.ctx, manyNames(i)) })
		}
		w.pass(simTTL / 3)
		before := len(w.nodes[0].Log())
		w.nodes[0].Thaw()
		flood.Wait()
		w.Equal(node.Renew, w.nodes[0].Log()[before+1].Kind, "it is next after the take that was under way")
	})
}

// manyNames returns enough names to fill a batch.
func manyNames(group int) (names []string) {
	for i := range 256 {
		names = append(names, strconv.Itoa(group)+"/"+strconv.Itoa(i))
	}
	return names
}

func TestAFullQueueRefusesTakesButNotRenewals(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		w.nodes[0].Freeze()
		w.await(c, "under way")
		filler := &node.Op{Kind: node.Take, Mode: node.Exclusive, TTL: 1, Claim: &node.Claim{Owner: "filler", Keys: []string{"filler"}}}
		for range MaxQueued {
			c.nodes.Send(c.nodes.All(), filler)
		}
		began := time.Now()
		_, err := c.Lock(w.ctx, "one too many")
		w.ErrorIs(err, ErrOverloaded)
		w.Zero(time.Since(began))

		time.AfterFunc(ms, func() {
			filler.Claim.End()
			w.nodes[0].Thaw()
		})
		w.NoError(lease.Verify(w.ctx))
	})
}

func TestAFrozenNodeIsSparedTheLocksThatCameAndWent(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.nodes[2].Freeze()
		for range 500 {
			w.NoError(c.Do(w.ctx, "x", func(context.Context, *Lease) error { return nil }))
		}
		w.nodes[2].Thaw()
		w.pass(time.Second)
		w.Len(w.nodes[2].Log(), 2, "the take that was under way, and its release")
	})
}

func TestLeadNeverRunsTwoLeaders(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		terms := make(chan *Lease, 3)
		lead := func(ctx context.Context, lease *Lease) error {
			terms <- lease
			<-ctx.Done()
			return ctx.Err()
		}
		first, second := w.client(), w.client()
		go func() { _ = first.Lead(w.ctx, "x", lead) }()
		deposed := <-terms
		go func() { _ = second.Lead(w.ctx, "x", lead) }()
		w.pass(2 * simTTL)
		w.Empty(terms)
		first.route(silent, 0, 1, 2)
		w.Greater((<-terms).Token(), deposed.Token())
		w.ErrorIs(deposed.Err(), ErrLost)
	})
}
