package redlock

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
)

// The tests in this file show rule P17 of docs/protocol.md, and Watch.

func TestP17ExactlyOneOfManyResumesATicket(t *testing.T) {
	for name, kind := range map[string]struct {
		names   []string
		permits int
	}{"exclusive": {[]string{"x"}, 1}, "several names": {[]string{"a b/\xff+", "x"}, 1}, "permit": {[]string{"x"}, 2}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 5, func(w *world) {
				workers, web := w.fleet(8, jittery(5*ms)), w.client()
				var option Option
				if kind.permits > 1 {
					option = WithPermits(kind.permits)
					w.grab(w.client(), "x", WithPermits(kind.permits))
				}
				first, err := web.LockAll(w.ctx, kind.names, option)
				w.NoError(err)
				rival := w.await(w.client(), "x", WithPermits(kind.permits))
				ticket, err := first.HandOver(w.ctx, time.Minute)
				w.NoError(err)
				w.Regexp(`^[\w./%:~-]{20,60}$`, ticket)
				w.ErrorIs(first.Err(), ErrReleased)
				w.NoError(web.Close())
				w.pass(2 * simTTL)

				leases := make(chan *Lease, len(workers))
				var resuming sync.WaitGroup
				for _, c := range workers {
					resuming.Go(func() {
						if lease, err := c.Resume(w.ctx, " "+ticket+"\r\n"); err == nil {
							leases <- lease
						} else if !errors.Is(err, ErrLost) {
							t.Error(err)
						}
					})
				}
				resuming.Wait()
				w.Len(leases, 1)
				second := <-leases
				w.Greater(second.Token(), first.Token())
				w.Equal(first.Names(), second.Names())
				w.Equal(first.Permit(), second.Permit())
				w.Empty(rival, "the name was never free")

				w.NoError(second.Unlock(w.ctx))
				third := <-rival
				_, err = workers[0].Resume(w.ctx, ticket)
				w.ErrorIs(err, ErrLost)
				w.NoError(third.Verify(w.ctx))
			})
		})
	}
}

func TestP17ATicketOutlivesARollingRestartButWorksOnlyOnce(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c, worker := w.client(), w.client()
		ticket, err := w.grab(c, "x").HandOver(w.ctx, time.Hour)
		w.NoError(err)
		w.restartInTurn(c)
		// Node 2 keeps the ticket's entry, and is the first to pass on what it has.
		worker.route(refusing, 2)
		lease, err := worker.Resume(w.ctx, ticket)
		w.NoError(err)
		w.NoError(errors.Join(lease.Unlock(w.ctx), worker.Close()))
		w.restartInTurn(c)
		_, err = c.Resume(w.ctx, ticket)
		w.ErrorIs(err, ErrLost)
		w.grab(c, "x")
	})
}

func TestP17ATicketCanBeTriedAgainAfterAnOutage(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c, rival := w.client(), w.client()
		ticket, err := w.grab(c, "x").HandOver(w.ctx, time.Hour)
		w.NoError(err)
		waiting := w.await(rival, "x")
		c.route(func(ops []*node.Op) sim.Fate {
			if len(ops) > 0 && ops[0].Kind == node.Take && ops[0].Heir != "" {
				return sim.Fate{Request: hop, Reply: sim.Lost}
			}
			return nearby(ops)
		}, 0, 1)
		_, err = c.Resume(w.ctx, ticket)
		w.ErrorIs(err, ErrNoQuorum)
		w.pass(time.Second)
		w.Empty(waiting)
		_, err = rival.Resume(w.ctx, ticket)
		w.NoError(err)
	})
}

func TestP17ATicketOnABareMajorityOutlivesOneOfItsNodes(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(refusing, 2)
		first := w.grab(c, "x")
		ticket, err := first.HandOver(w.ctx, time.Hour)
		w.NoError(err)
		waiting := w.await(w.client(), "x")
		w.pass(simTTL)
		w.nodes[0].Kill()
		second, err := w.client().Resume(w.ctx, ticket)
		w.NoError(err)
		w.Greater(second.Token(), first.Token())
		w.Empty(waiting)
	})
}

