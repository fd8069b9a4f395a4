package check

// The rules that are about time. Each demands something of the lock only where the
// conditions show that it could be done.

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

const (
	// slack is how long a step that needs no waiting may take, besides measured lag.
	slack = 250 * time.Millisecond
	// firstAnswer is how long a lock that keeps a deadline itself may wait for a first
	// answer, however short the deadline: it may be connecting, or the nodes far away.
	firstAnswer = time.Second
	// unnoticed is lag too short for the nodes to seem silent.
	unnoticed = 30 * time.Millisecond
	// afterlife is how long the entries and the place in a queue of a finished call
	// may last, when an outage delivers them late or keeps them from being removed.
	afterlife = 15 * time.Second
	// A waiter starves if maxPasses calls that came headStart after it are served first.
	headStart = 1500 * time.Millisecond
	maxPasses = 10
)

// judge holds a history to its terms.
type judge struct {
	conditions
	calls     []call
	keys      map[string][]history.Key // by label
	handovers []history.Handover
}

func brokenTerms(h history.History) (found []Violation) {
	if h.Terms == nil {
		return nil
	}
	j := judge{newConditions(h), callsOf(h), map[string][]history.Key{}, h.Handovers}
	for _, key := range h.Keys {
		if key.Label != "" && key.Client != "" { // An entry that is no client's stands for a ticket.
			j.keys[key.Label] = append(j.keys[key.Label], key)
		}
	}
	for i, c := range j.calls {
		for _, rule := range []func(call) (Violation, bool){j.stranded, j.needlessLoss, j.late, j.falseError, j.starved} {
			if v, broken := rule(c); broken {
				if c.lease != nil {
					v.Leases = []int{i} // The leases come first among the calls.
				}
				found = append(found, v)
			}
		}
	}
	return found
}

func violation(kind Kind, during span, text string) (Violation, bool) {
	return Violation{Kind: kind, Start: during.start, End: during.end, Text: text}, true
}

// stranded looks for a finished call's entries on so many nodes that no majority is free.
func (j judge) stranded(c call) (Violation, bool) {
	for _, last := range j.keys[c.Label] {
		during := span{last.End - slack, last.End}
		if during.start < max(c.done, last.Start) || j.killed(c.client, span{c.start, last.End}) {
			continue
		}
		taken := slices.DeleteFunc(j.reached(c.client, during, slack/2), func(node string) bool {
			return !slices.ContainsFunc(j.keys[c.Label], func(k history.Key) bool {
				return k.Node == node && k.Name == last.Name && k.Start <= during.start && k.End >= during.end
			})
		})
		if len(taken) > max(len(j.members)-j.majority(), 0) {
			return violation(Stranded, span{max(c.done, last.Start), last.End},
				fmt.Sprintf("%v was over, and %v later it kept %q taken on %d nodes within reach", c, brief(last.End-c.done), last.Name, len(taken)))
		}
	}
	return Violation{}, false
}

// needlessLoss looks back a TTL, which has every renewal that could have saved the lease.
// In its first half the majority may change, if there is time to take the lock along.
func (j judge) needlessLoss(c call) (Violation, bool) {
	if c.lease == nil || c.lease.Ending != history.Lost || c.Bounded {
		return Violation{}, false
	}
	lost := c.lease.End
	if !j.couldRenew(c, span{lost - j.TTL/2, lost}, j.TTL/10) {
		return Violation{}, false
	}
	for at, step := lost-j.TTL, max(slack, j.TTL/20)/2; at < lost-j.TTL/2; at += step {
		if !j.couldRenew(c, span{at - step, at + step}, step/2) {
			return Violation{}, false
		}
	}
	return violation(NeedlessLoss, span{c.end, lost},
		fmt.Sprintf("%s lost %q after %v, though a majority had stayed within its reach", c.client, c.names, brief(lost-c.end)))
}

// couldRenew reports whether a holder had a majority. A node does not count while it has a
// rival's entry, if that rival was killed, or could not reach it to take the entry back.
func (j judge) couldRenew(c call, during span, tolerated time.Duration) bool {
	nodes := j.reached(c.client, during, tolerated)
	for _, rival := range j.calls {
		for _, key := range j.keys[rival.Label] {
			kept := span{key.Start, key.End}
			if kept.meets(during) && rival.client != c.client && slices.Contains(c.names, key.Name) && c.competes(rival) &&
				(j.killed(rival.client, span{rival.start, key.End}) || !slices.Contains(j.reached(rival.client, kept, slack), key.Node)) {
				nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == key.Node })
			}
		}
	}
	return len(nodes) >= j.majority()
}

func (j judge) late(c call) (Violation, bool) {
	if c.Deadline == 0 || c.end <= c.Deadline+slack {
		return Violation{}, false
	}
	due := c.Deadline
	if c.Timed {
		due = max(due, c.start+firstAnswer)
	}
	if c.end <= due+slack+j.lag(c.client, c.span) {
		return Violation{}, false
	}
	return violation(Late, span{c.Deadline, c.end}, fmt.Sprintf("%v returned %v after its deadline", c, brief(c.end-c.Deadline)))
}

func (j judge) falseError(c call) (Violation, bool) {
	if c.wait == nil || j.mayBeTrue(c) {
		return Violation{}, false
	}
	return violation(FalseError, c.span, fmt.Sprintf("%v failed with %q, which was not so", c, c.wait.Why))
}

func (j judge) mayBeTrue(c call) bool {
	switch c.wait.Excuse {
	case history.Locked:
		return slices.ContainsFunc(j.calls, func(other call) bool {
			return c.meets(span{other.start, other.done + j.TTL + afterlife}) && c.competes(other)
		})
	case history.NoQuorum:
		if c.Ticket != "" {
			return !j.undisturbed(c)
		}
		// A call may be told what another of its client has just found.
		return !j.hadMajority(c.client, span{c.start - slack, c.end}, unnoticed)
	case history.Spent:
		return !j.undisturbed(c) || slices.ContainsFunc(j.calls, func(other call) bool {
			return other.Ticket == c.Ticket && other.start <= c.end && !c.same(other)
		})
	}
	return c.wait.Excuse != history.Other
}

// undisturbed reports whether a call's ticket was still good, and must have been on every
// node. One that is on a bare majority has no holder to take it to the others.
func (j judge) undisturbed(c call) bool {
	return len(j.members) > 0 && slices.ContainsFunc(j.handovers, func(h history.Handover) bool {
		during := span{h.Start - slack, c.end}
		return h.Ticket == c.Ticket && c.end < h.Start+(h.Until-h.Start)/2 &&
			len(j.reached(h.Client, during, unnoticed)) == len(j.members) && len(j.reached(c.client, during, unnoticed)) == len(j.members)
	})
}

// starved counts only the passes before which the waiter had had time to take its place.
func (j judge) starved(c call) (Violation, bool) {
	if c.end-c.start < headStart {
		return Violation{}, false
	}
	passes := 0
	for _, other := range j.calls {
		// A ticket's heir takes nobody's turn.
		passed := other.lease != nil && other.Ticket == "" && other.start >= c.start+headStart && other.end < c.end && c.competes(other)
		if passed && j.hadMajority(c.client, span{other.start - headStart, other.end}, slack) {
			passes++
		}
	}
	if passes < maxPasses {
		return Violation{}, false
	}
	return violation(Starved, c.span, fmt.Sprintf("%v waited %v, and was passed by %d that came at least %v later", c, brief(c.end-c.start), passes, headStart))
}
