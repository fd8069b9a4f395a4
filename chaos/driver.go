package chaos

import (
	"context"
	"time"
)

// Driver connects the locking code under test to its nodes. It is called once
// in each client process, and nodes may be down at the time.
type Driver func(Target) (Lock, error)

// Target tells a [Driver] what to connect to.
type Target struct {
	Nodes []string      // host:port of this client's link to each node
	Peers []string      // the address of each node as a Sentinel would report it
	TTL   time.Duration // from [Config]
}

// Lock takes a lock, calls work once, and then unlocks. It keeps trying until
// ctx ends, which must not end a lease that was granted; to return earlier
// without calling work fails the run. It is called concurrently.
type Lock func(ctx context.Context, request Request, work func(Lease)) error

// Lease is a held lock. It may also have the methods Permit() int, for a
// semaphore, and Extend(context.Context, time.Duration) error, for [Job.Extend].
type Lease interface {
	// Token returns the fencing token, or 0 if the lock has none.
	Token() int64
	// Err returns nil for as long as the holder believes that it has the lock.
	Err() error
	// Until returns when that belief will end, or when it ended.
	Until() time.Time
}

// Request says which lock a job wants.
type Request struct {
	Names   []string // all or none
	Shared  bool     // a read lock
	Permits int      // one of this many permits, unless 0

	// Wait is how long the job waits for the grant. The default is for ever.
	Wait time.Duration

	// The rest is for the driver alone, which may ignore it.

	Fixed   bool          // do not renew
	MaxHold time.Duration // stop renewing after this long
	Fair    bool          // wait in line
	Spin    bool          // wait by polling
	Lead    bool          // campaign as a leader
}
