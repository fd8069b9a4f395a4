package probe

import (
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

// minRenewal is the least move of an expiry that is not noise: a node reads its
// clock and a key's TTL one after the other.
const minRenewal = 50 * time.Millisecond

// Log turns readings into states and keys. It is safe for concurrent use.
type Log struct {
	Client func(pid int) string  // names the client that has this process, or returns ""
	Node   func(port int) string // names the node that has this port
	// Unguarded says that the clients count a node's vote whatever its marker says.
	Unguarded bool

	mu     sync.Mutex
	marked bool // some node has had a marker, so a node without one has no vote
	nodes  []*node
}

// node is the record of one node. Its states and keys are in the order of their starts.
type node struct {
	name   string
	states []history.State // only the last goes on
	keys   []*key
	stored map[entryID]*key // the keys that go on
}

type entryID struct{ name, owner, label string }

type key struct {
	history.Key
	expiry time.Time // the latest that was read
	gone   bool
}

// Add records a reading, and returns the node's new state if it has changed.
func (l *Log) Add(name string, at time.Duration, r Reading) (state history.State, changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.nodes, func(n *node) bool { return n.name == name })
	if i < 0 {
		i, l.nodes = len(l.nodes), append(l.nodes, &node{name: name, stored: map[entryID]*key{}})
	}
	l.marked = l.marked || r.Marked && !l.Unguarded
	l.addEntries(l.nodes[i], at, r)
	return l.addStanding(l.nodes[i], at, r)
}

func (l *Log) addStanding(n *node, at time.Duration, r Reading) (history.State, bool) {
	standing := history.Standing{Role: r.Role, Unlinked: r.Unlinked, Ahead: int(r.Ahead.Round(time.Second).Seconds())}
	standing.Guarded = r.Role == history.Master && l.marked && (!r.Marked || r.Unseated || r.Guard > 0)
	if r.Role == history.Sentinel {
		standing.Follows = l.Node(r.MasterPort)
	}
	last := len(n.states) - 1
	changed := last >= 0 && n.states[last].Standing != standing
	if changed {
		n.states[last].End = at
	}
	if changed || last < 0 {
		last, n.states = last+1, append(n.states, history.State{Node: n.name, Standing: standing, Start: at})
	}
	if standing.Guarded && r.Guard > 0 {
		n.states[last].Until = at + r.Guard
	}
	return n.states[last], changed
}

func (l *Log) addEntries(n *node, at time.Duration, r Reading) {
	present := map[entryID]bool{}
	for _, entry := range r.Entries {
		id := entryID{entry.Name, entry.Owner, entry.Label}
		present[id] = true
		k := n.stored[id]
		switch {
		case k == nil:
			k = &key{Node: n.name, Name: entry.Name, Client: l.Client(entry.Pid()), Label: entry.Label, Start: at}
			n.stored[id], n.keys = k, append(n.keys, k)
		case entry.Expiry.Sub(k.expiry) >= minRenewal:
			k.Renewals = append(k.Renewals, at)
		}
		k.expiry, k.End, k.Until = entry.Expiry, at, at+entry.TTL
	}
	for id, k := range n.stored {
		if r.Role == history.Silent { // It keeps its keys until they expire.
			k.End, present[id] = min(at, k.Until), at < k.Until
		}
		if !present[id] {
			k.gone = true
			delete(n.stored, id)
		}
	}
}

// Fill gives h a copy of the record. What still goes on ends at h.Length.
func (l *Log) Fill(h *history.History) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h.States, h.Keys = nil, nil
	for _, n := range l.nodes {
		h.States = append(h.States, n.states...)
		h.States[len(h.States)-1].End = h.Length
		for _, k := range n.keys {
			copied := k.Key
			copied.Renewals = slices.Clone(k.Renewals)
			if !k.gone {
				copied.End = h.Length
			}
			h.Keys = append(h.Keys, copied)
		}
	}
}

// Forget drops what was over before the given time.
func (l *Log) Forget(before time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.nodes {
		for len(n.states) > 1 && n.states[0].End < before {
			n.states = slices.Delete(n.states, 0, 1)
		}
		n.keys = slices.DeleteFunc(n.keys, func(k *key) bool { return k.gone && k.End < before })
		for _, k := range n.keys {
			k.Renewals = slices.DeleteFunc(k.Renewals, func(at time.Duration) bool { return at < before })
		}
	}
}
