package scenario

// Scenarios in which the holder is slow, cut off or stuck.

import (
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// validity is how long the protocol lets a holder trust a grant: the TTL less drift.
const validity = ttl - (ttl/100 + 2*time.Millisecond)

var pauses = []time.Duration{ttl * 25 / 100, ttl * 60 / 100, ttl * 95 / 100, ttl * 105 / 100, ttl * 150 / 100}

func gcPause() Scenario {
	minimum := check.Minimum{Grants: 2 * len(pauses), Faults: len(pauses)}
	script := func(s *chaos.Stage) {
		for _, length := range pauses {
			pauseBeforeWrite(s, length)
		}
	}
	return Scenario{
		Name:    "gc-pause",
		Summary: "A stops between its read and its write, for longer each time, while B waits.",
		Setups: []Setup{{
			Name:       "plain store",
			Prediction: "Short pauses do no harm. After a long one B has been in, and A's write destroys B's.",
			Stage:      quorumStage(ttl),
			Script:     script,
			Expect:     corrupted,
			Minimum:    minimum,
			Measure:    measureBoundary,
		}, {
			Name:       "store that checks tokens",
			Prediction: "Short pauses do no harm. After a long one B has been in, and the store refuses A's write.",
			Stage:      fenced(quorumStage(ttl)),
			Script:     script,
			Minimum:    minimum,
			Measure: func(h history.History) (string, bool) {
				finding, ok := measureBoundary(h)
				return finding, ok && count(h, refused) > 0
			},
		}},
	}
}

func pauseBeforeWrite(s *chaos.Stage, length time.Duration) {
	a, b := s.Clients[0], s.Clients[1]
	holder := a.Lock(stock)
	holder.Read()
	resume := a.Pause()
	rival := b.Ask(stock)
	awaitRival := s.Go(func() { rival.Sell() })
	s.Sleep(length)
	if length > ttl {
		awaitRival() // done already, unless the machine is busy
	}
	resume()
	holder.Write()
	s.Sleep(ttl / 5) // to see whether the watchdog has saved the lease
	holder.Unlock()
	awaitRival()
}

// measureBoundary finds between which pauses A began to lose its lease. It must
// survive the shortest, and none past validity; between them it races the watchdog.
func measureBoundary(h history.History) (string, bool) {
	var survived, lost time.Duration
	leases := leasesOf(h, "A")
	ok := leases[0].Ending == history.Released
	for i, lease := range leases {
		ok = ok && (pauses[i] < validity || lease.Ending == history.Lost)
		switch length := h.Faults[i].End - h.Faults[i].Start; {
		case lease.Ending == history.Released:
			survived = max(survived, length)
		case lost == 0 || length < lost:
			lost = length
		}
	}
	return fmt.Sprintf("Measured boundary: a pause of %v was survived, one of %v was not. Computed: %v after a grant or renewal (TTL %v less drift).",
		ms(survived), ms(lost), validity, ttl), ok
}

func partition() Scenario {
	script := func(heed bool) func(*chaos.Stage) {
		return func(s *chaos.Stage) {
			a, b := s.Clients[0], s.Clients[1]
			holder := a.Lock(stock)
			holder.Read()
			settle(s)
			heal := a.Cut(0, 1, 2)
			sellSlowly(s, b.Lock(stock))
			s.Sleep(ttl / 5)
			if !heed || holder.Valid() {
				holder.Write()
			}
			heal()
			holder.Unlock()
		}
	}
	return Scenario{
		Name:    "partition",
		Summary: "A is cut off from three of five nodes, and its renewals time out. It can still reach the store.",
		Setups: []Setup{{
			Name:       "a job that ignores its lease",
			Prediction: "A's lease ends before B's begins, but A writes all the same and destroys B's write.",
			Stage:      quorumStage(ttl),
			Script:     script(false),
			Expect:     corrupted,
			Minimum:    aHandover,
			Measure:    measureHandover,
		}, {
			Name:       "a job that heeds its lease",
			Prediction: "A is told before B is granted, and does not write.",
			Stage:      quorumStage(ttl),
			Script:     script(true),
			Minimum:    aHandover,
			Measure:    measureHandover,
		}},
	}
}

func stuckHolder() Scenario {
	const maxHold = 3 * ttl / 2
	stage := quorumStage(ttl)
	stage.Clients = 3
	script := func(maxHold, patience time.Duration) func(*chaos.Stage) {
		return func(s *chaos.Stage) {
			stuck := s.Clients[0].Lock(chaos.Request{Names: stock.Names, MaxHold: maxHold})
			settle(s)
			endCalm := s.Calm(stock.Names...)
			next := s.Clients[1].Ask(within(patience, stock))
			granted := next.Read()
			endCalm()
			if !granted {
				return
			}
			settle(s)
			third := s.Clients[2].Ask(stock)
			awaitThird := s.Go(func() { sellSlowly(s, third) })
			stuck.Unlock()
			s.Sleep(ttl + ttl/5) // had that freed the lock, C would enter and B's renewal fail
			next.Write()
			next.Unlock()
			awaitThird()
		}
	}
	return Scenario{
		Name:    "stuck-holder",
		Summary: "A's job hangs, while its process stays healthy and its watchdog goes on renewing.",
		Setups: []Setup{{
			Name:       "no max hold",
			Prediction: "A keeps the lock, and B never gets it.",
			Stage:      stage,
			Script:     script(0, 4*ttl),
			Expect:     []check.Kind{check.Stall},
		}, {
			Name:       fmt.Sprint("max hold of ", maxHold),
			Prediction: "A's lease ends and B gets the lock. A's late unlock leaves B alone.",
			Stage:      stage,
			Script:     script(maxHold, 10*ttl),
			Minimum:    check.Minimum{Grants: 3},
			Measure: func(h history.History) (string, bool) {
				a, b := h.Leases[0], h.Leases[1]
				return fmt.Sprintf("A's lease was %s after %v. B's was %s %v after A's unlock.", a.Ending, ms(a.End-a.Granted), b.Ending, ms(b.End-a.Done)),
					a.Ending == history.Lost && b.Ending == history.Released && b.Granted < a.Done && a.Done < b.End
			},
		}},
	}
}
