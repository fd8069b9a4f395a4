package redlock

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// A NodeState says whether a node's answers count.
type NodeState string

// The states of a node.
const (
	NodeVoting NodeState = "voting"
	// NodeYoung is new, restarted or flushed, and votes once the restart guard has passed.
	NodeYoung NodeState = "young"
	// NodeDown does not answer, or cannot serve for now.
	NodeDown NodeState = "down"
	// NodeUnfit never votes until an operator acts.
	NodeUnfit NodeState = "unfit"
)

// stateOf also returns why the node does not vote.
func stateOf(err error, votesIn time.Duration) (NodeState, error) {
	switch {
	case node.Permanent(err):
		return NodeUnfit, err
	case err != nil:
		return NodeDown, err
	case votesIn > 0:
		return NodeYoung, youth(votesIn)
	default:
		return NodeVoting, nil
	}
}

// Status is the health of a client's nodes.
type Status struct {
	Nodes []NodeStatus
	// Quorum is how many nodes must vote, and Voting how many do.
	Quorum, Voting int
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

// Status examines every node. Failing nodes are part of the result, not an error.
func (c *Client) Status(ctx context.Context) (Status, error) {
	reports := make([]node.Report, len(c.servers))
	causes, err := c.survey(ctx, true, func(ctx context.Context, i int, server *node.Redis) (_ uint64, err error) {
		reports[i], err = server.Check(ctx, c.config.Prefix)
		return reports[i].Server, err
	})
	status := Status{Quorum: c.members.majority()}
	for i, cause := range causes {
		r := reports[i]
		state, why := stateOf(cause, r.VotesIn)
		if state == NodeVoting {
			status.Voting++
		}
		status.Nodes = append(status.Nodes, NodeStatus{
			Addr: c.members.names[i], State: state, Err: why, VotesIn: r.VotesIn,
			Latency: r.Latency, ClockOffset: r.ClockOffset,
			Version: r.Version, Role: r.Role, Identity: r.Identity,
			EvictionPolicy: r.EvictionPolicy, MaxMemory: r.MaxMemory, MissingRights: r.MissingRights,
		})
	}
	return status, err
}
