// Package check judges a history. It shares no code with the lock, and knows
// nothing of the scenario that made the history.
//
// Two leases conflict if they share a name and are not both shared. Each permit
// of a semaphore is a name of its own. Exclusion is checked in O(n log n) time.
package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

// Kind is a rule that a history can break.
type Kind string

// The kinds of violation.
const (
	// Overlap is two conflicting leases that were valid at one instant.
	Overlap Kind = "overlap"
	// TokenOrder is two conflicting leases with one token, or a lease that was
	// requested after a conflicting one was granted and has a smaller token.
	TokenOrder Kind = "token-order"
	// BadPermit is a permit that its semaphore does not have.
	BadPermit Kind = "bad-permit"
	// StaleWrite is a write that the store accepted after it had served a larger token.
	StaleWrite Kind = "stale-write"
	// LostUpdate is an accepted write that replaced one which its author had not read.
	LostUpdate Kind = "lost-update"
	// Stall is a name that nobody was granted during a calm.
	Stall Kind = "stall"
	// BadHandover is a ticket that was resumed twice or not with a higher token for the same
	// permit, or a name that went to somebody else while a ticket stood for it.
	BadHandover Kind = "bad-handover"

	// The rest are found only in a history that has [history.Terms].

	// Stranded is a name that a finished call kept taken, on nodes within its client's reach.
	Stranded Kind = "stranded"
	// NeedlessLoss is a lease that was lost while a majority stayed within reach.
	NeedlessLoss Kind = "needless-loss"
	// Late is a call that returned long after its deadline.
	Late Kind = "late"
	// FalseError is a call that failed for a reason that was not so.
	FalseError Kind = "false-error"
	// Starved is a waiter that calls which came much later kept passing.
	Starved Kind = "starved"
)

// Violation is one breach of a rule.
type Violation struct {
	Kind     Kind          `json:"kind"`
	Start    time.Duration `json:"start"`
	End      time.Duration `json:"end"`
	Leases   []int         `json:"leases,omitempty"`   // indexes into the history, the earlier first
	Accesses []int         `json:"accesses,omitempty"` // likewise
	Text     string        `json:"text"`
}

// Verdict sums up a [Result].
type Verdict string

// The verdicts. Only Safe is a pass.
const (
	Safe         Verdict = "safe"
	Violated     Verdict = "violated"
	Inconclusive Verdict = "inconclusive" // no violation, but too little was seen to say
)

// Minimum is how much must have happened for a history to count as safe.
// A history without a single grant never does, nor one in which every fault missed.
type Minimum struct {
	Grants int `json:"grants"` // of leases that were valid at some time
	Faults int `json:"faults"` // that were seen to strike
}

// Result is the judgement of one history.
type Result struct {
	Verdict    Verdict     `json:"verdict"`
	Why        string      `json:"why"` // one sentence
	Grants     int         `json:"grants"`
	Faults     int         `json:"faults"`
	Accepted   int         `json:"writesAccepted"`
	Refused    int         `json:"writesRefused"`
	Violations []Violation `json:"violations,omitempty"` // by start
}

// History judges h.
func History(h history.History, minimum Minimum) Result {
	var result Result
	for _, lease := range h.Leases {
		if lease.WasValid() {
			result.Grants++
		}
	}
	missed := ""
	for _, fault := range h.Faults {
		if fault.Missed == "" {
			result.Faults++
		} else if missed == "" {
			missed = fmt.Sprintf(" The fault %q was not seen to strike: %s.", fault.Kind, fault.Missed)
		}
	}
	result.Accepted, result.Refused = countWrites(h.Accesses)
	result.Violations = slices.Concat(leaseViolations(h.Leases), storeViolations(h.Accesses), stalls(h), badHandovers(h), brokenTerms(h))
	slices.SortStableFunc(result.Violations, func(a, b Violation) int { return cmp.Compare(a.Start, b.Start) })

	minimum.Grants, minimum.Faults = max(minimum.Grants, 1), max(minimum.Faults, min(len(h.Faults), 1))
	switch {
	case len(result.Violations) > 0:
		result.Verdict, result.Why = Violated, result.Violations[0].Text+"."
	case len(h.Doubts) > 0:
		result.Verdict, result.Why = Inconclusive, h.Doubts[0]
	case result.Grants < minimum.Grants || result.Faults < minimum.Faults:
		result.Verdict = Inconclusive
		result.Why = fmt.Sprintf("Too little happened: %d of %d grants and %d of %d faults.",
			result.Grants, minimum.Grants, result.Faults, minimum.Faults)
		if never := len(h.Leases) - result.Grants; never > 0 {
			result.Why += fmt.Sprintf(" Leases that were never valid: %d.", never)
		}
		result.Why += missed
	default:
		result.Verdict = Safe
		result.Why = fmt.Sprintf("No rule was broken (grants: %d, faults: %d, writes accepted: %d, refused: %d).",
			result.Grants, result.Faults, result.Accepted, result.Refused)
	}
	return result
}

// Kinds returns the kinds of violation that were found, sorted, each once.
func (r Result) Kinds() []Kind {
	var kinds []Kind
	for _, violation := range r.Violations {
		kinds = append(kinds, violation.Kind)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

func stalls(h history.History) []Violation {
	grants := map[string][]time.Duration{}
	for _, lease := range h.Leases {
		for _, name := range lease.Names {
			if lease.WasValid() {
				grants[name] = append(grants[name], lease.Granted)
			}
		}
	}
	for _, times := range grants {
		slices.Sort(times)
	}
	var found []Violation
	for _, calm := range h.Calms {
		for _, name := range calm.Names {
			times := grants[name]
			if next, _ := slices.BinarySearch(times, calm.Start); next == len(times) || times[next] > calm.End {
				found = append(found, Violation{Kind: Stall, Start: calm.Start, End: calm.End,
					Text: fmt.Sprintf("Nobody was granted %q in %v of calm", name, brief(calm.End-calm.Start))})
			}
		}
	}
	return found
}

// brief drops digits that only distract, but never rounds to nothing.
func brief(d time.Duration) time.Duration {
	if d < time.Millisecond {
		return d
	}
	return d.Round(time.Millisecond)
}
