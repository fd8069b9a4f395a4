package redlock

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorumlock/quorumlock/internal/sim"
)

// The tests in this file show rules R1 to R13 of docs/protocol.md.

// listing returns a connected client with a list of its own.
func (w *world) listing(nodes ...*sim.Node) *simClient {
	c := w.dial(nodes, func(int) sim.Route { return nearby })
	w.pass(10 * ms)
	return c
}

func TestR3AnotherListIsNotGrantedALockThatIsHeld(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		a, b, c, d, e := w.nodes[0], w.nodes[1], w.nodes[2], w.newNode(sim.Clock{}), w.newNode(sim.Clock{})
		rivals := []*simClient{w.listing(a), w.listing(a, b, c, d, e)}
		holder := w.client()
		holder.route(refusing, 0)
		lease := w.grab(holder, "x")
		w.pass(2 * simGuard)
		for _, rival := range rivals {
			w.Error(w.refused(rival, "x"))
		}
		w.NoError(lease.Err())
		_, err := rivals[0].Lock(w.ctx, "free")
		w.ErrorContains(err, "list is [node0] and the nodes' roster is [node0, node1, node2]")
		w.ErrorContains(err, "redlock nodes set")
	})
}

func TestR5ANodeIsReplacedByRollingOutTheList(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		a, b, d := w.nodes[0], w.nodes[1], w.newNode(sim.Clock{})
		old, next := w.client(), w.listing(a, b, d)
		before, after := w.grab(old, "x"), w.grab(next, "y")
		w.pass(3 * simGuard)
		w.NoError(errors.Join(before.Err(), old.Close()))
		w.nodes[2].Kill()
		w.pass(4 * simGuard)
		a.Kill()
		w.NoError(after.Verify(w.ctx))
	})
}

func TestR7AFailoverWaitsForASilentNodeAndSaysHowToGoOn(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.nodes[0].Kill()
		promoted := w.nodes[2].Promote(w.nodes[2].Snapshot())
		w.addresses[promoted] = w.addresses[w.nodes[2]]
		c.links[2].Retarget(promoted)
		c.links[2].Reset()
		w.pass(3 * simGuard)
		w.ErrorContains(w.refused(c, "x"), "wait to hear from node0")
		w.ErrorContains(w.refused(c, "x"), "nodes set --force")

		_, members := w.members([]*sim.Node{w.nodes[1], promoted}, func(int) sim.Route { return nearby })
		w.NoError(c.resize(w.ctx, members, 2, true))
		_, err := c.Lock(w.ctx, "x", WithWait(2*simGuard))
		w.NoError(err)
	})
}

func TestR11AClientWithAnotherGuardDoesNotSpoilARestartedNode(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.nodes[0].Restart()
		w.config.RestartGuard *= 2
		w.NoError(w.client().Close())
		w.config.RestartGuard /= 2
		c := w.client()
		w.pass(4 * simGuard)
		w.nodes[1].Kill()
		w.grab(c, "x")
	})
}

func TestR12InitIsHarmlessWhileAnyNodeVotes(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		holder := w.client()
		lease := w.grab(holder, "x")
		holder.route(silent, 0, 1, 2)
		w.nodes[0].Restart()
		w.nodes[1].Restart()
		rival := w.client()
		w.NoError(rival.Init(w.ctx))
		w.outlive(lease, rival)
	})
}

func TestR12InitRefusesNodesThatARunningClientKnew(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		running := w.client()
		w.grab(running, "x")
		for _, n := range w.nodes {
			n.Restart()
		}
		w.pass(100 * ms)
		newcomer := w.client()
		w.ErrorContains(newcomer.Init(w.ctx), "a running client knew these nodes")
		for _, c := range []*simClient{running, newcomer} {
			w.NotContains(w.refused(c, "y").Error(), "redlock init")
		}
	})
}

func TestR12ProgramsThatStartTogetherMayAllCallInit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, Config{}, make([]sim.Clock, 3))
		var programs sync.WaitGroup
		for i := range 8 {
			c := w.dial(w.nodes, func(node int) sim.Route { return jittery(ms)(i, node) })
			programs.Go(func() {
				err := c.Init(w.ctx)
				if err == nil {
					_, err = c.Lock(w.ctx, "x", WithShared(), WithWait(time.Second))
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		programs.Wait()
	})
}

func TestR12TokensDoNotFallAfterInit(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.raiseFence(time.Now().Add(simGuard/2-ms).UnixMicro(), 0, 1, 2)
		ahead := w.grab(c, "x").Token()
		w.NoError(c.Close())
		for _, n := range w.nodes {
			n.Restart()
		}
		w.initNodes()
		w.Greater(w.grab(w.client(), "x").Token(), ahead)
	})
}

