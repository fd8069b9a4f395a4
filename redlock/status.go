package redlock

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/internal/roster"
)

// A NodeState says whether a node's answers count.
type NodeState string

// The states of a node.
const (
	NodeVoting NodeState = "voting"
	// NodeYoung may have forgotten locks, and votes once the restart guard has passed.
	NodeYoung NodeState = "young"
	// NodeDown does not answer, or cannot serve for now.
	NodeDown NodeState = "down"
	// NodeUnfit never votes until an operator acts.
	NodeUnfit NodeState = "unfit"
)

// Status is the health of a client's nodes.
type Status struct {
	Nodes []NodeStatus
	// Quorum is how many nodes must vote, and Voting how many do.
	Quorum, Voting int
	// RestartGuard is the one in the roster or, without a roster, that of some node. It is
	// zero if no client has used the nodes.
	RestartGuard time.Duration
	// Rosters has the roster in force, and after it any that a change has added. It is
	// empty until a client has used the nodes.
	Rosters []Roster
	// Err is set if the client's list does not fit the roster. Then no node votes.
	Err error
}

// A Roster is the nodes' own record of which of them vote.
type Roster struct {
	// Number counts the changes.
	Number       int
	RestartGuard time.Duration
	Seats        []Seat
	// Committed is false for a change that has only been proposed. One that is committed
	// replaces the earlier rosters after SettlesIn.
	Committed bool
	SettlesIn time.Duration
}

// A Seat is one vote in a [Roster].
type Seat struct {
	// Addrs are the ways in which clients have spelled the member's address.
	Addrs []string
	// Node is the [NodeStatus.Addr] of the member, or empty if it has not answered.
	Node string
	// Failover means that some member in this seat had been a replica.
	Failover bool
}

// Spare is how many more nodes can fail. It is negative if too many have.
func (s Status) Spare() int {
	return s.Voting - s.Quorum
}

// NodeStatus is what is known of one node. What could not be read is zero.
type NodeStatus struct {
	Addr  string
	State NodeState
	// Err is why the node does not vote, with the cure if one is known.
	Err     error
	VotesIn time.Duration

	Latency time.Duration
	// ClockOffset is how far the node's clock is ahead of this machine's.
	ClockOffset time.Duration

	Version, Role  string
	Identity       string
	EvictionPolicy string
	MaxMemory      int64
	// MissingRights are commands that the user may not run. A node votes without
	// "publish", but waiters then have to poll.
	MissingRights []string
}

// Status examines every node, and returns soon after a majority has answered. Failing
// nodes are part of the result, not an error.
func (c *Client) Status(ctx context.Context) (status Status, err error) {
	status.Quorum = c.nodes.Majority()
	err = c.operate(ctx, func(ctx context.Context) error {
		reports, stamps, causes := nodeset.Survey(ctx, c.nodes, nodeset.Thorough, func(ctx context.Context, n *node.Node) (node.Report, node.Stamp, error) {
			report, err := node.Operate(ctx, n, func(conn node.Conn) (node.Report, error) { return conn.Check(c.config.Prefix) })
			return report, report.Stamp, err
		})
		status.Rosters = c.rosters(stamps)
		for _, stamp := range stamps {
			// A blank node has no guard of its own yet.
			if stamp.Standing != nil && (stamp.ID != "" || !stamp.Roster().Young()) {
				status.RestartGuard = stamp.Guard
			}
		}
		if n := len(status.Rosters); n > 0 {
			status.RestartGuard = status.Rosters[n-1].RestartGuard
		}
		if !c.config.UnsafeNoRestartGuard {
			status.Err = c.nodes.Misfit(stamps)
		}
		for i, state := range c.nodes.States(stamps, causes) {
			if state.State == nodeset.Voting && status.Err == nil {
				status.Voting++
			}
			status.Nodes = append(status.Nodes, newNodeStatus(c.nodes.Name(i), state, reports[i]))
		}
		if ctx.Err() != nil {
			return c.nodes.Shortfall(causes)
		}
		return nil
	})
	if err != nil {
		err = fmt.Errorf("redlock: %w", err)
	}
	return status, err
}

func newNodeStatus(addr string, state nodeset.NodeState, r node.Report) NodeStatus {
	return NodeStatus{
		Addr: addr, State: NodeState(state.State), Err: state.Err, VotesIn: state.VotesIn,
		Latency: r.Latency, ClockOffset: r.ClockOffset, Version: r.Version, Role: r.Role, Identity: r.Identity,
		EvictionPolicy: r.EvictionPolicy, MaxMemory: r.MaxMemory, MissingRights: r.MissingRights,
	}
}

// rosters joins the rosters that the nodes hold, in order.
func (c *Client) rosters(stamps []node.Stamp) (rosters []Roster) {
	byNumber := map[roster.Number]Roster{}
	for _, stamp := range stamps {
		if stamp.Standing == nil {
			continue
		}
		for _, held := range stamp.Roster().Held() {
			r := Roster{Number: held.Number.Counter(), RestartGuard: held.Guard, Committed: held.Settles != 0 || byNumber[held.Number].Committed}
			r.SettlesIn = max(time.Duration(held.Settles-stamp.Now)*time.Microsecond, byNumber[held.Number].SettlesIn)
			for _, seat := range held.Seats {
				r.Seats = append(r.Seats, Seat{Addrs: slices.Clone(seat.Addrs), Failover: seat.Failover})
				if i := slices.IndexFunc(stamps, func(s node.Stamp) bool { return s.Standing != nil && s.ID == seat.ID && s.ID != "" }); i >= 0 {
					r.Seats[len(r.Seats)-1].Node = c.nodes.Name(i)
				}
			}
			byNumber[held.Number] = r
		}
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		// A node that missed a change still holds the roster which that has replaced.
		if r := byNumber[number]; r.Committed && r.SettlesIn == 0 {
			rosters = nil
		}
		rosters = append(rosters, byNumber[number])
	}
	return rosters
}
