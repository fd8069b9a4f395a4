package redlock

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// The tests in this file show how permits pass among the goroutines of one client.

func TestP16LocalWaitersForPermitsDoNotStarveAnotherClient(t *testing.T) {
	const permits, locals = 4, 400
	for name, test := range map[string]struct {
		hold time.Duration
		// ahead is how many more local grants there may be than those who came first.
		ahead int64
	}{
		"short holds": {ms, 2 * permits},
		"long holds":  {100 * ms, 2 * permits},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				crowded, other := w.client(), w.client()
				ctx, stop := context.WithCancel(w.ctx)
				var workers sync.WaitGroup
				defer workers.Wait()
				defer stop()
				var grants atomic.Int64
				work := func(ctx context.Context, _ *Lease) error {
					grants.Add(1)
					time.Sleep(test.hold)
					return ctx.Err()
				}
				for range locals {
					workers.Go(func() {
						for ctx.Err() == nil {
							_ = crowded.Do(ctx, "x", work, WithPermits(permits))
						}
					})
				}
				w.pass(10 * test.hold)
				before := grants.Load()
				w.Positive(before)
				_, err := other.Lock(w.ctx, "x", WithPermits(permits), WithWait(3*locals*test.hold))
				w.NoError(err)
				w.LessOrEqual(grants.Load()-before, locals+test.ahead)
			})
		})
	}
}

func TestP14PermitsAreHandedOverSideBySide(t *testing.T) {
	const permits, waiters, roundTrip = 8, 120, 2 * hop
	inWorld(t, 3, func(w *world) {
		c, other := w.client(), w.client()
		var leases []*Lease
		for range permits {
			leases = append(leases, w.grab(other, "x", WithPermits(permits)))
		}
		var workers sync.WaitGroup
		var grants atomic.Int64
		for range waiters {
			workers.Go(func() {
				_ = c.Do(w.ctx, "x", func(context.Context, *Lease) error {
					grants.Add(1)
					time.Sleep(roundTrip)
					return nil
				}, WithPermits(permits))
			})
		}
		w.pass(100 * ms)
		// The permit that is left keeps a contender asking, who must not hold up the rest.
		began := time.Now()
		for _, lease := range leases[1:] {
			go func() { _ = lease.Unlock(w.ctx) }()
		}
		workers.Wait()
		w.EqualValues(waiters, grants.Load())
		w.Less(int(time.Since(began)/roundTrip), waiters, "one at a time would take a round trip each")
	})
}

func TestP16AWaiterTakesTheOfferOfANodeThatItCannotDoWithout(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		cutOff, c := w.client(), w.client()
		lease := w.grab(cutOff, "x", WithPermits(2), WithTTL(time.Hour))
		cutOff.route(refusing, 2)
		w.NoError(lease.Unlock(w.ctx))
		// The permit is free on two nodes, but one of them does not vote.
		w.nodes[0].Restart()
		w.grab(c, "y")
		w.pass(500 * ms)
		*c.lines.favourite(lockID{keys: "x"}) = lease.Permit()
		next, err := c.Lock(w.ctx, "x", WithPermits(2), WithWait(time.Second))
		w.NoError(err)
		w.NotEqual(lease.Permit(), next.Permit())
	})
}

func TestP16ATryEndsAtOnceThoughTheHoldersCameInOneMicrosecond(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		const permits = 8
		holder, c := w.client(), w.client()
		var callers sync.WaitGroup
		for range permits {
			callers.Go(func() { _, _ = holder.Lock(w.ctx, "x", WithPermits(permits)) })
		}
		callers.Wait()
		w.pass(ms)
		began := time.Now()
		_, err := c.TryLock(w.ctx, "x", WithPermits(permits))
		w.ErrorIs(err, ErrLocked)
		w.Equal(2*hop, time.Since(began))
	})
}
