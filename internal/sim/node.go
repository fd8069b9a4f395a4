// Package sim simulates Redis servers and the links to them, so that tests can run the
// real client and the real scripts in virtual time. The tests of package redis hold a
// simulated server and a real one to the same behaviour.
package sim

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/redis"
)

// A Clock says how a node's time differs from the clients'.
type Clock struct {
	Offset time.Duration
	// Gain is how much faster it runs: 0.01 is 1%.
	Gain float64
}

// A Node is one simulated server. It is safe for concurrent use.
type Node struct {
	born time.Time

	mu        sync.Mutex
	clock     Clock
	info      map[string]string // by section; new at each start
	life      context.Context   // ends when the process does
	kill      context.CancelFunc
	frozen    bool
	backlog   []func() // what arrived while frozen
	store     store
	listeners []*listener
	log       []*node.Op
	faults    []string
}

var lastServer atomic.Uint64

// NewNode returns a running node that is empty.
func NewNode(clock Clock) *Node {
	n := &Node{clock: clock, born: time.Now(), kill: func() {}}
	n.Restart()
	return n
}

func (n *Node) now() time.Time {
	elapsed := time.Since(n.born)
	return n.born.Add(n.clock.Offset + elapsed + time.Duration(float64(elapsed)*n.clock.Gain))
}

// StepClock moves the node's clock by d.
func (n *Node) StepClock(d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.clock.Offset += d
}

// A Snapshot is a node's data at one moment.
type Snapshot struct{ store store }

// Snapshot saves the node's data.
func (n *Node) Snapshot() Snapshot {
	n.mu.Lock()
	defer n.mu.Unlock()
	return Snapshot{n.store.clone()}
}

// Kill stops the node, which breaks its connections and refuses new ones.
func (n *Node) Kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kill()
}

// Restart kills the node and starts it empty.
func (n *Node) Restart() {
	n.RestartFrom(Snapshot{})
}

// RestartFrom kills the node and starts it with the data of snapshot.
func (n *Node) RestartFrom(snapshot Snapshot) {
	n.start(snapshot, 0)
}

// Promote returns a second master, which was a replica with the data of snapshot. The
// first runs on.
func (n *Node) Promote(snapshot Snapshot) *Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	promoted := &Node{clock: n.clock, born: n.born, kill: func() {}}
	promoted.start(snapshot, 1)
	return promoted
}

func (n *Node) start(snapshot Snapshot, formerMaster int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kill()
	n.life, n.kill = context.WithCancel(context.Background())
	server := lastServer.Add(1)
	n.info = map[string]string{
		"server":      fmt.Sprintf("# Server\r\nredis_version:sim\r\nrun_id:run%d\r\n", server),
		"replication": fmt.Sprintf("# Replication\r\nrole:master\r\nmaster_replid:%040d\r\nmaster_replid2:%d\r\n", server, formerMaster),
	}
	n.store, n.frozen, n.backlog, n.listeners = snapshot.store.clone(), false, nil, nil
}

// Flush empties the node, and leaves its connections open.
func (n *Node) Flush() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.store = store{}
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

// Revoke puts a tombstone at key (P14).
func (n *Node) Revoke(policy redis.Policy, key string) error {
	conn, err := NewLink(n, policy, Steady(0)).Connect(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Revoke(key)
	return err
}

// Plant writes a key as another program would: a lock, or data if ttl is zero.
func (n *Node) Plant(key string, ttl time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.store[key] = (&value{}); ttl > 0 {
		n.store[key].expires = n.now().Add(ttl).UnixMilli()
	}
}

// Owners returns who holds key, sorted, and how long the key lasts.
func (n *Node) Owners(key string) (owners []string, ttl time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := n.now().UnixMilli()
	v := n.store.get(key, now)
	if v == nil {
		return nil, 0
	}
	for owner, entry := range v.hash {
		_, until, shared := strings.Cut(entry, " until=")
		if until, _, _ = strings.Cut(until, " "); !shared || integer(until) > now {
			owners, ttl = append(owners, owner), time.Duration(v.expires-now)*time.Millisecond
		}
	}
	slices.Sort(owners)
	return owners, ttl
}

// Log returns the operations that have reached the node, in order.
func (n *Node) Log() []*node.Op {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clip(n.log)
}

// Faults returns the errors that can only come from a mistake in a script.
func (n *Node) Faults() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clip(n.faults)
}

// Publish sends a message to whoever listens on channel.
func (n *Node) Publish(channel, message string) {
	n.mu.Lock()
	deliveries := n.publish(channel, message)
	n.mu.Unlock()
	for _, deliver := range deliveries {
		deliver()
	}
}

func (n *Node) publish(channel, message string) (deliveries []func()) {
	for _, l := range n.listeners {
		if l.channel == channel {
			deliveries = append(deliveries, func() { l.deliver(message) })
		}
	}
	return deliveries
}

func (n *Node) currentLife() context.Context {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.life
}

type listener struct {
	channel string
	deliver func(message string)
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

// A call is a script on its way to a node. ops are what it carries, if it is a batch.
type call struct {
	script *redis.Script
	args   []string
	ops    []*node.Op
}

// receive executes c and responds, unless life, which it was sent to, is over.
func (n *Node) receive(life context.Context, c call, respond func(redis.Value, error)) {
	n.mu.Lock()
	if life.Err() != nil {
		n.mu.Unlock()
		return
	}
	if n.frozen {
		n.backlog = append(n.backlog, func() { n.receive(life, c, respond) })
		n.mu.Unlock()
		return
	}
	var deliveries []func()
	now := n.now()
	reply, err := eval(c.script, c.args, func(name string, args []string) (redis.Value, error) {
		switch name {
		case "TIME":
			return texts(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000)), nil
		case "INFO":
			return text(n.info[args[0]]), nil
		case "PUBLISH":
			heard := n.publish(args[0], args[1])
			deliveries = append(deliveries, heard...)
			return number(len(heard)), nil
		default:
			return n.store.do(name, args, now.UnixMilli())
		}
	}, func(fault string) { n.faults = append(n.faults, fault) })
	if err == nil {
		n.log = append(n.log, c.ops...)
	}
	n.mu.Unlock()
	for _, deliver := range deliveries {
		deliver()
	}
	respond(reply, err)
}
