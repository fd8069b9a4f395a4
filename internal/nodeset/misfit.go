package nodeset

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/quorum"
)

// This file says why nodes that answer do not vote: they are young, or do not fit the roster.

// unready diagnoses a majority that answers, but does not vote. pending are the nodes
// whose answers are still to come.
func (s *Set) unready(outage error, pending quorum.Set) Refusal {
	if misfit := s.misfit(); misfit.Reason != Undecided {
		return misfit
	}
	stamps, failures := s.snapshot()
	view := s.viewOf(stamps)
	if view.Answered().Len() < s.Majority() {
		return Refusal{Reason: Unreachable, Err: outage}
	}
	left, advice := view.QuorumIn(), ""
	if !s.voted.Load() && view.Young() == view.Answered() && !slices.ContainsFunc(stamps, told) {
		// The nodes look new, but one that has yet to be heard from may remember otherwise.
		for i := range (pending &^ view.Answered()).Nodes() {
			if failures[i] == nil {
				return Refusal{}
			}
		}
		if view.Young() == s.All() {
			advice = ", or at once after `redlock init` if these nodes are new (it is not for nodes that have restarted)"
		}
	}
	return Refusal{Reason: Guarded, Left: left, Err: fmt.Errorf("%w; a majority votes in %v%s", outage, left.Round(time.Millisecond), advice)}
}

func told(stamp node.Stamp) bool {
	return stamp.Standing != nil && stamp.Told
}

// misfit returns a refusal if the roster keeps the nodes that answer from ever voting.
func (s *Set) misfit() Refusal {
	if s.config.NoGuard {
		return Refusal{}
	}
	stamps, _ := s.snapshot()
	err := s.Misfit(stamps)
	switch {
	case err == nil:
		return Refusal{}
	// A silent node may come back, and another client may know the addresses of blank ones.
	case s.viewOf(stamps).Answered() != s.All() || (s.voted.Load() && s.sameSize(stamps)):
		return Refusal{Reason: Unreachable, Err: err}
	default:
		return Refusal{Reason: Incurable, Err: err}
	}
}

func (s *Set) sameSize(stamps []node.Stamp) bool {
	view := s.viewOf(stamps)
	highest, _ := view.Highest(view.Answered())
	return len(highest.Seats) == len(s.nodes)
}

// Misfit says why a majority that has answered may neither vote nor change the roster
// (R7), if that is so.
func (s *Set) Misfit(stamps []node.Stamp) error {
	view := s.viewOf(stamps)
	answered := view.Answered()
	if answered.Len() < s.Majority() || view.Consent(answered) != 0 {
		return nil
	}
	highest, _ := view.Highest(answered)
	if highest.Guard != s.config.Guard && !s.config.ReadOnly {
		return fmt.Errorf("%w: %w", ErrNoQuorum, node.OtherGuard(highest.Guard, s.config.Guard))
	}
	var seats, missing []string
	for _, seat := range highest.Seats {
		seats = append(seats, strings.Join(seat.Addrs[:min(len(seat.Addrs), 2)], " or "))
	}
	for i := range (s.All() &^ answered).Nodes() {
		missing = append(missing, s.Name(i))
	}
	lists := fmt.Sprintf("this client's list is [%s] and the nodes' roster is [%s]", strings.Join(s.seats, ", "), strings.Join(seats, ", "))
	if len(missing) > 0 {
		return fmt.Errorf("%w: the nodes wait to hear from %s, which may still be granting locks with an earlier member; %s "+
			"(bring it back, or stop it for good and run `redlock nodes set --force` with the nodes that remain)",
			ErrNoQuorum, strings.Join(missing, " and "), lists)
	}
	return fmt.Errorf("%w: the list does not fit: %s (list the roster's nodes, or change the roster with `redlock nodes set`, "+
		"adding --force if its other nodes have stopped for good)", ErrNoQuorum, lists)
}
