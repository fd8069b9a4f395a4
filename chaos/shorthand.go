package chaos

// Each kind of fault has a method, so that a script reads as a story.

import "time"

// Kill kills nodes, given by their numbers from 0, with SIGKILL. The undo starts them empty.
func (s *Stage) Kill(nodes ...int) Undo { return s.Strike(Fault{Kind: Kill, Nodes: nodes}) }

// Restart kills nodes and starts them again at once, empty.
func (s *Stage) Restart(nodes ...int) { s.Strike(Fault{Kind: Restart, Nodes: nodes}) }

// Snapshot saves the data of nodes, which is no fault yet. The function that it
// returns is one: it restarts them from the snapshot, stale by then.
func (s *Stage) Snapshot(nodes ...int) (rollBack func()) {
	return s.Strike(Fault{Kind: RollBack, Nodes: nodes})
}

// Flush deletes the data of running nodes.
func (s *Stage) Flush(nodes ...int) { s.Strike(Fault{Kind: Flush, Nodes: nodes}) }

// Freeze stops nodes without closing their connections.
func (s *Stage) Freeze(nodes ...int) Undo { return s.Strike(Fault{Kind: Freeze, Nodes: nodes}) }

// StepClock moves the wall clock of nodes. The opposite step undoes it. It
// needs FakeClock in the stage's [Config.Cluster].
func (s *Stage) StepClock(by time.Duration, nodes ...int) {
	s.Strike(Fault{Kind: StepClock, Nodes: nodes, By: by})
}

// StallReplication keeps the master's writes from its replica, on a stage with a Sentinel.
func (s *Stage) StallReplication() Undo { return s.Strike(Fault{Kind: StallReplication}) }

// Slow adds d to every client's round trips to nodes.
func (s *Stage) Slow(d time.Duration, nodes ...int) Undo {
	return s.Strike(Fault{Kind: Slow, Nodes: nodes, By: d})
}

// Resize has [Config.Resize] make nodes the members, and the undo those that the stage began
// with. If the lock refuses either, the fault counts as missed.
func (s *Stage) Resize(nodes ...int) Undo { return s.Strike(Fault{Kind: Resize, Nodes: nodes}) }

// Starve crowds the client's process with busy goroutines, so that any other waits about d for each turn.
func (c *Client) Starve(d time.Duration) Undo { return c.strike(Fault{Kind: Starve, By: d}) }

// Pause stops the client's process and all its descendants with SIGSTOP, as a
// long garbage collection or a suspended machine would.
func (c *Client) Pause() Undo { return c.strike(Fault{Kind: Pause}) }

// Kill kills the client's process and all its descendants with SIGKILL. The undo starts a new one.
func (c *Client) Kill() Undo { return c.strike(Fault{Kind: Crash}) }

// Cut silences the client's links to nodes: what is sent arrives only after the
// undo. The undo of this and of every other fault of a link heals the link completely.
func (c *Client) Cut(nodes ...int) Undo { return c.strike(Fault{Kind: Cut, Nodes: nodes}) }

// Refuse breaks the client's connections to nodes, and every new one.
func (c *Client) Refuse(nodes ...int) Undo { return c.strike(Fault{Kind: Refuse, Nodes: nodes}) }

// DropReplies lets the client's requests reach nodes, and loses their replies.
func (c *Client) DropReplies(nodes ...int) Undo {
	return c.strike(Fault{Kind: DropReplies, Nodes: nodes})
}

// Delay slows the client's requests to nodes, and their replies.
func (c *Client) Delay(requests, replies time.Duration, nodes ...int) Undo {
	return c.strike(Fault{Kind: Delay, Nodes: nodes, By: requests, Replies: replies})
}

// Jitter delays each of the client's requests to nodes by a random time of up to limit.
func (c *Client) Jitter(limit time.Duration, nodes ...int) Undo {
	return c.strike(Fault{Kind: Jitter, Nodes: nodes, By: limit})
}

// Linger silences the client's present connections to nodes, and lets new ones work. What
// the old ones were sent arrives after the undo, even if the client has closed them.
func (c *Client) Linger(nodes ...int) Undo { return c.strike(Fault{Kind: Linger, Nodes: nodes}) }

// Relist kills the client and starts it with nodes as its list, and the undo with the members.
func (c *Client) Relist(nodes ...int) Undo { return c.strike(Fault{Kind: Relist, Nodes: nodes}) }

// Split promotes [Config.Replica], and leads this client there in place of node 0, which runs on.
func (c *Client) Split() Undo { return c.strike(Fault{Kind: Split, Nodes: []int{0}}) }

// Reset breaks the client's present connections to nodes.
func (c *Client) Reset(nodes ...int) { c.strike(Fault{Kind: Reset, Nodes: nodes}) }

func (c *Client) strike(f Fault) Undo {
	f.Client = c.name
	return c.stage.Strike(f)
}
