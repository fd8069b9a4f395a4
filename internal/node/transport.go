package node

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/internal/roster"
)

// A Transport reaches one node. Package redis has the real one; tests simulate others.
type Transport interface {
	// Connect opens a connection, in bounded time.
	Connect(ctx context.Context) (Conn, error)
	// Listen opens a connection for the messages of the server that beside, which came
	// from Connect, leads to. It returns when that connection or ctx ends.
	Listen(ctx context.Context, beside Conn, subscription Subscription) error
}

// A Subscription is what a client listens for. Its functions must not block.
type Subscription struct {
	// Client is what the client's owners start with.
	Client string
	// Wanted is closed when messages are first needed.
	Wanted <-chan struct{}
	// Ready is called once messages are delivered.
	Ready   func()
	Deliver func(Message)
}

// A Conn is a single connection, which never redials. It is safe for concurrent use,
// though concurrent calls have no order. Each call returns in bounded time. After a
// *RefusedError that is not Moved, nothing was executed. After an error for which Broken is
// true, the call may have run, and the connection is of no further use.
type Conn interface {
	// Run executes ops at one instant, releases first, and fills in their answers.
	// clock is the node's time as far as it is known, or zero. The takes do nothing if
	// they arrive long after it, or after a call on a later connection (P8).
	Run(ops []*Op, answers []Answer, clock time.Time) (Stamp, error)

	// Look reads the node's standing, whatever its guard. The uptime is negative if
	// it is not known.
	Look() (_ Stamp, uptime time.Duration, _ error)
	// Volunteer reports whether client is the only one to have offered, within d, to
	// change the roster.
	Volunteer(client string, d time.Duration) (_ Stamp, chosen bool, _ error)
	// Propose and Commit are the steps of a change of roster (R6, R8). They do nothing
	// if the node's ID is not id. A commit with a floor is Init's (R12).
	Propose(id string, r roster.Roster) (Stamp, error)
	Commit(id string, r roster.Roster, floor int64) (Stamp, error)
	// Export reads what a joining node must be told, and Import tells it.
	Export() (Memory, error)
	Import(memory Memory, displace bool) error

	// Inspect reads one key and its queue.
	Inspect(key string) (View, error)
	// Watch reads one key, and has client told of its changes for d.
	Watch(key, client string, d time.Duration) (View, error)
	// Scan reads one page of the locks whose keys start with prefix. The first cursor
	// is empty, and so is the one after the last page. A key may come twice.
	Scan(prefix, cursor string) (_ View, next string, _ error)
	// Revoke puts a tombstone at key (P14).
	Revoke(key string) (Stamp, error)
	// Check examines the server, with a scratch key that starts with prefix. Its
	// error is why the node cannot grant locks.
	Check(prefix string) (Report, error)

	// Close also fails the calls under way. It may be called repeatedly.
	Close()
}
