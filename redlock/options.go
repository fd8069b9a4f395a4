package redlock

import (
	"context"
	"time"
)

// An Option changes one lock call. A call that re-enters a lease leaves that
// lease as it is: its options only say what kind of lock is wanted. A nil Option does nothing.
type Option func(*options)

type options struct {
	ttl, wait        time.Duration
	maxHold, minHold time.Duration
	lifetime         context.Context
	label            string
	permits          int

	// The has flags tell an explicit zero from a default.
	hasTTL, hasWait, hasPermits bool
	fixed, fair, spin, shared   bool
}

// WithTTL sets the TTL of this lock, which is still renewed automatically.
func WithTTL(d time.Duration) Option {
	return func(o *options) { o.ttl, o.hasTTL = d, true }
}

// WithFixedLease makes the lock last d, with no automatic renewal.
// [Lease.Extend] prolongs it.
func WithFixedLease(d time.Duration) Option {
	return func(o *options) { o.ttl, o.fixed = d, true }
}

// WithWait gives up after d, with [ErrLocked], or with [ErrNoQuorum] if that was
// the reason for waiting. Zero is [Client.TryLock]. However short d is, the nodes get
// 100 ms and three round trips for each answer of the first attempt, and 1 s in all.
// A client that is still connecting gives them that whole second.
func WithWait(d time.Duration) Option {
	return func(o *options) { o.wait, o.hasWait = max(d, 0), true }
}

// WithMaxHold ends the lease and its renewal d after the grant, with [ErrMaxHold].
// The name stays taken until Unlock or expiry, so that the work has time to stop.
// Zero is no limit.
func WithMaxHold(d time.Duration) Option {
	return func(o *options) { o.maxHold = d }
}

// WithLifetime ends the lease and its renewal when ctx ends, with an error that
// matches [ErrLost] and ctx's. The name stays taken until Unlock or expiry.
func WithLifetime(ctx context.Context) Option {
	return func(o *options) { o.lifetime = ctx }
}

// WithMinHold keeps the name taken until d after the grant, even if the lease is
// unlocked sooner or the process exits.
func WithMinHold(d time.Duration) Option {
	return func(o *options) { o.minHold = d }
}

// WithFair keeps the waiter's place in the order of arrival even while it cannot be
// reached, or another waiter could have a permit sooner.
// The price is that a waiter that dies holds up the queue for as long as 5 s.
func WithFair() Option {
	return func(o *options) { o.fair = true }
}

// WithSpin waits by polling with jittered backoff, and uses no pub/sub.
func WithSpin() Option {
	return func(o *options) { o.spin = true }
}

// WithShared takes a read lock, which excludes only writers. A reader waits for
// the writers that came before it.
func WithShared() Option {
	return func(o *options) { o.shared = true }
}

// WithPermits takes one of k permits; [Lease.Permit] says which. All users of the
// name must give the same k. One permit is the plain lock.
func WithPermits(k int) Option {
	return func(o *options) { o.permits, o.hasPermits = k, true }
}

// WithLabel sets text that operators and followers see beside the holder.
func WithLabel(label string) Option {
	return func(o *options) { o.label = label }
}
