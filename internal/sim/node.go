// Package sim simulates Redis nodes and the links to them, so that tests can run
// the real client in virtual time. A Node is a plain model of the Lua scripts; the
// tests of package node hold the two to the same behaviour.
package sim

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// A Clock says how a node's time differs from the clients'.
type Clock struct {
	Offset time.Duration
	// Gain is how much faster it runs: 0.01 is 1%.
	Gain float64
}

// A Record is one operation that a node executed.
type Record struct {
	Op     *node.Op
	Answer node.Answer
}

// A Node is one simulated server. It is safe for concurrent use.
type Node struct {
	clock Clock
	born  time.Time

	mu        sync.Mutex
	server    uint64          // new at each start
	life      context.Context // ends when the process does
	kill      context.CancelFunc
	frozen    bool
	backlog   []func() // what arrived while frozen
	data      *data
	listeners []*listener
	log       []Record
}

var lastServer atomic.Uint64

// NewNode returns a running node that is empty, and so has yet to be initialised.
func NewNode(clock Clock) *Node {
	n := &Node{clock: clock, born: time.Now(), kill: func() {}}
	n.Restart()
	return n
}

func (n *Node) now() time.Time {
	elapsed := time.Since(n.born)
	return n.born.Add(n.clock.Offset + elapsed + time.Duration(float64(elapsed)*n.clock.Gain))
}

// A Snapshot is a node's data at one moment.
type Snapshot struct{ data *data }

// Snapshot saves the node's data.
func (n *Node) Snapshot() Snapshot {
	n.mu.Lock()
	defer n.mu.Unlock()
	return Snapshot{n.data.clone()}
}

// Kill stops the node, which breaks its connections and refuses new ones.
func (n *Node) Kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kill()
}

// Restart kills the node and starts it empty.
func (n *Node) Restart() {
	n.RestartFrom(Snapshot{newData()})
}

// RestartFrom kills the node and starts it with the data of snapshot.
func (n *Node) RestartFrom(snapshot Snapshot) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kill()
	n.life, n.kill = context.WithCancel(context.Background())
	n.server, n.data = lastServer.Add(1), snapshot.data.clone()
	n.frozen, n.backlog, n.listeners = false, nil, nil
}

// Flush empties the node, and leaves its connections open.
func (n *Node) Flush() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.data = newData()
}

// Freeze stops the node from executing anything until Thaw. Its clock runs on.
func (n *Node) Freeze() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.frozen = true
}

// Thaw executes what arrived while the node was frozen.
func (n *Node) Thaw() {
	n.mu.Lock()
	backlog := n.backlog
	n.frozen, n.backlog = false, nil
	n.mu.Unlock()
	for _, deliver := range backlog {
		deliver()
	}
}

// Init makes the node vote at once (P3).
func (n *Node) Init(policy node.Policy) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.data.marker = marker{server: n.server, guard: policy.Guard, votesFrom: n.now().UnixMicro()}
}

// Revoke puts a tombstone at key (P14).
func (n *Node) Revoke(policy node.Policy, key string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	s, err := n.begin(policy)
	if err != nil {
		return err
	}
	return s.revoke(key)
}

// Plant writes a key as another program would: a lock, or data if ttl is zero.
func (n *Node) Plant(key string, ttl time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	planted := &lock{foreign: true, expires: forever}
	if ttl > 0 {
		planted.expires = n.now().Add(ttl).UnixMilli()
	}
	n.data.locks[key] = planted
}

// Owners returns who holds key, sorted, and how long the key lasts.
func (n *Node) Owners(key string) (owners []string, ttl time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := script{data: n.data, now: n.now().UnixMilli()}
	l := s.lock(key)
	if l == nil || l.foreign {
		return nil, 0
	}
	for _, e := range l.entries {
		owners = append(owners, e.owner)
	}
	slices.Sort(owners)
	return owners, s.left(l.expires)
}

// Log returns all that the node has executed, in order.
func (n *Node) Log() []Record {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clip(n.log)
}

// Publish sends a wake-up to whoever listens as client.
func (n *Node) Publish(client, place string) {
	n.mu.Lock()
	listeners := slices.Clone(n.listeners)
	n.mu.Unlock()
	for _, l := range listeners {
		if l.client == client {
			l.wake(place)
		}
	}
}

func (n *Node) currentLife() context.Context {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.life
}

type listener struct {
	client string
	wake   func(place string)
}

func (n *Node) subscribe(l *listener) (unsubscribe func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners = append(n.listeners, l)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.listeners = slices.DeleteFunc(n.listeners, func(other *listener) bool { return other == l })
	}
}

// A reply is what a batch comes to.
type reply struct {
	stamp   node.Stamp
	answers []node.Answer
	err     error
}

// receive executes ops and responds, unless life, which they were sent to, is over.
func (n *Node) receive(life context.Context, policy node.Policy, ops []*node.Op, respond func(reply)) {
	n.mu.Lock()
	if life.Err() != nil {
		n.mu.Unlock()
		return
	}
	if n.frozen {
		n.backlog = append(n.backlog, func() { n.receive(life, policy, ops, respond) })
		n.mu.Unlock()
		return
	}
	s, err := n.begin(policy)
	r := reply{err: err}
	if err == nil {
		r.stamp, r.answers = s.stamp, s.run(ops)
		for i, op := range ops {
			n.log = append(n.log, Record{op, r.answers[i]})
		}
	}
	n.mu.Unlock()
	for _, place := range s.woken {
		n.Publish(clientOf(place), place)
	}
	respond(r)
}