// restartInTurn restarts each node once the last one votes again, as the manual says.
func (w *world) restartInTurn(operator *simClient) {
	for _, n := range w.nodes {
		n.Restart()
		for status := (Status{}); status.Voting < len(w.nodes); w.pass(250 * ms) {
			status, _ = operator.Status(w.ctx)
		}
	}
}

func TestR13AMinimumHoldAndTheFenceOutliveARollingRestart(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c, crashed, high := w.client(), w.client(), time.Now().Add(time.Hour).UnixMicro()
		w.NoError(w.grab(c, "nightly", WithMinHold(20*time.Hour)).Unlock(w.ctx))
		w.grab(crashed, "crashed", WithMinHold(20*time.Hour))
		crashed.route(silent, 0, 1, 2)
		w.raiseFence(high, 0, 1)
		w.NoError(c.Close())
		operator := w.client()
		w.await(operator, "nightly") // It takes each blank node at once.
		w.restartInTurn(operator)
		for _, name := range []string{"nightly", "crashed"} {
			w.ErrorIs(w.refused(w.client(), name), ErrLocked)
			_, ttl := w.nodes[0].Owners(name)
			w.InDelta(20*time.Hour, ttl, float64(time.Minute))
		}
		w.Greater(w.grab(operator, "x").Token(), high)
	})
}

func TestR13ARevokedLockIsNotCopiedFromANodeThatMissedIt(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		w.NoError(w.grab(c, "x", WithMinHold(20*time.Hour)).Unlock(w.ctx))
		w.pass(ms)
		w.NoError(errors.Join(w.nodes[0].Revoke(w.config.policy(), "x"), w.nodes[1].Revoke(w.config.policy(), "x")))
		w.restartInTurn(c)
		w.grab(c, "x")
	})
}

func TestR5ANodeThatKeepsForgettingDoesNotPileUpRosters(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.client()
		for range 100 {
			w.nodes[0].Restart()
			w.pass(simGuard / 30)
			status, err := c.Status(w.ctx)
			w.NoError(err)
			w.LessOrEqual(len(status.Rosters), 8)
		}
	})
}

func TestR12InitRefusesAPromotedReplicaAndIgnoresANodeThatIsDown(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		var promoted []*sim.Node
		for _, n := range w.nodes {
			promoted = append(promoted, n.Promote(n.Snapshot()))
		}
		w.ErrorContains(w.listing(promoted...).Init(w.ctx), "has been a replica")
		w.nodes[0].Freeze()
		w.NoError(w.client().Init(w.ctx))
	})
}

func TestR5OneClientOfAFleetMakesTheChangeThatAllSeeTheNeedFor(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.nodes[0].Restart()
		status, err := w.fleet(30, jittery(2*ms))[0].Status(w.ctx)
		w.NoError(err)
		w.Len(status.Rosters, 2)
	})
}

func TestR5AFarNodeIsToldOfEachChange(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		c := w.dial(w.nodes, func(i int) sim.Route { return []sim.Route{nearby, nearby, sim.Steady(200 * ms)}[i] })
		w.pass(3 * time.Second)
		lease := w.grab(c, "x")
		// With the first roster, the far node would count for nothing once both others are new.
		for _, i := range []int{0, 1} {
			w.nodes[i].Restart()
			w.pass(3 * simGuard)
			w.NoError(lease.Err(), "node %d", i)
		}
	})
}

func TestR5ASlowLookDoesNotUndoAnotherClientsChange(t *testing.T) {
	for range 10 { // Chance decides which of two proposals is the higher.
		inWorld(t, 5, func(w *world) {
			slow := w.client()
			slow.route(silent, 0)
			w.nodes[0].Restart()
			w.nodes[1].Restart()
			// This client finds that node 1 is new, and its look waits for node 0 while another seats both.
			w.grab(slow, "y")
			w.pass(20 * ms)
			other := w.client()
			w.pass(simGuard + time.Second)
			other.route(refusing, 2, 3)
			_, err := other.Lock(w.ctx, "x", WithWait(ms))
			w.NoError(err)
		})
	}
}
