package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quorumlock/quorumlock/drift"
)

// Lock waits for the lock. ctx bounds the wait, never the hold; if it ends, the
// error matches both its error and the reason for waiting. An error that waiting
// cannot cure, such as a wrong password, returns at once.
func (c *Client) Lock(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return c.LockAll(ctx, []string{name}, opts...)
}

// TryLock never waits for a holder: it fails with [ErrLocked]. If only the restart
// guard is in the way it waits that out, or fails at once if ctx would end sooner.
func (c *Client) TryLock(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return c.Lock(ctx, name, append(slices.Clip(opts), WithWait(0))...)
}

// LockAll waits for all of names, which it takes together or not at all, under one
// token. Their order does not matter, and repeats are ignored. Without [WithFair],
// it waits for as long as others hold the names in overlapping turns.
func (c *Client) LockAll(ctx context.Context, names []string, opts ...Option) (*Lease, error) {
	r, err := c.newRequest(names, opts)
	if err != nil {
		return nil, fmt.Errorf("redlock: %w", err)
	}
	return c.lock(ctx, r)
}

func (c *Client) lock(ctx context.Context, r *request) (*Lease, error) {
	lease, err := c.enter(ctx, r)
	if err != nil {
		return nil, about(c.names(r), err)
	}
	return lease, nil
}

func (c *Client) enter(ctx context.Context, r *request) (*Lease, error) {
	if c.alive.Err() != nil {
		return nil, ErrClosed
	}
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	if lease, err := c.reenter(ctx, r); lease != nil || err != nil {
		return lease, err
	}
	if r.lifetime != nil {
		// A lease that would be dead on arrival is not worth waiting for.
		if r.lifetime.Err() != nil {
			return nil, contextError(r.lifetime)
		}
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(r.lifetime, func() { cancel(contextError(r.lifetime)) })()
	}
	w := &waiter{request: r, arrived: drift.Now(), wake: make(chan struct{}, 1)}
	h, err := c.acquire(ctx, w)
	if err == nil {
		return &h.first, nil
	}
	if c.events.observed() {
		event := c.event(ctx, EventGaveUp, r)
		event.Duration, event.Err = drift.Now().Since(w.arrived), err
		c.events.emit(event)
	}
	return nil, err
}

// Do runs work under the lock, and unlocks when work returns or panics, not before.
// The context of work ends with ctx or with the lease, and re-enters like
// [Lease.Context]. A lost lease is an error even if work returned nil.
func (c *Client) Do(ctx context.Context, name string, work func(context.Context, *Lease) error, opts ...Option) error {
	lease, err := c.Lock(ctx, name, opts...)
	if err != nil {
		return err
	}
	err, lost := lease.run(ctx, work)
	return both(lost, err)
}

// run calls work and unlocks. It returns work's error, and why the lease ended
// early if it did. A release that finds no quorum is no failure of the work.
func (l *Lease) run(ctx context.Context, work func(context.Context, *Lease) error) (err, lost error) {
	workContext := newLeaseContext(ctx, l)
	l.hold.watch(workContext)
	defer func() {
		unlocked := l.Unlock(ctx)
		if errors.Is(unlocked, ErrReleased) { // work has unlocked, perhaps too late
			unlocked = l.explain(l.Err())
		}
		if cutShort(unlocked) {
			lost = unlocked
		}
	}()
	return work(workContext, l), nil
}

// Lead campaigns for name and runs lead while it is the leader. The token is the
// term, and followers see [WithLabel] through [Client.Inspect]. After a loss it
// waits for lead to return, and campaigns again.
//
// It returns ctx's error when ctx ends, and lead's when that returns while still
// the leader. Either way the next leader can take over at once.
func (c *Client) Lead(ctx context.Context, name string, lead func(context.Context, *Lease) error, opts ...Option) error {
	r, err := c.newRequest([]string{name}, opts)
	switch {
	case err != nil:
	case r.mode() != Exclusive:
		err = invalid("options", "there is one leader, so Lead takes neither WithShared nor WithPermits")
	case r.hasWait:
		err = invalid("options", "Lead campaigns until its context ends, so it does not take WithWait")
	}
	if err != nil {
		return fmt.Errorf("redlock: %w", err)
	}
	for {
		lease, err := c.lock(ctx, r)
		if err != nil {
			return err
		}
		err, lost := lease.run(ctx, lead)
		if ctx.Err() != nil {
			return both(err, contextError(ctx))
		}
		if lost == nil {
			return err
		}
	}
}
