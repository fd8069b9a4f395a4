package redlock

import (
	"context"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
)

// The tests in this file show the rarer ways in which an attempt or a lease ends,
// and that none of them leaves a key behind (P8, P12).

func TestP8AGrantThatComesTooLateIsReleased(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(when(node.Take, sim.Fate{Request: time.Second, Reply: hop}), 0, 1, 2)
		_, err := c.TryLock(w.ctx, "x", WithTTL(time.Second))
		w.ErrorIs(err, errSlow)
		w.pass(ms)
		w.Empty(w.holding("x"))
	})
}

func TestP8AHandoverToAWaiterThatIsLeavingIsReleased(t *testing.T) {
	// The waiter may or may not have run between the cancellation and the handover.
	for range 50 {
		inWorld(t, 1, func(w *world) {
			c := w.client()
			lease := w.grab(c, "x")
			ctx, cancel := context.WithCancel(w.ctx)
			failed := make(chan error)
			go func() {
				_, err := c.Lock(ctx, "x")
				failed <- err
			}()
			w.pass(ms)
			cancel()
			w.NoError(lease.Unlock(w.ctx))
			w.ErrorIs(<-failed, context.Canceled)
			w.pass(ms)
			w.Empty(w.holding("x"))
		})
	}
}

func TestP8ATakeThatIsStillUnsentIsDropped(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		w.nodes[0].Freeze()
		w.await(c, "under way")
		ctx, cancel := context.WithTimeout(w.ctx, 10*ms)
		defer cancel()
		_, err := c.Lock(ctx, "x")
		w.ErrorIs(err, context.DeadlineExceeded)
		w.nodes[0].Thaw()
		w.pass(ms)
		w.Len(w.executed(0, node.Take), 1)
		w.Empty(w.holding("x"))
	})
}

func TestP12ANodeThatHasNotAnsweredIsReleasedToo(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(when(node.Take, sim.Fate{Request: hop, Reply: 20 * ms}), 2)
		w.NoError(w.grab(c, "x").Unlock(w.ctx))
		w.Equal([]int{2}, w.holding("x"))
		w.pass(20 * ms)
		w.Empty(w.holding("x"))
	})
}
