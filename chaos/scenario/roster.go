package scenario

// Scenarios in which the clients disagree on what the nodes are. Their stories are
// about three members, whatever the options say.

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// rosterSetups plays a script without the roster, where it must break, and with it.
func rosterSetups(stage chaos.Config, script func(*chaos.Stage), faults int, broken, kept string) []Setup {
	minimum := check.Minimum{Grants: 2, Faults: faults}
	return []Setup{
		{Name: "without the roster", Prediction: broken, Stage: unguarded(stage), Script: script, Expect: twoHolders, Minimum: minimum},
		{Name: "with the roster", Prediction: kept, Stage: stage, Script: script, Minimum: minimum, Measure: measureNoLoss},
	}
}

func (o Options) threeAnd(spares int) chaos.Config {
	stage := QuorumStage(o.TTL)
	stage.Nodes, stage.Spares = 3, spares
	return stage
}

func measureNoLoss(h history.History) (string, bool) {
	lost := slices.DeleteFunc(slices.Clone(h.Leases), func(l history.Lease) bool { return l.Ending != history.Lost })
	return fmt.Sprintf("Of %d leases, %d were lost.", len(h.Leases), len(lost)), len(lost) == 0
}

// pastGuard is long enough for a new node's restart guard to end, or for a roster to settle.
func pastGuard(s *chaos.Stage) time.Duration { return 3 * s.TTL() / 2 }

func (o Options) wrongList() Scenario {
	return Scenario{
		Name:    "wrong-list",
		Fault:   chaos.Relist,
		Summary: "A has a list of three nodes, and B of those and two more.",
		Setups: rosterSetups(o.threeAnd(2), wrongList, 2,
			"Each finds a majority of its own list: two holders, and a sale is lost.",
			"B also needs a majority of the three that the nodes have recorded, and waits its turn."),
	}
}

func wrongList(s *chaos.Stage) {
	a, b := s.Clients[0], s.Clients[1]
	s.Say("B is deployed with two more nodes in its list.")
	b.Relist(span(0, 5)...)
	s.Say("A can reach only two of its three nodes. It takes the lock there, and reads the stock.")
	heal := a.Refuse(2)
	holder := begin(s, stock)
	s.Say("B asks for the lock, which is free on three of its five nodes.")
	intrusion{holder: holder, work: pastGuard(s), heal: heal}.play(s)
}

func (o Options) splitMaster() Scenario {
	stage := o.threeAnd(1)
	stage.Replica = true
	return Scenario{
		Name:    "split-master",
		Fault:   chaos.Split,
		Summary: "After a failover, one address leads A to the old master and B to the promoted replica.",
		Setups: rosterSetups(stage, splitMaster, 3,
			"The address votes twice: two holders, and a sale is lost.",
			"The promoted replica gets no seat while a member is silent, so B waits its turn."),
	}
}

func splitMaster(s *chaos.Stage) {
	a, b := s.Clients[0], s.Clients[1]
	s.Say("A cannot reach node 2, nor B node 1. The replica of node 0 is promoted, and only B is led to it.")
	a.Refuse(2)
	b.Refuse(1)
	b.Split()
	s.Say("A takes the lock on the old master and node 1, and reads the stock.")
	holder := begin(s, stock)
	s.Say("B asks for the lock, which is free on the new master and node 2.")
	// A seat would take one guard to settle, after another for the new master's own.
	intrusion{holder: holder, work: 2 * pastGuard(s), heal: s.Heal}.play(s)
}

func (o Options) resize() Scenario {
	setups := rosterSetups(o.threeAnd(2), resize(true), 3,
		"A finds three of five and B two of three: two holders, and a sale is lost.",
		"B needs three of the five too. The lock grows and shrinks under its holders, and none loses its lease.")
	setups[0].Script, setups[0].Minimum.Faults = resize(false), 2
	return Scenario{
		Name:    "resize",
		Fault:   chaos.Resize,
		Summary: "The lock grows from three nodes to five while B still has the old list, and shrinks again.",
		Setups:  setups,
	}
}

func resize(hasRoster bool) func(*chaos.Stage) {
	return func(s *chaos.Stage) {
		a, b, five := s.Clients[0], s.Clients[1], span(0, 5)
		s.Say("B takes another lock, which it keeps throughout. A is deployed with five nodes.")
		ledger := b.Lock(chaos.Request{Names: []string{"ledger"}})
		defer ledger.Unlock()
		a.Relist(five...)
		shrink := func() {}
		if hasRoster {
			s.Sleep(pastGuard(s)) // The new nodes' guard would take half of the operator's time.
			s.Say("The operator makes the five the members.")
			shrink = s.Resize(five...)
			s.Sleep(pastGuard(s))
		}
		s.Say("A can reach only nodes 2 to 4. It takes the lock there, and reads the stock.")
		heal := a.Refuse(0, 1)
		holder := begin(s, stock)
		s.Say("B asks for the lock, which is free on two of its three nodes.")
		intrusion{holder: holder, work: s.TTL(), heal: func() {
			heal()
			if hasRoster {
				s.Note("A reaches all nodes again, and the operator goes back to three while A holds the lock.")
				s.Sleep(s.TTL())
				shrink()
				s.Sleep(pastGuard(s))
			}
		}}.play(s)
	}
}
