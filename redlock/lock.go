package redlock

import (
	"context"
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

// TryLock never waits for a holder: it fails with [ErrLocked] if others have the lock or
// are ahead. Of simultaneous calls, as many win as there is room for. If only the restart
// guard is in the way it waits that out, or fails at once if ctx would end sooner.
func (c *Client) TryLock(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return c.Lock(ctx, name, append(slices.Clip(opts), WithWait(0))...)
}

// LockAll waits for all of names, which it takes together or not at all, under one
// token. Their order does not matter, and repeats are ignored.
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
	if !c.calls.admit() {
		return nil, ErrClosed
	}
	defer c.calls.done()
	if c.config.ReadOnly {
		return nil, errReadOnly
	}
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	if lease, err := c.reenter(ctx, r); lease != nil || err != nil {
		return lease, err
	}
	if r.lifetime != nil && r.lifetime.Err() != nil {
		return nil, contextError(r.lifetime)
	}
	ctx, cancel := r.withLifetime(ctx)
	defer cancel()
	arrived := drift.Now()
	h, err := c.acquire(ctx, r, arrived)
	if err == nil {
		return &h.first, nil
	}
	if c.events.observed() {
		event := c.event(ctx, EventGaveUp, r)
		event.Duration, event.Err = drift.Now().Since(arrived), err
		c.events.emit(event)
	}
	return nil, err
}
