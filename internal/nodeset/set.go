// Package nodeset makes N nodes act as one: it sends an operation to all, counts the
// answers, says why they fell short, and keeps the nodes' roster up to date. It knows
// nothing of waiters or leases.
package nodeset

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/quorum"
)

const (
	// stragglerGrace is how long the last nodes are waited for once a majority is done.
	stragglerGrace = 250 * time.Millisecond
	// flushTimeout is how long Close goes on trying to release on a majority.
	flushTimeout = 2 * time.Second
)

// A Member is one node of a client's list.
type Member struct {
	// Name is for people, and Seat for the roster. Neither holds a secret.
	Name, Seat string
	Transport  node.Transport
}

// Config describes a Set. Its functions must not block.
type Config struct {
	// Client is what the client's owners start with.
	Client  string
	Members []Member
	Guard   time.Duration
	// NoGuard counts every node, whatever it may have forgotten and whatever the roster says.
	NoGuard bool
	// ReadOnly leaves the roster alone.
	ReadOnly bool

	// StateChanged is called in order, when a node's state changes.
	StateChanged func(NodeState)
	// Recovered is called when a node answers again, or turns out to have forgotten.
	Recovered func()
	// KeyChanged is called when the holders of a watched key may have changed. An empty
	// key stands for all.
	KeyChanged func(key string)
}

// A Set is the nodes of one client's list. All of them count towards N, whatever their state.
type Set struct {
	config  Config
	nodes   []*node.Node
	seats   []string
	stop    context.CancelFunc
	running sync.WaitGroup
	clock   clock

	ready    chan struct{} // is closed once a majority has answered, or cannot
	wanted   chan struct{} // is closed once messages are needed
	want     func()
	review   chan struct{} // asks for a look at the roster
	changing chan struct{} // is full while this client changes the roster
	// reached is set once a majority has answered, and voted once a majority has been past its guard.
	reached, voted atomic.Bool

	mu     sync.Mutex
	health []node.Health
	states []NodeState // as last reported

	placesMu sync.Mutex
	places   map[string]*Round // the latest round of each owner that may have a place
}

// Start returns a set that connects in the background.
func Start(config Config) *Set {
	n := len(config.Members)
	s := &Set{
		config: config, health: make([]node.Health, n), states: make([]NodeState, n), places: map[string]*Round{},
		ready: make(chan struct{}), wanted: make(chan struct{}), review: make(chan struct{}, 1), changing: make(chan struct{}, 1),
	}
	s.want = sync.OnceFunc(func() { close(s.wanted) })
	for i, member := range config.Members {
		s.seats = append(s.seats, member.Seat)
		s.nodes = append(s.nodes, node.New(node.Config{
			Index: i, Transport: member.Transport,
			Changed: func(health node.Health) { s.changed(i, health) },
			Subscription: node.Subscription{
				Client: config.Client, Wanted: s.wanted, Ready: s.hintAll,
				Deliver: func(message node.Message) { s.deliver(i, message) },
			},
		}))
	}
	for _, n := range s.nodes {
		n.Start()
	}
	var ctx context.Context
	if ctx, s.stop = context.WithCancel(context.Background()); !config.ReadOnly {
		s.running.Go(func() { s.keepRoster(ctx) })
	}
	return s
}

// Close waits, for a bounded time, until a majority has run every release and a change
// of roster that is under way has ended. Then it disconnects.
func (s *Set) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout+s.LongestTrip())
	defer cancel()
	gather(ctx, s, s.All(), s.graceForFlush, func(ctx context.Context, i int) (struct{}, error) {
		if !s.nodes[i].Flush(ctx) {
			return struct{}{}, context.Cause(ctx)
		}
		return struct{}{}, nil
	})
	select {
	case s.changing <- struct{}{}:
	case <-time.After(stragglerGrace + 8*s.RoundTrip()):
	}
	s.stop()
	for _, n := range s.nodes {
		s.running.Go(n.Close)
	}
	s.running.Wait()
}

// graceForFlush does not wait for a minority that is known to be down.
func (s *Set) graceForFlush(done quorum.Set, _ time.Duration) time.Duration {
	for i := range (s.All() &^ done).Nodes() {
		if s.nodes[i].RoundTrip() > 0 {
			return stragglerGrace + 2*s.LongestTrip()
		}
	}
	return 0
}

// Ready is closed once a majority has answered, or cannot. In the second case the client
// still does not know the nodes' time.
func (s *Set) Ready() <-chan struct{} { return s.ready }

// Reached reports whether a majority has ever answered.
func (s *Set) Reached() bool { return s.reached.Load() }

// All is the set of every node.
func (s *Set) All() quorum.Set { return quorum.All(len(s.nodes)) }

// Name returns how a node is shown to people.
func (s *Set) Name(i int) string { return s.config.Members[i].Name }

// Majority is how many nodes must agree.
func (s *Set) Majority() int { return quorum.Majority(len(s.nodes)) }

func (s *Set) spare() int { return quorum.Spare(len(s.nodes)) }

// Send gives ops to some nodes, together and in order. It is the only fan-out of operations.
func (s *Set) Send(some quorum.Set, ops ...*node.Op) {
	for i := range some.Nodes() {
		s.nodes[i].Submit(ops...)
	}
}

// Listen has the client subscribe to the nodes' messages, if it has not yet.
func (s *Set) Listen() { s.want() }

// Listening reports whether a majority delivers messages.
func (s *Set) Listening() bool {
	count := 0
	for _, n := range s.nodes {
		if n.Listening() {
			count++
		}
	}
	return count >= s.Majority()
}

// RoundTrip is how long a majority usually takes to answer.
func (s *Set) RoundTrip() time.Duration {
	trips := make([]time.Duration, 0, 8)
	for _, n := range s.nodes {
		if trip := n.RoundTrip(); trip > 0 {
			trips = append(trips, trip)
		}
	}
	if len(trips) == 0 {
		return 0
	}
	slices.Sort(trips)
	return trips[min(s.Majority(), len(trips))-1]
}

// LongestTrip is how long the slowest node that is up may take.
func (s *Set) LongestTrip() (longest time.Duration) {
	for _, n := range s.nodes {
		longest = max(longest, n.LongestTrip())
	}
	return longest
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
