package scenario

// Scenarios in which the nodes fail.

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// intrude lets B in, whenever the lock allows it, while A is between its read and its write.
func intrude(s *chaos.Stage, holder *chaos.Job) {
	rival := s.Clients[1].Lock(stock)
	rival.Read()
	s.Sleep(ttl / 4)
	rival.Write()
	s.Sleep(ttl / 4)
	if holder.Valid() {
		holder.Write()
	}
	rival.Unlock()
}

func failover() Scenario {
	return Scenario{
		Name:    "failover",
		Summary: "A node dies while A holds the lock and B wants it.",
		Setups: []Setup{{
			Name:       "plain lock on a master, with a replica and Sentinel",
			Prediction: "The replica is promoted without A's key, so A and B both hold the lock and a sale is lost.",
			Stage:      chaos.Config{Driver: singleLock, TTL: 30 * time.Second, Sentinel: true},
			Script: func(s *chaos.Stage) {
				s.StallReplication()
				holder := s.Clients[0].Lock(stock)
				holder.Read()
				settle(s)
				s.Kill(cluster.Master)
				intrude(s, holder)
				holder.Unlock()
			},
			Expect:  []check.Kind{check.Overlap, check.LostUpdate},
			Minimum: aHandover,
		}, {
			Name:       "quorum lock on five nodes",
			Prediction: "A keeps its lock on the other four, and B waits its turn.",
			Stage:      quorumStage(ttl),
			Script: func(s *chaos.Stage) {
				holder := s.Clients[0].Lock(stock)
				holder.Read()
				settle(s)
				s.Kill(0)
				rival := s.Clients[1].Ask(stock)
				wait := s.Go(func() { sellSlowly(s, rival) })
				s.Sleep(2 * ttl)
				holder.Write()
				holder.Unlock()
				wait()
			},
			Minimum: aHandover,
			Measure: func(h history.History) (string, bool) {
				a := h.Leases[0]
				return fmt.Sprintf("A's lease was %s %v after the kill, with a TTL of %v.", a.Ending, ms(a.End-h.Faults[0].Start), ttl),
					a.Ending == history.Released
			},
		}},
	}
}

func nodeLoss() Scenario {
	// serve demands that the clients get the lock in turn.
	serve := func(s *chaos.Stage, patience time.Duration) {
		defer s.Calm(stock.Names...)()
		for _, client := range s.Clients {
			sellSlowly(s, client.Ask(within(patience, stock)))
		}
	}
	return Scenario{
		Name:    "node-loss",
		Summary: "Nodes die: first a minority, then a majority.",
		Setups: []Setup{{
			Name:       "plain lock on one node",
			Prediction: "The first loss stops all work.",
			Stage:      chaos.Config{Driver: singleLock, TTL: ttl, Nodes: 1},
			Script: func(s *chaos.Stage) {
				serve(s, 10*ttl)
				s.Kill(0)
				serve(s, ttl)
			},
			Expect:  []check.Kind{check.Stall},
			Minimum: aHandover,
		}, {
			Name:       "quorum lock on five nodes",
			Prediction: "Work goes on with two nodes down. With three, the holder loses its lock and nobody gets it until they are back.",
			Stage:      quorumStage(ttl),
			Script: func(s *chaos.Stage) {
				serve(s, 10*ttl)
				reviveTwo := s.Kill(0, 1)
				serve(s, 10*ttl)
				holder := s.Clients[0].Lock(stock)
				settle(s)
				reviveThird := s.Kill(2)
				s.Clients[1].Ask(within(2*ttl, stock)).Sell()
				holder.Unlock()
				reviveThird()
				reviveTwo()
				serve(s, 10*ttl)
			},
			Minimum: check.Minimum{Grants: 7, Faults: 2},
			Measure: measureOutage,
		}},
	}
}

func measureOutage(h history.History) (string, bool) {
	outage := h.Faults[1]
	next := slices.IndexFunc(h.Leases, func(lease history.Lease) bool { return lease.Granted > outage.Start })
	if next < 1 {
		return "No lease came before and after the outage.", false
	}
	before, after := h.Leases[next-1], h.Leases[next]
	return fmt.Sprintf("The holder's lease was %s %v after the third kill. The next grant came %v after the nodes' return, with a restart guard of %v.",
			before.Ending, ms(before.End-outage.Start), ms(after.Granted-outage.End), ttl),
		before.Ending == history.Lost && after.Granted > outage.End
}

// longTTL leaves time for a container to restart within one lease.
const longTTL = 5 * ttl

func restart() Scenario {
	script := func(s *chaos.Stage) {
		a := s.Clients[0]
		a.Refuse(3, 4)
		holder := a.Lock(stock)
		holder.Read()
		settle(s)
		heal := a.Cut(2) // or A would soon learn what happens next, and give up
		s.Restart(2)
		intrude(s, holder)
		heal()
		holder.Unlock()
	}
	unguarded := quorumStage(longTTL)
	unguarded.Driver = unguardedLock
	return Scenario{
		Name:    "restart",
		Summary: "A holds the lock on just three of five nodes, and one of them restarts empty.",
		Setups: []Setup{{
			Name:       "without the restart guard",
			Prediction: "The node that forgot gives B a majority too: two holders, and a sale is lost.",
			Stage:      unguarded,
			Script:     script,
			Expect:     twoHolders,
			Minimum:    aHandover,
		}, {
			Name:       "with the restart guard",
			Prediction: "The node has no vote until A's lease must be over: one holder at a time.",
			Stage:      quorumStage(longTTL),
			Script:     script,
			Minimum:    aHandover,
			Measure:    measureHandover,
		}},
	}
}

// measureHandover confirms that the first holder lost its lease before the second was granted.
func measureHandover(h history.History) (string, bool) {
	first, second := h.Leases[0], h.Leases[1]
	return fmt.Sprintf("%s's lease was %s %v before %s was granted.", first.Client, first.Ending, ms(second.Granted-first.End), second.Client),
		first.Ending == history.Lost && first.End <= second.Granted
}

func clockJump() Scenario {
	stage := quorumStage(longTTL)
	stage.Cluster.FakeClock = true
	script := func(s *chaos.Stage) {
		// A fixed lease, since a renewal would soon reveal the loss and end the overlap.
		holder := s.Clients[0].Lock(chaos.Request{Names: stock.Names, Fixed: true})
		holder.Read()
		settle(s)
		s.StepClock(2*longTTL, 0, 1, 2)
		intrude(s, holder)
		holder.Unlock()
	}
	return Scenario{
		Name:    "clock-jump",
		Summary: "The clocks of three nodes step forward, and A's keys expire early. No RedLock can prevent this.",
		Setups: []Setup{{
			Name:       "plain store",
			Prediction: "The leases overlap, and A's write destroys B's.",
			Stage:      stage,
			Script:     script,
			Expect:     twoHolders,
			Minimum:    aHandover,
		}, {
			Name:       "store that checks tokens",
			Prediction: "The leases overlap, but the store refuses A's write.",
			Stage:      fenced(stage),
			Script:     script,
			Expect:     []check.Kind{check.Overlap},
			Minimum:    aHandover,
			Measure: func(h history.History) (string, bool) {
				n := count(h, refused)
				return fmt.Sprintf("Writes refused for an old token: %d.", n), n == 1
			},
		}},
	}
}
