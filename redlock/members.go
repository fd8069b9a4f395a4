package redlock

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/quorum"
)

// members are the configured nodes. All of them count towards N, whatever their state.
type members struct {
	nodes []*node.Node
	names []string

	mu     sync.Mutex
	health []node.Health
}

func (m *members) start(names []string, transports []node.Transport, subscription node.Subscription, events *events) {
	m.names, m.health = names, make([]node.Health, len(names))
	for i, transport := range transports {
		m.nodes = append(m.nodes, node.Start(node.Config{
			Index: i, Transport: transport, Subscription: subscription,
			Changed: func(health node.Health) { events.emit(m.changed(i, health)) },
		}))
	}
}

func (m *members) changed(i int, health node.Health) Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.health[i] = health
	for j, other := range m.health {
		if j != i && health.Err == nil && other.Server == health.Server {
			health.Err = sameServer(m.names[j])
		}
	}
	state, err := stateOf(health.Err, health.VotesIn)
	return Event{Kind: EventNodeChanged, Node: m.names[i], NodeState: state, Err: err, Duration: health.VotesIn}
}

func (m *members) majority() int { return quorum.Majority(len(m.nodes)) }
func (m *members) spare() int    { return quorum.Spare(len(m.nodes)) }

// ask sends ops to every node. It is the only fan-out.
func (m *members) ask(ops ...*node.Op) {
	m.askSome(^node.Set(0), ops...)
}

func (m *members) askSome(some node.Set, ops ...*node.Op) {
	for i, n := range m.nodes {
		if some&(1<<i) != 0 {
			n.Submit(ops...)
		}
	}
}

// all is the set of every node.
func (m *members) all() node.Set {
	return node.Set(uint64(1)<<len(m.nodes) - 1)
}

func (m *members) failing() (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, health := range m.health {
		if health.Err != nil {
			count++
		}
	}
	return count
}

// roundTrip is how long a majority usually takes to answer.
func (m *members) roundTrip() time.Duration { return m.timeToHear(m.majority()) }

// longestTrip is how long all the nodes that are up do.
func (m *members) longestTrip() time.Duration { return m.timeToHear(len(m.nodes)) }

func (m *members) timeToHear(answers int) time.Duration {
	trips := m.sorted(make([]time.Duration, 0, MaxNodes), (*node.Node).RoundTrip)
	if len(trips) == 0 {
		return 0
	}
	return trips[min(answers, len(trips))-1]
}

// sorted appends a measure of each node that is up to buffer.
func (m *members) sorted(buffer []time.Duration, measure func(*node.Node) time.Duration) []time.Duration {
	for _, n := range m.nodes {
		if n.RoundTrip() > 0 {
			buffer = append(buffer, measure(n))
		}
	}
	slices.Sort(buffer)
	return buffer
}

// listening reports whether every majority has a node that delivers wake-ups.
func (m *members) listening() bool {
	count := 0
	for _, n := range m.nodes {
		if n.Listening() {
			count++
		}
	}
	return count > m.spare()
}

// clockOffset is the median of the nodes' clocks less ours. Tickets are in that
// time, so that a client's own clock does not move it up or down a queue.
func (m *members) clockOffset() time.Duration {
	offsets := m.sorted(make([]time.Duration, 0, MaxNodes), (*node.Node).ClockOffset)
	if len(offsets) == 0 {
		return 0
	}
	return offsets[len(offsets)/2]
}

// vote is what an answer counts for: nothing, from a young node (P2).
func vote(a node.Answer) quorum.Vote {
	return quorum.Vote{Yes: a.Status == node.Done && a.VotesIn == 0, Voter: a.Server, Floor: a.Floor, Capped: a.Capped}
}

// trouble is why an answer that is not about the lock did not count as a yes.
func trouble(a node.Answer) error {
	switch {
	case a.Err != nil:
		return a.Err
	case a.VotesIn > 0:
		return youth(a.VotesIn)
	case a.Status == node.Done:
		return sameServer("another node")
	default:
		return nil
	}
}

func youth(votesIn time.Duration) error {
	return fmt.Errorf("new, restarted, flushed or newly replicated, so the restart guard keeps it from voting for %v more",
		votesIn.Round(time.Millisecond))
}

func sameServer(other string) error {
	return &node.RefusedError{
		Cause: "it is the same server as " + other, Cure: "list each independent server once", Permanent: true,
	}
}

// A nodesError names each failing node and its cause.
type nodesError struct {
	kind   error // nil if a majority was reached
	names  []string
	causes []error // by node, nil for those that did not fail
}

func (m *members) failure(kind error, dissent []node.Answer) *nodesError {
	causes := make([]error, len(m.names))
	for _, a := range dissent {
		causes[a.Node] = trouble(a)
	}
	return &nodesError{kind: kind, names: m.names, causes: causes}
}

func (e *nodesError) Error() string {
	var parts []string
	for i, cause := range e.causes {
		if cause != nil {
			parts = append(parts, e.names[i]+": "+cause.Error())
		}
	}
	switch text := strings.Join(parts, "; "); {
	case e.kind == nil:
		return text
	case text == "":
		return e.kind.Error()
	default:
		return e.kind.Error() + ": " + text
	}
}

// Unwrap leaves out the causes: a node's own timeout is not the caller's deadline.
func (e *nodesError) Unwrap() error {
	return e.kind
}
