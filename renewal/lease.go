// Package renewal is the watchdog: it decides when each lease is renewed, when a
// failed renewal is retried, and when the lease is lost. One goroutine serves
// every lease. It knows nothing of nodes; a Holder does the asking.
package renewal

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/quorumlock/quorumlock/drift"
)

var (
	// ErrLost is the cause of a lease that ended before its holder let go.
	ErrLost = errors.New("lock lost")
	// ErrMaxHold is the cause of a lease that reached Terms.MaxHold.
	ErrMaxHold = fmt.Errorf("%w: held for the maximum time", ErrLost)
)

// A Holder acts for a lease. Its methods are called with no lock of this package
// held, often on the watchdog's goroutine, so they must not block.
type Holder interface {
	// Confirm asks the nodes to keep the lock for round.TTL, and those that lack it to
	// restore it. Later it reports to round.Won or round.Failed, or ends the lease. It is
	// called only on the watchdog's goroutine.
	Confirm(round Round)
	// Repair restores the lock, for ttl, on the nodes that lack it.
	Repair(ttl time.Duration)
	// Trouble says what is known to be wrong with the nodes, or is nil.
	Trouble() error
	// Warn reports trouble with a lease that is still valid.
	Warn(warning Warning, err error)
	// Ended is called once, when the lease stops being valid.
	Ended(cause error)
}

// A Warning is a kind of trouble.
type Warning uint8

// The warnings.
const (
	RenewalFailed Warning = iota
	ValidityLow
	LongHold
)

// Terms are what a lease was granted on.
type Terms struct {
	TTL time.Duration
	// Fixed keeps renewals from moving the expiry.
	Fixed bool
	// MaxHold ends the lease this long after the grant. Zero is no limit.
	MaxHold time.Duration
	// Provisional, if positive, is the shorter TTL of a lock that was granted while
	// its holder waited. The first renewal, which brings the full one, follows at once.
	// A Fixed lease cannot have one.
	Provisional time.Duration
}

// A Lease is valid from Watchdog.Watch until it has a cause, and never again.
// Validity is decided by the clock at each use; timers only make sure that
// somebody looks.
type Lease struct {
	dog     *Watchdog
	holder  Holder
	terms   Terms
	granted drift.Instant

	mu      sync.Mutex
	cause   error         // set once, by end
	until   drift.Instant // while valid, only moves forward
	expires drift.Instant // when the nodes drop the lock; never before until
	// cutShort is how much validity was left when the lease ended.
	cutShort time.Duration
	// longest is the longest TTL that a round has asked for, whether or not it was won.
	longest  time.Duration
	renewAt  drift.Instant
	repairAt drift.Instant // counts unless repaired is true
	failure  error         // of the last round, unless one was won since
	retry    *backoff.ExponentialBackOff

	asking      bool // the round that the watchdog started is unanswered
	provisional bool // no round has been won since a provisional grant
	final       bool // a fixed lease is confirmed to its end
	repaired    bool
	warnedLow   bool
	warnedLong  bool
	forgotten   bool

	slot slot // guarded by dog.mu
}

// Granted is when the lease began.
func (l *Lease) Granted() drift.Instant {
	return l.granted
}

// Err is nil while the lease is valid, and its cause afterwards.
func (l *Lease) Err() error {
	return l.whileValid(func(drift.Instant) {})
}

// Until is when the lease stops, or stopped, being valid.
func (l *Lease) Until() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := drift.Now()
	deadline := l.deadline(now)
	if now.Leap(deadline) > minLeap {
		// Its monotonic reading, by which the caller will compare it, missed a suspend.
		deadline = now.Add(now.Until(deadline))
	}
	return deadline.Time()
}

// Confirmed is when validity runs out if nothing renews or ends the lease, or would have.
func (l *Lease) Confirmed() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.until.Add(l.cutShort).Time()
}

// RepairIn has the holder asked to repair the lock after d at the latest.
func (l *Lease) RepairIn(d time.Duration) {
	_ = l.whileValid(func(now drift.Instant) {
		if at := now.Add(min(d, l.interval()/2)); l.repaired || at.Before(l.repairAt) {
			l.repaired, l.repairAt = false, at
			l.schedule(now)
		}
	})
}

// End ends the lease, unless it has ended already, and returns the cause that stands.
func (l *Lease) End(cause error) error {
	return l.whileValid(func(now drift.Instant) { l.end(cause, now) })
}

// Forget takes an ended lease off the watchdog without waiting for its expiry.
func (l *Lease) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgotten = true
	l.dog.remove(l)
}

// whileValid is the only way to change a lease: it runs change if the lease is
// valid by a clock reading taken under the lock, so no confirmation can revive a
// lease that anybody has seen lapse. It returns the cause, if there is one now.
func (l *Lease) whileValid(change func(now drift.Instant)) error {
	l.mu.Lock()
	if cause := l.cause; cause != nil {
		l.mu.Unlock()
		return cause
	}
	now := drift.Now()
	switch deadline := l.deadline(now); {
	case !now.Reached(deadline):
		change(now)
	case deadline != l.until:
		l.end(ErrMaxHold, now)
	default:
		l.end(l.lapse(), now)
	}
	cause := l.cause
	l.mu.Unlock()
	if cause != nil {
		l.holder.Ended(cause)
	}
	return cause
}

func (l *Lease) end(cause error, now drift.Instant) {
	l.cause = cause
	if !now.Reached(l.until) {
		l.until, l.cutShort = now, now.Until(l.until)
	}
}

// deadline is the end of validity, or of the maximum hold if that comes first.
func (l *Lease) deadline(now drift.Instant) drift.Instant {
	if l.terms.MaxHold > 0 {
		if limit := l.granted.Add(l.terms.MaxHold); now.Until(limit) < now.Until(l.until) {
			return limit
		}
	}
	return l.until
}

// lapse explains why validity ran out. It does not wrap the failure: an error that says
// "try again" must not come from a lease under which work may have been done.
func (l *Lease) lapse() error {
	switch {
	case l.final:
		return fmt.Errorf("%w: its fixed lease ran out", ErrLost)
	case l.failure != nil:
		return fmt.Errorf("%w: not renewed in time: %s", ErrLost, l.failure.Error())
	default:
		return fmt.Errorf("%w: not renewed in time; the process may have been paused", ErrLost)
	}
}
