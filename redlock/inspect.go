package redlock

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
)

// LockInfo is what the nodes say of one lock. It is a snapshot for people, and no
// substitute for holding the lock.
type LockInfo struct {
	Name string
	// Holders has those on the most nodes first, and then the oldest.
	Holders []Holder
}

// Held reports whether a majority agrees on a holder. A revoked lock has none.
func (l LockInfo) Held() bool {
	return slices.ContainsFunc(l.Holders, func(h Holder) bool { return h.Majority && !h.Revoked })
}

// A Holder is one owner of a lock.
type Holder struct {
	// Owner starts with the holder's host and process id. It starts with "handed-over:" for a
	// ticket, and is "revoked" for a tombstone.
	Owner, Label    string
	Mode            Mode
	Permit, Permits int
	// Token is the holder's fencing token, and so a leader's term. It is 0 for a tombstone,
	// and for a holder that runs the first release.
	Token int64
	// Holds counts re-entries as of the last renewal. It is 0 once the holder has gone: for
	// the rest of a minimum hold, for a ticket and for a tombstone.
	Holds    int
	Age, TTL time.Duration
	// Nodes are those that have this holder, and Majority whether they are enough.
	Nodes    []string
	Majority bool
	// Revoked marks the tombstone that [Client.Revoke] leaves.
	Revoked bool
}

// An Inspection is one lock, in sum and node by node.
type Inspection struct {
	LockInfo
	Nodes []NodeView
}

// A NodeView is one lock on one node.
type NodeView struct {
	Addr string
	Err  error
	// Other is "foreign" if another library holds the key, and "data" if it has no TTL.
	Other   string
	TTL     time.Duration
	Holders []Holder
	Waiters []Waiter
}

// A Waiter is a client in a lock's queue. It stands for all of its goroutines that wait.
type Waiter struct {
	Client string
	Mode   Mode
	Fair   bool
	Waited time.Duration
}

// Inspect reads one lock and its queue from every node. With [ErrNoQuorum] it
// still returns what it saw.
func (c *Client) Inspect(ctx context.Context, name string) (Inspection, error) {
	key, err := c.config.key(name)
	if err != nil {
		return Inspection{}, fmt.Errorf("redlock: %w", err)
	}
	views, causes, err := c.read(ctx, nodeset.Thorough, func(ctx context.Context, n *node.Node) (node.View, error) {
		return node.Operate(ctx, n, func(conn node.Conn) (node.View, error) { return conn.Inspect(key) })
	})
	found := Inspection{Name: name}
	if locks := c.merge(views); len(locks) > 0 {
		found.LockInfo = locks[0]
	}
	for i, cause := range causes {
		view := NodeView{Addr: c.nodes.Name(i), Err: cause}
		for _, stored := range views[i].Keys {
			view.Other, view.TTL = stored.Other, stored.TTL
			for _, entry := range stored.Entries {
				view.Holders = append(view.Holders, newHolder(entry))
			}
		}
		shown := map[Waiter]bool{}
		for _, place := range views[i].Places {
			if id := (Waiter{Client: place.Client, Mode: Mode(place.Mode)}); !shown[id] {
				shown[id] = true
				view.Waiters = append(view.Waiters, Waiter{place.Client, Mode(place.Mode), place.Fair, place.Waited})
			}
		}
		found.Nodes = append(found.Nodes, view)
	}
	return found, err
}

// List returns the locks whose names start with prefix and that any node has, by
// name. It scans the keys of a majority however long that takes, and of the other nodes
// if they keep up. With [ErrNoQuorum] it still returns what it saw.
func (c *Client) List(ctx context.Context, prefix string) ([]LockInfo, error) {
	views, _, err := c.read(ctx, nodeset.Thorough, func(ctx context.Context, n *node.Node) (all node.View, _ error) {
		type page struct {
			node.View
			next string
		}
		for cursor, first := "", true; first || cursor != ""; first = false {
			p, err := node.Operate(ctx, n, func(conn node.Conn) (p page, err error) {
				p.View, p.next, err = conn.Scan(c.config.Prefix+prefix, cursor)
				return p, err
			})
			if err != nil {
				return all, err
			}
			all.Stamp, all.Keys, cursor = p.Stamp, append(all.Keys, p.Keys...), p.next
		}
		return all, nil
	})
	return c.merge(views), err
}

// read returns a view from each node, which is empty for those that failed.
func (c *Client) read(ctx context.Context, patience nodeset.Patience, view func(context.Context, *node.Node) (node.View, error)) (views []node.View, causes []error, err error) {
	err = c.operate(ctx, func(ctx context.Context) error {
		views, _, causes = nodeset.Survey(ctx, c.nodes, patience, func(ctx context.Context, n *node.Node) (node.View, node.Stamp, error) {
			v, err := view(ctx, n)
			return v, v.Stamp, err
		})
		return c.nodes.Shortfall(causes)
	})
	for i, cause := range causes {
		if cause != nil {
			views[i] = node.View{}
		}
	}
	if err != nil {
		err = fmt.Errorf("redlock: %w", err)
	}
	return views, causes, err
}

func newHolder(e node.Entry) Holder {
	return Holder{
		Owner: e.Owner, Label: e.Label, Mode: Mode(e.Mode), Permit: e.Permit, Permits: e.Permits,
		Token: e.Token, Holds: e.Holds, Age: e.Age, TTL: e.TTL, Revoked: e.Owner == node.Revoked,
	}
}

// merge joins the nodes' entries by key and owner.
func (c *Client) merge(views []node.View) []LockInfo {
	type holding struct{ key, owner string }
	holders, position, leads := map[string][]Holder{}, map[holding]int{}, map[holding]int{}
	for i, view := range views {
		addr := c.nodes.Name(i)
		for _, stored := range view.Keys {
			for _, entry := range stored.Entries {
				at, known := position[holding{stored.Key, entry.Owner}]
				if !known {
					at = len(holders[stored.Key])
					position[holding{stored.Key, entry.Owner}] = at
					holders[stored.Key] = append(holders[stored.Key], newHolder(entry))
				}
				if h := &holders[stored.Key][at]; !slices.Contains(h.Nodes, addr) {
					h.Nodes = append(h.Nodes, addr)
					h.Age, h.TTL = max(h.Age, entry.Age), max(h.TTL, entry.TTL)
					// A node beyond the majority may have recorded another token. This finds the
					// one that most have.
					if lead := leads[holding{stored.Key, entry.Owner}]; lead == 0 || h.Token == entry.Token {
						h.Token, leads[holding{stored.Key, entry.Owner}] = entry.Token, lead+1
					} else {
						leads[holding{stored.Key, entry.Owner}] = lead - 1
					}
					h.Majority = len(h.Nodes) >= c.nodes.Majority()
				}
			}
		}
	}
	locks := make([]LockInfo, 0, len(holders))
	for _, key := range slices.Sorted(maps.Keys(holders)) {
		slices.SortFunc(holders[key], func(a, b Holder) int {
			return cmp.Or(cmp.Compare(len(b.Nodes), len(a.Nodes)), cmp.Compare(b.Age, a.Age), cmp.Compare(a.Owner, b.Owner))
		})
		locks = append(locks, LockInfo{Name: key[len(c.config.Prefix):], Holders: holders[key]})
	}
	return locks
}
