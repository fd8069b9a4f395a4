package scenario

// Scenarios in which the holder is slow, cut off or stuck.

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

func (o Options) gcPause() Scenario {
	pauses := o.pausesOf(25, 60, 95, 105, 150)
	plain := Setup{
		Name:       "plain store",
		Prediction: "A pause within the TTL does no harm.",
		Stage:      o.quorum(o.TTL),
		Script:     pauseHolder(pauses),
		Minimum:    check.Minimum{Grants: 2 * len(pauses), Faults: len(pauses)},
		Measure:    func(h history.History) (string, bool) { return measureBoundary(h, pauses, o.TTL) },
	}
	guarded := plain
	guarded.Name, guarded.Stage = "store that checks tokens", fenced(plain.Stage)
	if outlasts(slices.Max(pauses), o.TTL) {
		plain.Prediction = "Short pauses do no harm. After a long one B has been in, and A's write destroys B's."
		plain.Expect = corrupted
		guarded.Prediction = "Short pauses do no harm. After a long one B has been in, and the store refuses A's write."
		guarded.Measure = func(h history.History) (string, bool) {
			finding, ok := measureBoundary(h, pauses, o.TTL)
			return finding, ok && refusedWrites(h) > 0
		}
	}
	return Scenario{
		Name:    "gc-pause",
		Fault:   chaos.Pause,
		Summary: "A stops between its read and its write, while B waits.",
		Setups:  []Setup{plain, guarded},
		Trial: Trial{
			Summary: "A stops between its read and its write while B waits, and then writes.",
			Script:  pauseHolder(o.pausesOf(150)), TTL: o.TTL, Minimum: aHandover,
		},
	}
}

// outlasts reports whether a pause is too long for a lease, whose validity is a little under its TTL.
func outlasts(pause, ttl time.Duration) bool { return pause > ttl*97/100 }

func pauseHolder(pauses []time.Duration) func(*chaos.Stage) {
	return func(s *chaos.Stage) {
		for _, length := range pauses {
			pauseBeforeWrite(s, length)
		}
	}
}

func pauseBeforeWrite(s *chaos.Stage, length time.Duration) {
	a, b := s.Clients[0], s.Clients[1]
	s.Say(fmt.Sprintf("A takes the lock, reads the stock, and stops for %v, with a TTL of %v. B asks for the lock.", length, s.TTL()))
	holder := a.Lock(stock)
	holder.Read()
	began := s.Now()
	resume := a.Pause()
	rival, answered := demand(s, b, length+patience(s))
	awaitRival := s.Go(func() {
		<-answered
		if s.Narrated() { // An audience must see B hold the lock.
			sellSlowly(s, rival)
		} else {
			rival.Sell()
		}
	})
	s.Sleep(length - (s.Now() - began)) // On a busy machine, it takes a while to see A stop.
	if outlasts(length, s.TTL()) {
		awaitRival() // It is done already, unless the machine is busy.
		s.Say("A's lease has run out, and B has sold. Now A wakes, and writes what it worked out before the pause.")
	} else {
		s.Note("A wakes within its TTL, and writes.")
	}
	resume()
	holder.Write()
	s.Sleep(s.TTL() / 5) // This shows whether a renewal has saved the lease.
	holder.Unlock()
	awaitRival()
}

// measureBoundary finds between which pauses A began to lose its lease. It must survive
// half the TTL, and nothing past validity; between them it races the watchdog.
func measureBoundary(h history.History, pauses []time.Duration, ttl time.Duration) (string, bool) {
	validity := ttl - (ttl/100 + 2*time.Millisecond)
	var survived, lost time.Duration
	ok := true
	for i, lease := range leasesOf(h, "A") {
		ok = ok && (pauses[i] > ttl/2 || lease.Ending == history.Released) && (pauses[i] < validity || lease.Ending == history.Lost)
		switch length := h.Faults[i].End - h.Faults[i].Start; {
		case lease.Ending == history.Released:
			survived = max(survived, length)
		case lost == 0 || length < lost:
			lost = length
		}
	}
	measured := fmt.Sprintf("a pause of %v was survived, one of %v was not", ms(survived), ms(lost))
	if lost == 0 {
		measured = fmt.Sprintf("a pause of %v was survived", ms(survived))
	} else if survived == 0 {
		measured = fmt.Sprintf("a pause of %v was not survived", ms(lost))
	}
	return fmt.Sprintf("Measured boundary: %s. Computed: %v after a grant or renewal (TTL %v less drift).", measured, validity, ttl), ok
}