func TestP17AWorkerThatFailedDoesNotMakeATicketSeemUsed(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		failing := w.client()
		ticket, err := w.grab(w.client(), "x").HandOver(w.ctx, time.Hour)
		w.NoError(err)
		failing.route(oneWay(sim.Fate{Request: hop, Reply: sim.Lost}), 0, 1, 2)
		time.AfterFunc(ms, func() { failing.route(silent, 0, 1, 2) })
		_, err = failing.Resume(w.ctx, ticket)
		w.ErrorIs(err, ErrNoQuorum)

		// The second worker misses a node, which is told when it comes back.
		worker := w.client()
		worker.route(refusing, 0)
		worker.links[0].Reset()
		lease, err := worker.Resume(w.ctx, ticket)
		w.NoError(err)
		w.NoError(lease.Unlock(w.ctx))
		worker.route(nearby, 0)
		w.pass(time.Second)
		w.Empty(w.holding("x"))
	})
}

func TestP17WhatCannotBeHandedOverOrResumedIsRefused(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		reader, outer := w.grab(c, "read", WithShared()), w.grab(c, "x")
		inner, err := c.Lock(outer.Context(), "x")
		w.NoError(err)
		for _, lease := range []*Lease{reader, outer, inner} {
			_, err := lease.HandOver(w.ctx, time.Second)
			w.ErrorIs(err, ErrInvalid)
			w.NoError(lease.Err())
		}
		w.NoError(inner.Unlock(w.ctx))
		ticket, err := outer.HandOver(w.ctx, time.Second)
		w.NoError(err)
		for _, bad := range []string{"", "x", ticket[:len(ticket)-2], ticket + "%"} {
			_, err = c.Resume(w.ctx, bad)
			w.ErrorIs(err, ErrInvalid)
		}
		w.pass(time.Second + ms)
		_, err = c.Resume(w.ctx, ticket)
		w.ErrorIs(err, ErrLost)
		w.grab(c, "x")
	})
}

// terms delivers the token of each holder of "x" that c sees, 0 for none, and -1 for an outage.
func (w *world) terms(ctx context.Context, c *simClient) <-chan int64 {
	terms := make(chan int64, 16)
	go func() {
		for info, err := range c.Watch(ctx, "x") {
			switch {
			case err != nil:
				terms <- -1
			case info.Held():
				terms <- info.Holders[0].Token
			default:
				terms <- 0
			}
		}
	}()
	return terms
}

func TestWatchShowsAChangeWithinARoundTripAndACrashWhenItsTTLEnds(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		clients := w.fleet(3, steady(10*ms))
		terms := w.terms(w.ctx, clients[0])
		w.Zero(<-terms)
		w.nodes[2].Freeze()
		w.pass(time.Second)
		first, err := clients[1].Lock(w.ctx, "x")
		w.NoError(err)
		began := time.Now()
		w.Equal(first.Token(), <-terms)
		w.LessOrEqual(time.Since(began), 20*ms)

		waiting := w.await(clients[2], "x")
		w.pass(2 * simTTL)
		w.Empty(terms, "a renewal is no change")
		w.NoError(first.Unlock(w.ctx))
		second := <-waiting
		w.Equal(second.Token(), <-terms)

		w.pass(100 * ms)
		clients[2].route(silent, 0, 1, 2)
		w.Zero(<-terms)
		w.InDelta(0, time.Since(second.Until()), float64(100*ms))
	})
}

func TestWatchGoesOnThroughAnOutage(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		terms := w.terms(w.ctx, c)
		w.Zero(<-terms)
		c.route(refusing, 0, 1)
		w.EqualValues(-1, <-terms)
		lease := w.grab(w.client(), "x")
		w.pass(time.Minute)
		c.route(nearby, 0, 1)
		w.Equal(lease.Token(), <-terms)
		w.NoError(c.Close())
		w.EqualValues(-1, <-terms)
	})
}

func TestHandingOverALeaseThatHasEndedFreesItsName(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease := w.grab(w.client(), "x", WithFixedLease(time.Hour), WithMaxHold(time.Second))
		w.pass(2 * time.Second)
		_, err := lease.HandOver(w.ctx, time.Minute)
		w.ErrorIs(err, ErrMaxHold)
		w.pass(ms)
		w.Empty(w.holding("x"))
	})
}

