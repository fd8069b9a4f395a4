package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/quorum"
	"github.com/quorumlock/quorumlock/redlock"
)

// answering counts the nodes that vote, or will after a wait.
func answering(status redlock.Status) (n int) {
	for _, node := range status.Nodes {
		if node.State == redlock.NodeVoting || node.State == redlock.NodeYoung {
			n++
		}
	}
	return n
}

// nonVoters names each node that does not vote, with the reason.
func nonVoters(status redlock.Status) (reasons []string) {
	for _, node := range status.Nodes {
		if node.Err != nil {
			reasons = append(reasons, node.Addr+": "+node.Err.Error())
		}
	}
	return reasons
}

func noQuorum(status redlock.Status) error {
	if status.Err != nil {
		return status.Err
	}
	return fmt.Errorf("%w: %s", redlock.ErrNoQuorum, strings.Join(nonVoters(status), "; "))
}

// resizing reports whether a change in the number of nodes is under way.
func resizing(status redlock.Status) bool {
	return slices.ContainsFunc(status.Rosters, func(r redlock.Roster) bool { return len(r.Seats) != len(status.Rosters[0].Seats) })
}

// spare is Status.Spare for any list. One of another length than a roster also needs a
// majority of that roster's seats.
func spare(status redlock.Status) int {
	left := status.Spare()
	for _, r := range status.Rosters {
		if len(r.Seats) == len(status.Nodes) {
			continue
		}
		voting := 0
		for _, seat := range r.Seats {
			if slices.ContainsFunc(status.Nodes, func(n redlock.NodeStatus) bool { return n.Addr == seat.Node && n.State == redlock.NodeVoting }) {
				voting++
			}
		}
		left = min(left, max(voting-quorum.Majority(len(r.Seats)), 0))
	}
	return left
}

// misfit says how the list differs from the latest roster, or is empty if it does not.
func misfit(status redlock.Status) string {
	if status.Err != nil {
		return status.Err.Error()
	}
	if len(status.Rosters) == 0 {
		return ""
	}
	var listed, seated []string
	for _, node := range status.Nodes {
		listed = append(listed, node.Addr)
	}
	// A seat's address also has the database, if that is not the first.
	isListed := func(addr string) bool {
		return slices.ContainsFunc(listed, func(name string) bool { return addr == name || strings.HasPrefix(addr, name+"/") })
	}
	unlisted := false
	for _, seat := range status.Rosters[len(status.Rosters)-1].Seats {
		seated = append(seated, strings.Join(seat.Addrs, " or "))
		unlisted = unlisted || seat.Node == "" && !slices.ContainsFunc(seat.Addrs, isListed)
	}
	lists := fmt.Sprintf("the list does not fit: it is [%s] and the nodes' roster is [%s]", strings.Join(listed, ", "), strings.Join(seated, ", "))
	switch {
	case len(listed) != len(seated):
		return lists + " (list the roster's nodes, or change their number with `redlock nodes set`)"
	case unlisted:
		return lists + " (list the roster's nodes or, to replace one, give every client this list)"
	default:
		return ""
	}
}
