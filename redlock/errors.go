package redlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/renewal"
)

// The errors of this package, for [errors.Is].
var (
	// ErrLocked means that somebody else has the lock, or is ahead in its queue.
	// A [LockedError] says who.
	ErrLocked = errors.New("already locked")
	// ErrNoQuorum means that too few nodes answer and vote. The text names each
	// failing node and its cause.
	ErrNoQuorum = nodeset.ErrNoQuorum
	// ErrLost means that a lease ended before it was unlocked, or that a ticket has been
	// used, has expired or was revoked.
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

var (
	errQueuedHere error = &LockedError{how: " by another goroutine of this client"}
	errReadOnly         = invalid("call", "the client is ReadOnly")
)

// A LockedError is an [ErrLocked] with what is known of the holder.
type LockedError struct {
	// Owner and Label are empty unless there is one holder, which this library can name.
	Owner, Label string
	// TTL is how long the lock stays taken unless it is renewed or released.
	TTL time.Duration

	kept bool   // means that the holder has gone
	how  string // is the rest of the text, if there is no Owner
}

func (e *LockedError) Error() string {
	switch {
	case e.Owner == "":
		return ErrLocked.Error() + e.how
	case e.Label == "":
		return fmt.Sprintf("%v by %q", ErrLocked, e.Owner)
	default:
		return fmt.Sprintf("%v by %q, labelled %q", ErrLocked, e.Owner, e.Label)
	}
}

// Unwrap returns [ErrLocked].
func (e *LockedError) Unwrap() error {
	return ErrLocked
}

// lockedBy describes the refusal that most nodes gave.
func lockedBy(a node.Answer, left time.Duration) error {
	e := &LockedError{TTL: left, kept: a.Kept}
	switch {
	case a.Status == node.Foreign:
		e.how = " by another library"
	case a.Status == node.Mismatch:
		e.how = ", on some nodes with another number of permits"
	case a.Blocker == "":
	case a.Status == node.Queued:
		e.how = fmt.Sprintf(": %q is ahead in the queue", a.Blocker)
	case a.Blocker == node.Readers:
		e.how = " by readers"
	default:
		e.Owner, e.Label = a.Blocker, a.Label
	}
	return e
}

// wrongKind describes a key that cannot be locked in the way that was asked for.
func wrongKind(a node.Answer) error {
	switch {
	case a.Status == node.Data:
		return invalid("name", "its key holds data with no TTL, not a lock, and is left alone; use another name or a Prefix")
	case a.Permits == 1:
		return invalid("permits", "the name is held as a lock without permits; all its users must agree")
	default:
		return invalid("permits", fmt.Sprintf("the name is held as a semaphore of %d permits; all its users must agree", a.Permits))
	}
}

// A workError is an error from after the work began. It matches all that its cause does,
// but for the two errors which promise that the work did not run.
type workError struct{ cause error }

func afterWork(err error) error {
	if errors.Is(err, ErrLocked) || errors.Is(err, ErrNoQuorum) {
		return workError{err}
	}
	return err
}

func (e workError) Error() string      { return e.cause.Error() }
func (e workError) As(target any) bool { return errors.As(e.cause, target) }

func (e workError) Is(target error) bool {
	return target != ErrLocked && target != ErrNoQuorum && errors.Is(e.cause, target)
}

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
