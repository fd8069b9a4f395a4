package redlock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
)

// The tests in this file show rules P1 to P8 of docs/protocol.md, with the order of
// messages chosen by their delays.

// outlive requires that rival gets "x" only after lease, which can no longer be
// renewed, has ended.
func (w *world) outlive(lease *Lease, rival *simClient) {
	w.t.Helper()
	next, err := rival.Lock(w.ctx, "x", WithSpin(), WithWait(time.Minute))
	w.NoError(err)
	w.ErrorIs(lease.Err(), ErrLost, "two holders")
	w.Greater(next.Token(), lease.Token())
}

func fastClocks(n int) []sim.Clock {
	clocks := make([]sim.Clock, n)
	for i := range clocks {
		clocks[i].Gain = 0.01
	}
	return clocks
}

func TestP1ForgetfulNodesWaitOutEveryLease(t *testing.T) {
	for name, forget := range map[string]func(*sim.Node, sim.Snapshot){
		"restart":       func(n *sim.Node, _ sim.Snapshot) { n.Restart() },
		"flush":         func(n *sim.Node, _ sim.Snapshot) { n.Flush() },
		"stale restart": (*sim.Node).RestartFrom,
	} {
		t.Run(name, func(t *testing.T) {
			inWorldWith(t, fastClocks(3), func(w *world) {
				holder, rival := w.client(), w.client()
				before := []sim.Snapshot{w.nodes[0].Snapshot(), w.nodes[1].Snapshot()}
				lease := w.grab(holder, "x", WithTTL(10*simGuard))
				holder.route(silent, 0, 1, 2)
				for i, snapshot := range before {
					forget(w.nodes[i], snapshot)
				}
				w.outlive(lease, rival)
			})
		})
	}
}

func TestP2YoungNodesStoreButDoNotGrant(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.nodes[0].Flush()
		w.grab(c, "x")
		w.Equal([]int{0, 1, 2}, w.holding("x"))
		w.nodes[1].Flush()
		w.ErrorIs(w.refused(c, "y"), ErrNoQuorum)
	})
}

func TestP2YoungNodesDoNotConfirm(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		until := lease.Until()
		for _, n := range w.nodes[:2] {
			n.RestartFrom(n.Snapshot())
		}
		w.pass(100 * ms)
		w.ErrorIs(lease.Verify(w.ctx), ErrNoQuorum)
		w.Equal([]int{0, 1, 2}, w.holding("x"))
		w.Equal(until, lease.Until())
	})
}

func TestP2ConnectingStartsTheGuard(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		for _, n := range w.nodes {
			n.Restart()
		}
		c := w.client()
		w.pass(simGuard + 50*ms)
		began := time.Now()
		w.grab(c, "x")
		w.Less(time.Since(began), 5*ms)
	})
}

func TestP3NewNodesDoNotVoteUntilInit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, Config{}, make([]sim.Clock, 3))
		c := w.client()
		w.ErrorContains(w.refused(c, "x"), "redlock init")
		w.initNodes()
		_, err := c.Lock(w.ctx, "x", WithWait(ms))
		w.NoError(err)
	})
}

func TestP4OneServerVotesOnce(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		c := w.dial([]*sim.Node{w.nodes[0], w.nodes[0], w.nodes[1]}, func(int) sim.Route { return nearby })
		lease := w.grab(c, "x")
		w.nodes[1].Kill()
		w.ErrorIs(lease.Verify(w.ctx), ErrNoQuorum)
		w.ErrorContains(w.refused(c, "y"), "same server")
	})
}

func TestP4AnotherGuardFailsAtOnce(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.config.RestartGuard *= 2
		began := time.Now()
		_, err := w.client().Lock(w.ctx, "x", WithWait(time.Minute))
		w.ErrorContains(err, "restart guard is 3s")
		w.Less(time.Since(began), 10*ms)
	})
}

func TestP5AReleaseCannotUndoALaterAttempt(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(when(node.Release, sim.Fate{Request: hop, Reply: hop, Echo: 100 * ms}), 0, 1, 2)
		w.NoError(w.grab(c, "x").Unlock(w.ctx))
		w.pass(ms)
		lease := w.grab(c, "x")
		w.pass(200 * ms)
		w.Len(w.executed(0, node.Release), 2)
		w.NoError(lease.Verify(w.ctx))
	})
}

