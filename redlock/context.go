package redlock

import (
	"context"
	"slices"
)

// A leaseContext ends with its lease. A timer fires late after a pause, so Err
// asks the lease, which reads the clock.
type leaseContext struct {
	context.Context
	cancel context.CancelCauseFunc
	lease  *Lease

	// Guarded by hold.mu.
	index   int           // in hold.contexts
	earlier *leaseContext // of the same lease
}

func newLeaseContext(parent context.Context, l *Lease) *leaseContext {
	ctx, cancel := context.WithCancelCause(parent)
	return &leaseContext{Context: ctx, cancel: cancel, lease: l}
}

func (c *leaseContext) Err() error {
	if cause := c.lease.Err(); cause != nil {
		c.cancel(cause)
	}
	return c.Context.Err()
}

// A holdKey finds the innermost Lease of a client on a key.
type holdKey struct {
	client *Client
	key    string
}

// anyHoldKey asks whether a context has any lease at all. Unlike a holdKey, it needs no allocation.
type anyHoldKey struct{}

func (c *leaseContext) Value(key any) any {
	h := c.lease.hold
	switch key := key.(type) {
	case anyHoldKey:
		return h
	case holdKey:
		if _, covered := slices.BinarySearch(h.request.keys, key.key); covered && key.client == h.client && c.lease.unlocked.Load() == nil {
			return c.lease
		}
	}
	return c.Context.Value(key)
}

// Detach returns ctx without its leases, so that a lock call with it waits its turn like
// any other instead of re-entering. It still ends with ctx, and has its other values.
func Detach(ctx context.Context) context.Context {
	return detached{ctx}
}

type detached struct{ context.Context }

func (d detached) Value(key any) any {
	switch key.(type) {
	case holdKey, anyHoldKey:
		return nil
	}
	return d.Context.Value(key)
}

// reenter returns another Lease on the hold that ctx comes from, or nil if ctx
// holds none of r's names (P13).
func (c *Client) reenter(ctx context.Context, r *request) (*Lease, error) {
	if ctx.Value(anyHoldKey{}) == nil {
		return nil, nil
	}
	var outer *Lease
	var h *hold
	for i, key := range r.keys {
		var other *hold
		if outer, _ = ctx.Value(holdKey{c, key}).(*Lease); outer != nil {
			other = outer.hold
		}
		if i > 0 && other != h {
			return nil, invalid("re-entry", "the context holds only some of the names under one lease, so the call would wait for itself")
		}
		h = other
	}
	switch {
	case h == nil:
		return nil, nil
	case h.request.permits != r.permits:
		return nil, invalid("re-entry", "the context holds the name with another number of permits")
	case h.request.shared && !r.shared:
		return nil, invalid("re-entry", "a reader cannot become a writer: two that tried would deadlock; unlock first")
	}
	if err := h.err(); cutShort(err) {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.holds.Load() == 0 {
		return nil, nil
	}
	h.holds.Add(1)
	return &Lease{hold: h, parent: ctx, outer: outer}, nil
}
