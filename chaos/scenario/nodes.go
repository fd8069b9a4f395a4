package scenario

// Scenarios in which the nodes fail.

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// promotionLimit is several times what a Sentinel takes to replace a dead master.
const promotionLimit = 15 * time.Second

func (o Options) failover() Scenario {
	// The lease must outlast the promotion, as the usual ones do, or it would hide the loss.
	sentinelTTL := max(30*o.TTL, 2*promotionLimit)
	return Scenario{
		Name:    "failover",
		Fault:   chaos.Kill,
		Summary: "A node dies while A holds the lock and B wants it.",
		Setups: []Setup{{
			Name:       "plain lock on a master, with a replica and Sentinel",
			Prediction: "The replica is promoted without A's key, so A and B both hold the lock and a sale is lost.",
			Stage:      chaos.Config{Driver: SingleDriver, TTL: sentinelTTL, Sentinel: true},
			Script:     failover,
			Expect:     []check.Kind{check.Overlap, check.LostUpdate},
			Minimum:    aHandover,
		}, {
			Name:       fmt.Sprintf("quorum lock on %d nodes", o.Nodes),
			Prediction: fmt.Sprintf("A keeps its lock on the other %d, and B waits its turn.", o.Nodes-1),
			Stage:      o.quorum(o.TTL),
			Script:     failover,
			Minimum:    aHandover,
			Measure: func(h history.History) (string, bool) {
				a := h.Leases[0]
				return fmt.Sprintf("A's lease was %s %v after the kill, with a TTL of %v.", a.Ending, ms(a.End-h.Faults[0].Start), o.TTL),
					a.Ending == history.Released
			},
		}},
		Trial: Trial{
			Summary: "A node dies while A holds the lock and B wants it. If it has a replica, that lags and is promoted.",
			Script:  failover, TTL: o.TTL, SentinelTTL: max(o.TTL, promotionLimit), Minimum: aHandover,
		},
	}
}

func failover(s *chaos.Stage) {
	opening, blow, work := "A takes the lock and reads the stock.", "A node dies, and B asks for the lock.", 2*s.TTL()
	if s.Narrated() { // A goes on holding for as long as the presenter talks.
		work = s.TTL() / 2
	}
	if s.Sentinel() {
		opening = "A takes the lock on the master and reads the stock. The replica lags, and does not get the key."
		blow, work = "The master dies, the Sentinel promotes the replica, and B asks for the lock.", promotionLimit
	}
	s.Say(opening)
	if s.Sentinel() {
		s.StallReplication()
	}
	holder := begin(s, stock)
	s.Say(blow)
	s.Kill(0)
	intrusion{holder: holder, work: work}.play(s)
}

func (o Options) nodeLoss() Scenario {
	minority := o.Nodes - majority(o.Nodes)
	return Scenario{
		Name:    "node-loss",
		Fault:   chaos.Kill,
		Summary: "Nodes die: first a minority, then a majority.",
		Setups: []Setup{{
			Name:       "plain lock on one node",
			Prediction: "The first loss stops all work.",
			Stage:      chaos.Config{Driver: SingleDriver, TTL: o.TTL, Nodes: 1},
			Script:     nodeLoss,
			Expect:     []check.Kind{check.Stall},
			Minimum:    aHandover,
		}, {
			Name: fmt.Sprintf("quorum lock on %d nodes", o.Nodes),
			Prediction: fmt.Sprintf("Work goes on with %d down. With %d, the holder loses its lock and nobody gets it until they are back.",
				minority, minority+1),
			Stage:   o.quorum(o.TTL),
			Script:  nodeLoss,
			Minimum: check.Minimum{Grants: 7, Faults: 2},
			Measure: o.measureOutage,
		}},
		Trial: Trial{
			Summary: "The master dies. Of several, first a minority dies and then a majority, and they come back empty.",
			Script:  nodeLoss, TTL: o.TTL, Minimum: aHandover,
		},
	}
}

func nodeLoss(s *chaos.Stage) {
	a, b := s.Clients[0], s.Clients[1]
	both := func() bool { return serve(s, a) && serve(s, b) }
	minority := masters(s) - majority(masters(s))

	s.Say("A and B take the lock in turn.")
	both()
	if minority == 0 {
		s.Say("The master dies, and they try again.")
		s.Kill(0)
		both()
		return
	}
	s.Say("A minority of the nodes dies, and they go on.")
	reviveMinority := s.Kill(span(0, minority)...)
	if !both() {
		return
	}
	s.Say("A takes the lock, one more node dies, and B asks.")
	holder := a.Lock(stock)
	settle(s)
	reviveLast := s.Kill(minority)
	b.Ask(within(2*s.TTL(), stock)).Sell()
	holder.Unlock()
	s.Say("The nodes come back, empty.")
	reviveLast()
	reviveMinority()
	both()
}