func TestAFailedHandoverKeepsTheMinimumHold(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		lease := w.grab(w.client(), "x", WithMinHold(time.Minute))
		ended, end := context.WithCancel(w.ctx)
		end()
		_, err := lease.HandOver(ended, time.Hour)
		w.ErrorIs(err, context.Canceled)
		w.pass(ms)
		for _, n := range w.nodes {
			_, left := n.Owners("x")
			w.InDelta(time.Minute, left, float64(10*ms))
		}
	})
}

func TestResumeEndsOnTimeBehindAResumerThatHasDied(t *testing.T) {
	for name, limit := range map[string]func(*world) Option{
		"WithWait": func(*world) Option { return WithWait(100 * ms) },
		"WithLifetime": func(w *world) Option {
			lifetime, cancel := context.WithTimeout(w.ctx, 100*ms)
			w.t.Cleanup(cancel)
			return WithLifetime(lifetime)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				c, dead := w.client(), w.client()
				ticket, err := w.grab(c, "x").HandOver(w.ctx, time.Minute)
				w.NoError(err)
				dead.route(oneWay(sim.Fate{Request: hop, Reply: sim.Lost}), 0, 1, 2)
				go func() { _, _ = dead.Resume(w.ctx, ticket) }()
				w.pass(ms)
				dead.route(silent, 0, 1, 2)
				began := time.Now()
				_, err = c.Resume(w.ctx, ticket, limit(w))
				w.Error(err)
				w.NotErrorIs(err, ErrLost)
				w.Less(time.Since(began), 150*ms)
			})
		})
	}
}

func TestResumeEndsOnTimeWhileTheNodesAreSilent(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		ticket, err := w.grab(c, "x").HandOver(w.ctx, time.Minute)
		w.NoError(err)
		c.route(silent, 0, 1)
		began := time.Now()
		_, err = c.Resume(w.ctx, ticket, WithWait(100*ms))
		w.ErrorIs(err, ErrNoQuorum)
		w.LessOrEqual(time.Since(began), time.Second)
	})
}

func TestResumeReturnsByItsDeadlineWhicheverRoundThatMeets(t *testing.T) {
	for limit := 100 * ms; limit < time.Second; limit += 200 * ms {
		inWorld(t, 3, func(w *world) {
			ticket, err := w.grab(w.client(), "x").HandOver(w.ctx, time.Minute)
			w.NoError(err)
			c := w.fleet(1, steady(100*ms))[0]
			ctx, cancel := context.WithTimeout(w.ctx, limit)
			defer cancel()
			began := time.Now()
			_, _ = c.Resume(ctx, ticket)
			w.LessOrEqual(time.Since(began), limit)
		})
	}
}

func TestP17AHandoverFirstRestoresANodeThatMissedRenewals(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		c.route(refusing, 0)
		w.pass(simTTL + 50*ms)
		c.route(nearby, 0)
		c.route(refusing, 1)
		_, err := lease.HandOver(w.ctx, time.Minute)
		w.NoError(err)
	})
}

func TestAFailedHandoverNamesTheNodeThatLacksTheLock(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.nodes[0].Plant("x", time.Hour)
		lease := w.grab(c, "x")
		c.route(when(node.Release, refusing([]*node.Op{nil})), 1)
		_, err := lease.HandOver(w.ctx, time.Minute)
		w.ErrorIs(err, ErrNoQuorum)
		w.ErrorContains(err, "node0: it does not have the lock")
	})
}

// A pausingContext stops its user for a second on finding that it has ended.
type pausingContext struct{ context.Context }

func (c pausingContext) Err() error {
	err := c.Context.Err()
	if err != nil {
		time.Sleep(time.Second)
	}
	return err
}

func TestCloseWaitsForAFailedHandoverToBeUndone(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		c.route(sim.Steady(5*ms), 0, 1, 2)
		ctx, cancel := context.WithCancel(w.ctx)
		failed := make(chan error)
		go func() {
			_, err := lease.HandOver(pausingContext{ctx}, time.Hour)
			failed <- err
		}()
		w.pass(ms)
		cancel()
		w.NoError(c.Close())
		w.Error(<-failed)
		w.Empty(w.holding("x"))
	})
}
