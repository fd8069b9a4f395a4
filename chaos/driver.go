package chaos

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

// Driver connects the locking code under test to its nodes. It is called once
// in each client process, and nodes may be down at the time.
type Driver func(Target) (Lock, error)

// Target tells a [Driver] what to connect to.
type Target struct {
	// Nodes has the host:port of this client's link to each node. With a Sentinel
	// they are the master, the replica and the Sentinel, which names the same links.
	Nodes      []string
	Peers      []string      // the address of each node as a Sentinel reports it, which equals Nodes
	MasterName string        // what to ask the Sentinel for; empty without one
	TTL        time.Duration // from [Config]
	Guard      time.Duration // likewise: how long a restarted node must not vote, or 0 for the TTL
	Argument   string        // likewise
}

// Lock takes a lock, calls work once, and then unlocks. It keeps trying until
// ctx ends, which must not end a lease that was granted; to return earlier
// without calling work fails the run, unless the request is Timed or has a Ticket.
// It is called concurrently.
type Lock func(ctx context.Context, request Request, work func(Lease)) error

// LockError is an error of a [Lock], with what it claims, so that the claim can be checked.
type LockError struct {
	Err    error
	Excuse history.Excuse
}

func (e LockError) Error() string { return e.Err.Error() }
func (e LockError) Unwrap() error { return e.Err }

// Lease is a held lock. It may also have the methods Permit() int, without which
// it has permit 0, Extend(context.Context, time.Duration) error, without which
// [Job.Extend] fails, and HandOver(context.Context, time.Duration) (string, error),
// without which [Job.HandOver] does.
type Lease interface {
	// Token returns the fencing token, or 0 if the lock has none.
	Token() int64
	// Err returns nil for as long as the holder believes that it has the lock.
	Err() error
	// Until returns when that belief will end, or when it ended. It is the zero
	// time if the lock cannot tell.
	Until() time.Time
}

// Request says which lock a job wants.
type Request struct {
	Names   []string `json:"names"`             // all or none
	Shared  bool     `json:"shared,omitempty"`  // a read lock
	Permits int      `json:"permits,omitempty"` // one of this many permits, unless 0

	// Wait is how long the job waits for the grant. The default is for ever.
	Wait time.Duration `json:"wait,omitempty"`
	// Timed leaves it to the driver to give up after Wait. Its context does not end.
	Timed bool `json:"timed,omitempty"`
	// Ticket, from [Job.HandOver], is the lock to resume. The driver may give up at any time.
	Ticket string `json:"ticket,omitempty"`

	// The rest is for the driver alone, which may ignore it.

	Fixed   bool          `json:"fixed,omitempty"`   // do not renew
	MaxHold time.Duration `json:"maxHold,omitempty"` // stop renewing after this long
	Fair    bool          `json:"fair,omitempty"`    // wait in line
	Spin    bool          `json:"spin,omitempty"`    // wait by polling
	Lead    bool          `json:"lead,omitempty"`    // campaign as a leader
	Label   string        `json:"label,omitempty"`   // store this with the lock; a Timely stage sets it
}
