package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// backlog is many times the events of any scenario, so a slow reader never holds up a run.
const backlog = 4096

// Follow returns the scenario such that its events are written as they happen.
// Call finish after its last play; it returns when all have been written.
func Follow(w io.Writer, s scenario.Scenario) (followed scenario.Scenario, finish func()) {
	type line struct{ prefix, text string }
	lines, written := make(chan line, backlog), make(chan struct{})
	go func() {
		defer close(written)
		for l := range lines {
			Wrap(w, l.prefix, l.text)
		}
	}()
	s.Setups = slices.Clone(s.Setups)
	for i := range s.Setups {
		tell := teller{standings: map[string]history.Standing{}}
		s.Setups[i].Stage.Observe = func(e history.Event) {
			if text := tell.of(e); text != "" {
				select {
				case lines <- line{fmt.Sprintf("%s%6s  ", number(i), timeline.Seconds(e.At)), text}:
				default:
				}
			}
		}
	}
	return s, func() {
		close(lines)
		<-written
	}
}

// teller puts the events of one run into words.
type teller struct {
	standings map[string]history.Standing // of each node that has changed
}

// of returns "" for an event that would only be noise.
func (t teller) of(e history.Event) string {
	switch e.Kind {
	case history.Asked:
		return e.Wait.Client + " asks for the lock"
	case history.GaveUp:
		return e.Wait.Client + " gives up"
	case history.Granted:
		if e.Lease.Token != 0 {
			return fmt.Sprintf("%s holds the lock, with token %d", e.Lease.Client, e.Lease.Token)
		}
		return e.Lease.Client + " holds the lock"
	case history.Ended:
		return map[history.Ending]string{
			history.Released: e.Lease.Client + " unlocks",
			history.Lost:     e.Lease.Client + " finds its lease lost",
		}[e.Lease.Ending]
	case history.Accessed:
		return tellAccess(*e.Access)
	case history.Struck:
		return "FAULT " + tellFault(*e.Fault)
	case history.Undone:
		return "end of " + tellFault(*e.Fault)
	case history.Changed:
		return t.change(*e.State)
	}
	return ""
}

func tellAccess(a history.Access) string {
	text := fmt.Sprintf("%s reads %d", a.Client, a.Value)
	if a.Write {
		text = fmt.Sprintf("%s writes %d", a.Client, a.Value)
	}
	if a.Refused {
		text += ", and the store refuses its old token"
	}
	return text
}

func tellFault(f history.Fault) string {
	target := strings.Join(f.Nodes, ", ")
	if f.Client != "" && target != "" {
		target = " to " + target
	}
	return fmt.Sprintf("%s: %s%s", f.Kind, f.Client, target)
}

func (t teller) change(s history.State) string {
	if s.Role == history.Silent || s.Role == history.Down { // The fault has said so.
		return ""
	}
	before := t.standings[s.Node]
	t.standings[s.Node] = s.Standing
	switch {
	case s.Standing == before:
	case s.Guarded:
		return s.Node + " has no vote until it is past its restart guard and has a seat"
	case before.Guarded:
		return s.Node + " votes again"
	case s.Role == history.Sentinel && s.Unlinked:
		return "the Sentinel finds the " + s.Follows + " dead"
	case s.Role == history.Sentinel && before.Unlinked:
		return "the Sentinel sends clients to the " + s.Follows
	case s.Role == history.Master && s.Node == string(history.Replica):
		return "the replica is promoted to master"
	}
	return ""
}
