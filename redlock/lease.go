package redlock

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Lease is the right to a lock, from its grant until it is unlocked or lost. It
// is safe for concurrent use, and is never valid again once it has ended.
type Lease struct {
	hold   *hold
	parent context.Context // of the lock call, for its values

	outer *Lease // that this one re-entered from, if it did

	// unlocked is when Unlock was called, or nil.
	unlocked    atomic.Pointer[time.Time]
	makeTurn    sync.Once
	turn        chan struct{} // is full while a Do runs that re-entered from this Lease
	makeContext sync.Once
	context     *leaseContext
	watched     *leaseContext // the latest of its contexts; guarded by hold.mu
}

// Token is the fencing token: positive, below 2^53, and larger than that of every
// conflicting lease granted before this one was requested.
func (l *Lease) Token() int64 {
	return l.hold.token
}

// Names returns the names that the lease covers, sorted.
func (l *Lease) Names() []string {
	return l.hold.client.names(l.hold.request)
}

// Permit is which of the k permits of [WithPermits] the lease has, from 0 to k-1.
// Tokens are ordered for each permit. For other locks it is 0.
func (l *Lease) Permit() int {
	return l.hold.permit
}

// Err is nil while the lease is valid, and says why it ended afterwards. It reads
// the clock and does no I/O, so it is right even just after a long pause.
func (l *Lease) Err() error {
	if err := l.hold.err(); err != nil || l.unlocked.Load() == nil {
		return err
	}
	return ErrReleased
}

// Until is when the lease ends unless it is renewed, or when it did end.
func (l *Lease) Until() time.Time {
	until := l.hold.lease.Until()
	if unlocked := l.unlocked.Load(); unlocked != nil && unlocked.Before(until) {
		return *unlocked
	}
	return until
}

// markUnlocked reports false if l has been unlocked before.
func (l *Lease) markUnlocked() bool {
	return l.unlocked.CompareAndSwap(nil, new(time.Now()))
}

// Context returns a context that ends with the lease; [context.Cause] says why.
// It has the values of the lock call's context, but not its deadline.
//
// Passing it, or a child of it, to a lock call of the same client and name
// re-enters the lease: there is no round trip, and each Lease needs its own Unlock.
func (l *Lease) Context() context.Context {
	l.makeContext.Do(func() {
		l.context = newLeaseContext(context.WithoutCancel(l.parent), l)
		l.hold.watch(l.context)
	})
	return l.context
}

// Verify asks a majority of the nodes, now, whether the lock is still this
// lease's. [ErrNoQuorum] means that they could not say, and leaves the lease valid.
func (l *Lease) Verify(ctx context.Context) error {
	return l.explain(l.confirm(ctx, 0))
}

// Extend makes the lease last at least d from now, though not past [WithMaxHold].
// It never shortens it, and cannot revive it. [Lease.Until] moves by no more than
// the restart guard at a time; the rest is confirmed in the background.
func (l *Lease) Extend(ctx context.Context, d time.Duration) error {
	if d <= 0 || d > MaxTTL {
		return l.explain(checkTTL("extension", d))
	}
	return l.explain(l.confirm(ctx, d))
}

// Unlock ends the lease and, unless it has been re-entered, releases the lock. It
// works with a cancelled ctx, and takes bounded time.
//
// It returns [ErrLost] if the lease had been lost, [ErrReleased] the second time,
// and [ErrNoQuorum] if the lease was valid to the end but too few nodes answered:
// the lock then goes when they are back or it expires.
func (l *Lease) Unlock(_ context.Context) error {
	h := l.hold
	lost := h.err()
	if !l.markUnlocked() {
		return l.explain(ErrReleased)
	}
	if !h.exit(l) {
		return l.explain(lost)
	}
	lost = h.lease.End(ErrReleased)
	if err := h.unlock(context.Background(), 0); !cutShort(lost) {
		return l.explain(err)
	}
	return l.explain(lost)
}

func (l *Lease) explain(err error) error {
	if err == nil {
		return nil
	}
	return about(l.Names(), err)
}
