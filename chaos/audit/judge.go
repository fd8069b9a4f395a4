package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// judge sets the cell's outcome from its first run. The graver finding always wins,
// and a doubt can spoil a pass but never hide a breach.
func (c *Cell) judge(l Lock) {
	run := c.Runs[0]
	if run.Result == nil {
		c.Outcome, c.Why = Broken, failure(run)
		if run.Status == scenario.NotRun {
			c.Why = "It could not be played: " + run.Error + "."
			c.Outcome = NotRun
		}
		return
	}
	h, result := run.History, run.Result
	stall, stalled := find(result, check.Stall)
	late, wroteLate := lateWrite(l, run)
	switch violation, breached := breach(l, run); {
	case breached && violation.Kind == check.TokenOrder:
		c.Outcome, c.Why = BadTokens, c.explain(violation)
	case breached:
		c.Outcome, c.Why = TwoHolders, c.explain(violation)
	case run.Error != "":
		c.Outcome, c.Why = Broken, failure(run)
	case len(h.Doubts) > 0 && c.Scenario == DriverCheck:
		c.Outcome, c.Why = Broken, h.Doubts[0]
	case len(h.Doubts) > 0:
		c.Outcome, c.Why = Inconclusive, h.Doubts[0]
	case stalled && result.Faults >= run.Minimum.Faults:
		c.Outcome, c.Why = Unavailable, fmt.Sprintf("No second holder got in, but a client waited %v for the lock in vain.", ms(stall.End-stall.Start))
	case wroteLate:
		c.Outcome, c.Why = NeedsFencing, late
	case result.Verdict == check.Inconclusive || result.Grants < run.Minimum.Grants || result.Faults < run.Minimum.Faults:
		c.Outcome, c.Why = Inconclusive, result.Why
	default:
		c.Outcome, c.Why = Held, c.explainHeld(run)
	}
}

// breach returns the first violation that the lock itself could have prevented.
func breach(l Lock, run scenario.Run) (check.Violation, bool) {
	if run.Result == nil {
		return check.Violation{}, false
	}
	for _, v := range run.Result.Violations {
		if v.Kind == check.BadPermit || v.Kind == check.Overlap && !onWaking(run, v) {
			return v, true
		}
	}
	if l.has(Tokens) {
		return find(run.Result, check.TokenOrder)
	}
	return check.Violation{}, false
}

// onWaking reports whether an overlap is only the moment that a holder took, after a
// pause in which its key expired, to learn of that. It is the same as a pause between a
// look at the lease and a write, which no lock can prevent. A holder that goes on
// believing has no such excuse, nor one whose rival came too soon.
func onWaking(run scenario.Run, overlap check.Violation) bool {
	holder, moment := run.History.Leases[overlap.Leases[0]], run.TTL/4
	return slices.ContainsFunc(run.History.Faults, func(f history.Fault) bool {
		return f.Kind == history.Pause && f.Client == holder.Client && holder.Granted < f.Start &&
			overlap.Start > f.Start+moment && holder.End > f.End-moment/10 && holder.End < f.End+moment
	})
}

func find(result *check.Result, kind check.Kind) (check.Violation, bool) {
	for _, v := range result.Violations {
		if v.Kind == kind {
			return v, true
		}
	}
	return check.Violation{}, false
}

// lateWrite describes a holder that acted after its lease had gone to a rival.
func lateWrite(l Lock, run scenario.Run) (sentence string, found bool) {
	if lost, ok := find(run.Result, check.LostUpdate); ok {
		writer, victim := run.History.Accesses[lost.Accesses[1]].Client, run.History.Accesses[lost.Accesses[0]].Client
		remedy := "the lock has no tokens with which a store could refuse it"
		if l.has(Tokens) {
			remedy = "its token did not stop it"
		}
		return fmt.Sprintf("A lease ran out in mid-job, and %s's write destroyed %s's; %s.", writer, victim, remedy), true
	}
	for _, access := range run.History.Accesses {
		if access.Write && access.Refused {
			return fmt.Sprintf("%s wrote after its lease had run out, and the store refused the write for its old token.", access.Client), true
		}
	}
	if overlap, ok := find(run.Result, check.Overlap); ok {
		return fmt.Sprintf("%s woke from a pause, and for a moment believed in a lease that had run out.", run.History.Leases[overlap.Leases[0]].Client), true
	}
	return "", false
}

func (c Cell) explain(v check.Violation) string {
	run, sentence := c.Runs[0], v.Text
	if c.Scenario == DriverCheck && len(run.History.Doubts) > 0 && run.Error == "" {
		return run.History.Doubts[0]
	}
	if _, lost := find(run.Result, check.LostUpdate); lost {
		sentence += ", and a write was lost"
	} else if run.Result.Refused > 0 && v.Kind == check.Overlap {
		sentence += ", though the store refused the write with the old token"
	}
	if c.Unavoidable {
		sentence += "; no lock that rests on expiry can rule this out"
	}
	if shrunk := c.Runs[len(c.Runs)-1].Round; len(c.Runs) > 1 && shrunk != nil {
		var faults []string
		for _, planned := range shrunk.Schedule {
			faults = append(faults, planned.String())
		}
		sentence += "; it happens again with only (" + strings.Join(faults, ") and (") + ")"
	}
	return sentence + "."
}

func (c Cell) explainHeld(run scenario.Run) string {
	leases := run.History.Leases
	rival := slices.IndexFunc(leases, func(lease history.Lease) bool { return lease.Client != leases[0].Client })
	switch {
	case c.Scenario == DriverCheck:
		return "Rivals were kept out, and the lock did all that it says it can."
	case rival < 0 || len(leases) > 3:
		return fmt.Sprintf("There was one holder at a time (grants: %d, faults: %d).", run.Result.Grants, run.Result.Faults)
	}
	first, second := leases[0], leases[rival]
	if first.Ending == history.Lost {
		return fmt.Sprintf("%s's lease had ended %v before %s was granted the lock.", first.Client, ms(second.Granted-first.End), second.Client)
	}
	return fmt.Sprintf("%s kept the lock until it unlocked, and %s was granted it %v later.", first.Client, second.Client, ms(second.Granted-first.End))
}

// failure puts a run's error in one sentence: its first line, and the last words of a driver.
func failure(run scenario.Run) string {
	lines := strings.Split(strings.TrimSpace(cmp.Or(run.Error, "it has no history")), "\n")
	sentence := strings.TrimSuffix(lines[0], ":")
	if len(lines) > 1 {
		last := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "panic:") })
		if last < 0 {
			last = len(lines) - 1
		}
		sentence += ": " + strings.TrimSpace(lines[last])
	}
	return "The run did not finish: " + strings.TrimSuffix(sentence, ".") + "."
}

func ms(d time.Duration) time.Duration { return d.Round(time.Millisecond) }
