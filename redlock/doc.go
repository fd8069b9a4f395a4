// Package redlock holds locks on a majority of independent Redis nodes.
//
//	client, err := redlock.New(redlock.Config{Nodes: []string{"a:6379", "b:6379", "c:6379"}})
//	...
//	err = client.Do(ctx, "stock:42", func(ctx context.Context, lease *redlock.Lease) error {
//		return store.Write(ctx, lease.Token(), order) // ctx ends if the lock is lost
//	})
//
// # What is guaranteed
//
// No two conflicting leases are valid at one instant, whatever the network does,
// however long clients pause, however many nodes restart or are flushed, and while
// clients have different lists or a node fails over. Conflicting leases have different
// tokens, and one requested after another was granted has the larger.
//
// # What is assumed
//
//   - No node's clock gains more than 1% + 2 ms on a client's during a lease.
//   - Nobody deletes single keys, or loads an old snapshot into a running server.
//   - Nobody calls [Client.Init] just after every node has forgotten a lease that is still valid.
//   - While lists differ, every majority of each has a node that knows the roster.
//   - If the only node is a Cluster or a managed address, its old master stops before the
//     new one is promoted.
//
// docs/safety.md has these in full.
//
// # The holder's duties
//
// Exclusion is about leases, not about work. A process can be paused between
// checking its lease and writing, so:
//
//   - Stop working when the lease's context ends.
//   - Send [Lease.Token] with each write, to a store that refuses a token lower
//     than one it has seen.
//   - Call [Lease.Unlock] once for each lease, lost or not. [Client.Do] does.
//
// # New nodes
//
// A node that is new, restarted, flushed or promoted, or that has evicted a key, may
// have forgotten locks. It does not vote until the restart guard has passed, counted
// from when a client first reaches it. [Client.Init] skips that wait for a new set of nodes.
package redlock
