package redlock

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/renewal"
)

// The errors of this package, for [errors.Is].
var (
	// ErrLocked means that somebody else has the lock, or is ahead in its queue.
	ErrLocked = errors.New("already locked")
	// ErrNoQuorum means that too few nodes answer and vote. The text names each
	// failing node and its cause.
	ErrNoQuorum = errors.New("no quorum")
	// ErrLost means that a lease ended before it was unlocked.
	ErrLost = renewal.ErrLost
	// ErrMaxHold means that a lease reached [WithMaxHold]. It also matches ErrLost.
	ErrMaxHold = renewal.ErrMaxHold
	// ErrReleased means that the lease has been unlocked.
	ErrReleased = errors.New("lock already released")
	// ErrClosed means that the client has been closed.
	ErrClosed = node.ErrClosed
	// ErrInvalid means that a configuration, name or option cannot work as given.
	ErrInvalid = errors.New("invalid")
	// ErrOverloaded means that more than [MaxQueued] operations were waiting.
	ErrOverloaded = node.ErrOverloaded
	// ErrNotHeld means that there was no lock to revoke.
	ErrNotHeld = errors.New("not held")
)

func invalid(what, why string) error {
	return fmt.Errorf("%w %s: %s", ErrInvalid, what, why)
}

// cutShort reports whether cause ended a lease before its holder let go. Matching
// ErrReleased proves nothing: the lifetime that ended may be another lease's context.
func cutShort(cause error) bool {
	return errors.Is(cause, ErrLost) || errors.Is(cause, ErrClosed)
}

// contextError matches both the error and the cause of a context that has ended.
func contextError(ctx context.Context) error {
	return both(context.Cause(ctx), ctx.Err())
}

// both returns an error that matches a and b, on one line. Either may be nil.
func both(a, b error) error {
	switch {
	case b == nil || errors.Is(a, b):
		return a
	case a == nil || errors.Is(b, a):
		return b
	default:
		return fmt.Errorf("%w: %w", a, b)
	}
}

// about says which lock err concerns.
func about(names []string, err error) error {
	if len(names) > 1 {
		return fmt.Errorf("redlock: %q and %d more: %w", names[0], len(names)-1, err)
	}
	return fmt.Errorf("redlock: %q: %w", names[0], err)
}