func (o Options) partition() Scenario {
	return Scenario{
		Name:    "partition",
		Fault:   chaos.Cut,
		Summary: "A is cut off from a majority of the nodes, and its renewals time out. It can still reach the store.",
		Setups: []Setup{{
			Name:       "a job that ignores its lease",
			Prediction: "A's lease ends before B's begins, but A writes all the same and destroys B's write.",
			Stage:      o.quorum(o.TTL),
			Script:     cutOff{careless: true}.script,
			Expect:     corrupted,
			Minimum:    aHandover,
			Measure:    measureHandover,
		}, {
			Name:       "a job that heeds its lease",
			Prediction: "A is told before B is granted, and does not write.",
			Stage:      o.quorum(o.TTL),
			Script:     cutOff{}.script,
			Minimum:    aHandover,
			Measure:    measureHandover,
		}},
		Trial: Trial{
			Summary: "A is cut off from the nodes that its lock depends on, and B asks for the lock. A looks at its lease before it writes.",
			Script:  cutOff{knock: true}.script, TTL: o.TTL, Minimum: aHandover,
		},
	}
}

// cutOff is the script of a partition.
type cutOff struct {
	careless bool
	// knock has A ask for another lock, so that the cut is seen to strike even if A never renews.
	knock bool
}

func (c cutOff) script(s *chaos.Stage) {
	a := s.Clients[0]
	s.Say("A takes the lock and reads the stock.")
	holder := begin(s, stock)
	s.Say("A is cut off from a majority of the nodes, and B asks for the lock.")
	heal := a.Cut(span(0, majority(len(s.Nodes())))...)
	if c.knock {
		s.Go(func() { a.Ask(chaos.Request{Names: []string{"other"}, Wait: s.TTL()}).Unlock() })
	}
	intrusion{holder: holder, work: patience(s), careless: c.careless, heal: heal}.play(s)
}

func (o Options) stuckHolder() Scenario {
	maxHold := 3 * o.TTL / 2
	stage := o.quorum(o.TTL)
	stage.Clients = 3
	return Scenario{
		Name:    "stuck-holder",
		Summary: "A's job hangs while its process stays healthy, and unlocks when it is too late.",
		Setups: []Setup{{
			Name:       "no max hold",
			Prediction: "A's watchdog goes on renewing, and B never gets the lock.",
			Stage:      stage,
			Script:     hang(0),
			Expect:     []check.Kind{check.Stall},
		}, {
			Name:       fmt.Sprint("max hold of ", maxHold),
			Prediction: "A's lease ends and B gets the lock. A's late unlock leaves B alone.",
			Stage:      stage,
			Script:     hang(maxHold),
			Minimum:    check.Minimum{Grants: 3},
			Measure: func(h history.History) (string, bool) {
				a, b := h.Leases[0], h.Leases[1]
				return fmt.Sprintf("A's lease was %s after %v. B's was %s %v after A's unlock.", a.Ending, ms(a.End-a.Granted), b.Ending, ms(b.End-a.Done)),
					a.Ending == history.Lost && b.Ending == history.Released && b.Granted < a.Done && a.Done < b.End
			},
		}},
		Trial: Trial{
			Summary: "A's job hangs past its max hold while B waits. A unlocks when B has the lock and C waits.",
			Script:  hang(maxHold), TTL: o.TTL, Clients: 3, Minimum: check.Minimum{Grants: 3},
		},
	}
}

func hang(maxHold time.Duration) func(*chaos.Stage) {
	return func(s *chaos.Stage) {
		s.Say("A takes the lock and hangs. B asks for the lock.")
		stuck := s.Clients[0].Lock(chaos.Request{Names: stock.Names, MaxHold: maxHold})
		settle(s)
		next, answered := demand(s, s.Clients[1], maxHold+patience(s))
		<-answered
		if !next.Read() {
			return
		}
		s.Note("B has the lock, and C asks for it. Now A comes round, and unlocks.")
		awaitThird := s.Go(func() { serve(s, s.Clients[2]) })
		beat(s)
		stuck.Unlock()
		s.Sleep(s.TTL() + s.TTL()/5) // Had that freed the lock, C would enter and B's renewal fail.
		if next.Valid() {
			next.Write()
		}
		next.Unlock()
		awaitThird()
	}
}