func TestP5AnAttemptEndsOnceItIsCertain(t *testing.T) {
	inWorld(t, 5, func(w *world) {
		holder, rival := w.client(), w.client()
		w.nodes[0].Freeze()
		w.nodes[1].Freeze()
		began := time.Now()
		lease, err := holder.TryLock(w.ctx, "x")
		w.NoError(err)
		w.Equal(2*hop, time.Since(began), "one round trip")
		w.GreaterOrEqual(lease.Token(), began.UnixMicro())
		_, err = rival.TryLock(w.ctx, "x")
		w.ErrorIs(err, ErrLocked)
		w.Equal(4*hop, time.Since(began))
	})
}

func TestP5ProposalsRiseEvenAtOneInstant(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		c := w.client()
		for _, name := range []string{"a", "b"} {
			go func() { _, _ = c.TryLock(w.ctx, name) }()
		}
		w.pass(ms)
		takes := w.executed(0, node.Take)
		w.Equal(int64(1), max(takes[0].Token, takes[1].Token)-min(takes[0].Token, takes[1].Token), "they may be sent in either order")
	})
}

// raiseFence has nodes record token for "x", as a client with a fast clock would.
func (w *world) raiseFence(token int64, nodes ...int) {
	for _, i := range nodes {
		conn, err := sim.NewLink(w.nodes[i], w.config.policy(), sim.Steady(0)).Connect(w.ctx)
		w.NoError(err)
		claim := &node.Claim{Owner: "fast", Keys: []string{"x"}}
		for _, op := range []*node.Op{
			{Kind: node.Impose, Mode: node.Exclusive, TTL: 1000, Holds: 1, Claim: claim, Token: token},
			{Kind: node.Release, Claim: claim},
		} {
			_, err = conn.Run([]*node.Op{op}, make([]node.Answer, 1), time.Time{})
			w.NoError(err)
		}
		conn.Close()
	}
}

func TestP6AStaleTokenTakesASecondRound(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		first, second := w.client(), w.client()
		high := time.Now().Add(time.Second).UnixMicro()
		w.raiseFence(high, 1)
		first.route(refusing, 2)
		lease := w.grab(first, "x")
		w.Equal(high+1, lease.Token())
		w.NoError(lease.Unlock(w.ctx))
		// Node 0 is all that the two majorities share, and learnt the token in round two.
		second.route(refusing, 1)
		w.Equal(high+2, w.grab(second, "x").Token())
	})
}

func TestP6AStragglerWithAHigherFloorDoesNotSpoilRoundTwo(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		high := time.Now().Add(time.Second).UnixMicro()
		w.raiseFence(high, 0, 1)
		w.raiseFence(high+100, 2)
		// Node 2 is last in the first round, and first in the second.
		for i := range w.nodes {
			c.route(func(ops []*node.Op) sim.Fate {
				fate := nearby(ops)
				if len(ops) > 0 && (ops[0].Kind == node.Take) == (i == 2) {
					fate.Reply *= time.Duration(8 - 2*i)
				}
				return fate
			}, i)
		}
		w.Equal(high+1, w.grab(c, "x").Token())
	})
}

func TestP6TheSecondRoundIsNotCapped(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		high := time.Now().Add(simGuard).UnixMicro()
		w.raiseFence(high, 0, 1, 2)
		w.Equal(high+1, w.grab(w.client(), "x").Token())
	})
}

func TestP6ATokenEqualToTheFloorIsStale(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		now := time.Now().UnixMicro()
		w.raiseFence(now, 0, 1, 2)
		w.Equal(now+1, w.grab(c, "x").Token())
	})
}

func TestP6AFastClientClockCannotOutrunDataLoss(t *testing.T) {
	behind := sim.Clock{Offset: -time.Hour}
	inWorldWith(t, []sim.Clock{behind, behind, behind}, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x")
		w.Less(lease.Token(), time.Now().Add(-time.Hour+simGuard/2).UnixMicro())
		for _, n := range w.nodes {
			n.Restart()
		}
		w.outlive(lease, w.client())
	})
}

