package chaos

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// Undo ends a fault. A fault that is never undone lasts to the end of the run.
type Undo func()

// blow is a fault that has found its targets on a stage.
type blow struct {
	Fault
	mechanism
	stage  *Stage
	client *Client // nil if it is aimed at nodes
	life   *life   // the client's process when the fault struck

	snapshots  []cluster.Snapshot     // by node, for a roll-back
	master     *cluster.Node          // that a failover killed
	hitsBefore int64                  // what its links had counted before it struck
	refusal    atomic.Pointer[string] // why the lock did not do what the fault asked of it
	end        func() error           // undoes it once, and records that
}

// Strike applies a fault and records it. If that fails, so does the run.
func (s *Stage) Strike(f Fault) Undo {
	undo := func() error { return nil }
	s.do(func() (err error) {
		undo, err = s.TryStrike(f)
		return err
	})
	return func() { s.do(undo) }
}

// TryStrike is [Stage.Strike] for faults that a person chooses: one that cannot
// strike, such as the flush of a dead node, is an error that leaves the run going.
func (s *Stage) TryStrike(f Fault) (undo func() error, err error) {
	nothing := func() error { return nil }
	b, err := s.aim(f)
	if err != nil {
		return nothing, err
	}
	if b.prepare == nil {
		return b.strike()
	}
	if err := b.prepare(b); err != nil {
		return nothing, err
	}
	return sync.OnceValue(func() error {
		_, err := b.strike()
		return err
	}), nil
}

// Heal undoes every fault that still lasts, the latest first.
func (s *Stage) Heal() {
	for _, b := range slices.Backward(s.lasting()) {
		s.do(b.end)
	}
}

func (s *Stage) aim(f Fault) (*blow, error) {
	if f.Kind == StallReplication {
		f.Nodes = []int{min(cluster.Replica, len(s.Nodes())-1)}
	}
	if err := f.Validate(len(s.Nodes()), len(s.Clients)); err != nil {
		return nil, err
	}
	b := &blow{Fault: f, mechanism: mechanisms[f.Kind], stage: s}
	if b.aim == AtClient || b.aim == AtLinks {
		b.client = s.Clients[clientIndex(f.Client)]
		b.life = b.client.life()
	}
	if b.aim == AtClient || b.aim == AtMaster {
		b.Nodes = nil
	}
	return b, nil
}

func (b *blow) strike() (undo func() error, err error) {
	s := b.stage
	entry := history.Fault{Kind: b.label(b.Fault), Harm: b.harm}
	if b.client != nil {
		entry.Client = b.client.name
	}
	for _, i := range b.Nodes {
		entry.Nodes = append(entry.Nodes, s.nodeName(i))
	}
	if b.aim == AtMaster {
		entry.Nodes = []string{replicatedNames[b.Kind]}
	}
	b.hitsBefore = b.hits()
	recorded := s.record.struck(entry, b.missed)
	if err := b.apply(b); err != nil {
		s.record.failed(recorded)
		return func() error { return nil }, err
	}
	b.end = sync.OnceValue(func() (err error) {
		if b.undo != nil {
			err = b.undo(b)
		}
		s.record.undone(recorded, b.undo != nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.blows = slices.DeleteFunc(s.blows, func(other *blow) bool { return other == b })
		return err
	})
	if b.undo == nil {
		return b.end, b.end()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blows = append(s.blows, b)
	return b.end, nil
}

// missed says why the fault cannot be said to have struck so far, or returns "".
// The fault of a client needs no witness: its processes are seen to stop or die.
func (b *blow) missed() string {
	switch {
	case b.refusal.Load() != nil:
		return *b.refusal.Load()
	case b.aim == AtLinks && b.Kind != Relist && b.hits() == b.hitsBefore:
		return b.client.name + " sent and received nothing on those links"
	case b.aim == AtNodes && !b.stage.inUse(b.Nodes):
		return "no client had connected to those nodes through its links"
	}
	return ""
}

// hits counts the times that faults on the blow's links have touched traffic.
func (b *blow) hits() (n int64) {
	if b.aim == AtLinks {
		for _, i := range b.Nodes {
			n += b.client.links[i].Stats().Hits
		}
	}
	return n
}

// inUse reports whether some client has connected to one of the nodes. Those
// under a Sentinel are one system, which is in use if its master is.
func (s *Stage) inUse(nodes []int) bool {
	if s.config.Sentinel {
		nodes = []int{cluster.Master, cluster.Replica}
	}
	return slices.ContainsFunc(s.Clients, func(c *Client) bool { return c.reached(nodes) })
}

func (s *Stage) lasting() []*blow {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.blows)
}

// endLasting undoes the faults of one kind that a client suffers.
func (c *Client) endLasting(kind FaultKind) {
	for _, b := range c.stage.lasting() {
		if b.Kind == kind && b.client == c {
			c.stage.do(b.end)
		}
	}
}

// eachNode acts on all of the blow's nodes at once.
func (b *blow) eachNode(do func(*cluster.Node) error) error {
	var group errgroup.Group
	for _, i := range b.Nodes {
		group.Go(func() error { return do(b.stage.Nodes()[i]) })
	}
	return group.Wait()
}