func (o Options) measureOutage(h history.History) (string, bool) {
	outage := h.Faults[1]
	next := slices.IndexFunc(h.Leases, func(lease history.Lease) bool { return lease.Granted > outage.Start })
	if next < 1 {
		return "No lease came before and after the outage.", false
	}
	before, after := h.Leases[next-1], h.Leases[next]
	return fmt.Sprintf("The holder's lease was %s %v after the last kill. The next grant came %v after the nodes' return, with a restart guard of %v.",
			before.Ending, ms(before.End-outage.Start), ms(after.Granted-outage.End), o.TTL),
		before.Ending == history.Lost && after.Granted > outage.End
}

func (o Options) restart() Scenario {
	return Scenario{
		Name:    "restart",
		Fault:   chaos.Restart,
		Summary: "A holds the lock on no more nodes than it must, and a part of them restarts empty.",
		Setups: []Setup{{
			Name:       "without the restart guard",
			Prediction: "A node that forgot gives B a majority too: two holders, and a sale is lost.",
			Stage:      unguarded(o.quorum(o.longTTL())),
			Script:     restart,
			Expect:     twoHolders,
			Minimum:    aHandover,
		}, {
			Name:       "with the restart guard",
			Prediction: "A node that forgot has no vote until A's lease must be over: one holder at a time.",
			Stage:      o.quorum(o.longTTL()),
			Script:     restart,
			Minimum:    aHandover,
			Measure:    measureHandover,
		}},
		Trial: Trial{
			Summary: "A node that A's lock depends on restarts empty, out of A's sight, and B asks for the lock.",
			Script:  restart, TTL: o.longTTL(), Minimum: aHandover,
		},
	}
}

func restart(s *chaos.Stage) {
	a, n := s.Clients[0], masters(s)
	held := majority(n)
	// These are the fewest of A's nodes that make a majority with the free ones.
	forgetful := span(n-held, held)

	if held < n {
		s.Say("A can reach only a bare majority. It takes the lock there, and reads the stock.")
		a.Refuse(span(held, n)...)
	} else {
		s.Say("A takes the lock and reads the stock.")
	}
	holder := begin(s, stock)
	s.Say("A node that has A's key restarts empty, out of A's sight, and B asks for the lock.")
	heal := a.Cut(forgetful...) // Otherwise A would soon learn what happens next, and give up.
	s.Restart(forgetful...)
	intrusion{holder: holder, work: 2 * s.TTL(), heal: heal}.play(s)
}

// measureHandover confirms that the first holder lost its lease before the second was granted.
func measureHandover(h history.History) (string, bool) {
	first, second := h.Leases[0], h.Leases[1]
	return fmt.Sprintf("%s's lease was %s %v before %s was granted.", first.Client, first.Ending, ms(second.Granted-first.End), second.Client),
		first.Ending == history.Lost && first.End <= second.Granted
}

func (o Options) clockJump() Scenario {
	stage := o.quorum(o.longTTL())
	stage.Cluster.FakeClock = true
	return Scenario{
		Name:    "clock-jump",
		Fault:   chaos.StepClock,
		Summary: "The clocks of a majority step forward, and A's keys expire early. No lock that rests on expiry can prevent this.",
		Setups: []Setup{{
			Name:       "plain store",
			Prediction: "The leases overlap, and A's write destroys B's.",
			Stage:      stage,
			Script:     clockJump,
			Expect:     twoHolders,
			Minimum:    aHandover,
		}, {
			Name:       "store that checks tokens",
			Prediction: "The leases overlap, but the store refuses A's write.",
			Stage:      fenced(stage),
			Script:     clockJump,
			Expect:     []check.Kind{check.Overlap},
			Minimum:    aHandover,
			Measure: func(h history.History) (string, bool) {
				n := refusedWrites(h)
				return fmt.Sprintf("Writes refused for an old token: %d.", n), n == 1
			},
		}},
		Trial: Trial{
			Summary: "The clocks of the nodes that A's lock depends on step forward, and B asks for the lock.",
			Script:  clockJump, TTL: o.longTTL(), FakeClock: true, Unavoidable: true, Minimum: aHandover,
		},
	}
}

func clockJump(s *chaos.Stage) {
	s.Say("A takes the lock and reads the stock. Then the clocks of a majority jump forward, and B asks for the lock.")
	// The lease is fixed, since a renewal would soon reveal the loss and end the overlap.
	holder := begin(s, chaos.Request{Names: stock.Names, Fixed: true})
	s.Note("The clocks jump, and A's keys expire.")
	s.StepClock(2*s.TTL(), span(0, majority(masters(s)))...)
	intrusion{holder: holder, work: s.TTL() / 2}.play(s)
}
