package chaos

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/link"
)

// Undo ends a fault. A fault that is never undone lasts to the end of the run.
type Undo func()

// Kill kills nodes, given by their numbers from 0, with SIGKILL. The undo starts them empty.
func (s *Stage) Kill(nodes ...int) Undo {
	return s.strikeNodes("kill", nodes, (*cluster.Node).Kill, s.startEmpty)
}

// Restart kills nodes and starts them again at once, empty.
func (s *Stage) Restart(nodes ...int) { s.strikeNodes("restart empty", nodes, s.startEmpty, nil)() }

func (s *Stage) startEmpty(node *cluster.Node) error { return node.Start(s.ctx) }

// Snapshot saves the data of nodes, which is no fault yet. The function that it
// returns is one: it restarts them from the snapshot, stale by then.
func (s *Stage) Snapshot(nodes ...int) (rollBack func()) {
	snapshots := make([]cluster.Snapshot, len(s.nodes.Nodes))
	s.do(func() error {
		return s.onNodes(nodes, func(node *cluster.Node) (err error) {
			snapshots[node.Index()], err = node.Snapshot(s.ctx)
			return err
		})
	})
	restore := func(node *cluster.Node) error { return node.StartFrom(s.ctx, snapshots[node.Index()]) }
	return func() { s.strikeNodes("restart from a stale snapshot", nodes, restore, nil)() }
}

// Flush deletes the data of running nodes.
func (s *Stage) Flush(nodes ...int) {
	s.strikeNodes("flush", nodes, func(node *cluster.Node) error { return node.Flush(s.ctx) }, nil)()
}

// Freeze stops nodes without closing their connections.
func (s *Stage) Freeze(nodes ...int) Undo {
	return s.strikeNodes("freeze", nodes, (*cluster.Node).Freeze, (*cluster.Node).Thaw)
}

// StepClock moves the wall clock of nodes. The opposite step undoes it. It
// needs FakeClock in the stage's [cluster.Config].
func (s *Stage) StepClock(by time.Duration, nodes ...int) {
	step := func(node *cluster.Node) error { return node.StepClock(s.ctx, by) }
	s.strikeNodes(fmt.Sprint("step clock by ", by), nodes, step, nil)()
}

// StallReplication keeps the master's writes from its replica, on a stage with a Sentinel.
func (s *Stage) StallReplication() Undo {
	master := s.nodes.Nodes[cluster.Master]
	return s.strike("replication lags", "", []int{cluster.Replica},
		func() error { return master.StallReplication(s.ctx) },
		func() error { return master.ResumeReplication(s.ctx) })
}

// Pause stops the client's process with SIGSTOP, as a long garbage collection would.
func (c *Client) Pause() Undo {
	process := c.life().process
	return c.stage.strike("pause", c.name, nil, process.Freeze, process.Thaw)
}

// Kill kills the client's process with SIGKILL. The undo starts a new one.
func (c *Client) Kill() Undo {
	return c.stage.strike("kill", c.name, nil, func() error { c.stop(history.Crashed); return nil }, c.start)
}

// Cut silences the client's links to nodes; see [link.Link.Cut]. The undo of
// this and of every other fault of a link heals the link completely.
func (c *Client) Cut(nodes ...int) Undo { return c.strikeLinks("cut", nodes, (*link.Link).Cut) }

// Refuse breaks the client's connections to nodes, and every new one.
func (c *Client) Refuse(nodes ...int) Undo {
	return c.strikeLinks("refuse", nodes, (*link.Link).Refuse)
}

// DropReplies lets the client's requests reach nodes, and loses their replies.
func (c *Client) DropReplies(nodes ...int) Undo {
	return c.strikeLinks("drop replies", nodes, (*link.Link).DropReplies)
}

// Delay slows the client's requests to nodes, and their replies.
func (c *Client) Delay(requests, replies time.Duration, nodes ...int) Undo {
	kind := fmt.Sprintf("delay by %v + %v", requests.Round(time.Millisecond), replies.Round(time.Millisecond))
	return c.strikeLinks(kind, nodes, func(l *link.Link) { l.Delay(requests, replies) })
}

// Reset breaks the client's present connections to nodes.
func (c *Client) Reset(nodes ...int) {
	c.stage.strike("reset", c.name, nodes, c.onLinks(nodes, (*link.Link).Reset), nil)()
}

func (c *Client) strikeLinks(kind string, nodes []int, fault func(*link.Link)) Undo {
	return c.stage.strike(kind, c.name, nodes, c.onLinks(nodes, fault), c.onLinks(nodes, (*link.Link).Heal))
}

func (c *Client) onLinks(nodes []int, do func(*link.Link)) func() error {
	return func() error {
		return c.stage.onNodes(nodes, func(node *cluster.Node) error { do(c.links[node.Index()]); return nil })
	}
}

func (s *Stage) strikeNodes(kind string, nodes []int, fault, undo func(*cluster.Node) error) Undo {
	var undoAll func() error
	if undo != nil {
		undoAll = func() error { return s.onNodes(nodes, undo) }
	}
	return s.strike(kind, "", nodes, func() error { return s.onNodes(nodes, fault) }, undoAll)
}

// strike applies a fault and records it. The undo may be nil.
func (s *Stage) strike(kind, client string, nodes []int, fault, undo func() error) Undo {
	s.do(func() error { return s.validate(nodes) })
	if s.Stopped() {
		return func() {}
	}
	var names []string
	for _, i := range nodes {
		names = append(names, s.nodeName(i))
	}
	end := s.record.fault(kind, client, names)
	s.do(fault)
	return sync.OnceFunc(func() {
		if undo != nil {
			s.do(undo)
		}
		end()
	})
}

func (s *Stage) validate(nodes []int) error {
	for _, i := range nodes {
		if i < 0 || i >= len(s.nodes.Nodes) {
			return fmt.Errorf("there is no node %d: they are 0 to %d", i, len(s.nodes.Nodes)-1)
		}
	}
	return nil
}

// onNodes acts on all the given nodes at once.
func (s *Stage) onNodes(nodes []int, do func(*cluster.Node) error) error {
	if len(nodes) == 0 {
		return errors.New("a fault was aimed at no node")
	}
	if err := s.validate(nodes); err != nil {
		return err
	}
	var group errgroup.Group
	for _, i := range nodes {
		group.Go(func() error { return do(s.nodes.Nodes[i]) })
	}
	return group.Wait()
}