func TestP7ValidityCountsFromBeforeTheRound(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(when(node.Take, sim.Fate{Request: hop, Reply: 100 * ms}), 0, 1, 2)
		began := time.Now()
		lease := w.grab(c, "x", WithTTL(time.Second))
		w.Equal(began.Add(988*ms), lease.Until())
	})
}

func TestP7ALeaseEndsBeforeItsKeysOnFastNodes(t *testing.T) {
	inWorldWith(t, fastClocks(3), func(w *world) {
		lease := w.grab(w.client(), "x", WithFixedLease(simGuard))
		w.outlive(lease, w.client())
	})
}

func TestP7AGrantThatComesTooLateFails(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(when(node.Take, sim.Fate{Request: hop, Reply: 99 * ms}), 0, 1, 2)
		_, err := c.TryLock(w.ctx, "x", WithTTL(100*ms))
		w.ErrorIs(err, errSlow)
	})
}

func TestP7ALateAnswerDoesNotCountForTheNextAttempt(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c, rival := w.client(), w.client()
		rival.route(refusing, 0)
		// Node 1 says yes, but by the time that is heard the key is the rival's.
		c.route(when(node.Take, sim.Fate{Request: hop, Reply: 300 * ms}), 1)
		c.route(refusing, 2)
		ctx, cancel := context.WithTimeout(w.ctx, 10*ms)
		defer cancel()
		_, err := c.Lock(ctx, "x", WithTTL(50*ms))
		w.ErrorIs(err, context.DeadlineExceeded)
		w.pass(100 * ms)
		lease := w.grab(rival, "x")
		_, err = c.Lock(w.ctx, "x", WithWait(time.Second))
		w.Error(err)
		w.NoError(lease.Err())
	})
}

func TestP8AFailedAttemptIsReleasedEverywhere(t *testing.T) {
	inWorld(t, 5, func(w *world) {
		c := w.client()
		for _, n := range w.nodes[:3] {
			n.Plant("x", time.Minute)
		}
		c.route(when(node.Take, sim.Fate{Request: hop, Reply: time.Second}), 4)
		_, err := c.TryLock(w.ctx, "x")
		w.ErrorIs(err, ErrLocked)
		w.pass(ms)
		w.Equal([]int{4}, w.holding("x"))
		w.pass(time.Second)
		w.Empty(w.holding("x"), "the node that answered late")
	})
}

func TestP8AReleaseNeverOvertakesItsTake(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		// Far nodes get several calls at once, and those have no order.
		far := sim.Steady(10 * ms)
		c := w.dial(w.nodes, func(int) sim.Route { return far })
		for range 5 {
			w.NoError(w.grab(c, "warm").Unlock(w.ctx))
		}
		c.route(when(node.Take, sim.Fate{Request: 500 * ms, Reply: hop}), 0, 1, 2)
		ctx, cancel := context.WithTimeout(w.ctx, 100*ms)
		defer cancel()
		_, err := c.Lock(ctx, "x")
		w.ErrorIs(err, context.DeadlineExceeded)
		w.pass(time.Second)
		takes := w.executed(0, node.Take)
		w.Equal([]string{"x"}, takes[len(takes)-1].Claim.Keys)
		w.Empty(w.holding("x"))
	})
}

func TestP8ReleasesAreRepaidOnReconnect(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		lease := w.grab(c, "x", WithTTL(time.Hour))
		c.route(refusing, 2)
		c.links[2].Reset()
		w.pass(time.Second)
		w.NoError(lease.Unlock(w.ctx))
		w.pass(time.Second)
		w.Equal([]int{2}, w.holding("x"))
		c.route(nearby, 2)
		w.pass(time.Second)
		w.Empty(w.holding("x"))
	})
}

func TestP8ATakeWhoseAnswerIsLostIsReleased(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		c.route(when(node.Take, sim.Fate{Request: hop, Reply: sim.Lost}), 0, 1, 2)
		_, err := c.TryLock(w.ctx, "x", WithTTL(time.Hour))
		w.ErrorIs(err, ErrNoQuorum)
		w.Len(w.holding("x"), 3)
		w.pass(time.Second)
		w.Empty(w.holding("x"))
	})
}
