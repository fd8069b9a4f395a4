package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/renewal"
)

// A hold is a lock that was granted, shared by the Leases that re-enter it.
type hold struct {
	client  *Client
	request *request
	claim   *node.Claim
	token   int64
	lease   renewal.Lease
	first   Lease

	// line and left are guarded by the lines' lock. left means that the lease has
	// ended, which can be before the line knows of the grant.
	line *line
	left bool

	mu           sync.Mutex
	holds        int32
	contexts     []*leaseContext // to cancel when the lease ends
	stopLifetime func() bool

	releasing sync.Once
}

// newHold returns nil if the attempt was won too late to be valid (P7).
func (c *Client) newHold(ctx context.Context, a *attempt) *hold {
	r := a.request
	h := &hold{client: c, request: r, claim: a.claim, token: a.poll.op.Token, holds: 1}
	h.first.hold, h.first.parent = h, ctx
	h.mu.Lock() // the watchdog can end the lease at once
	defer h.mu.Unlock()
	if !c.watchdog.Watch(&h.lease, h, renewal.Terms{TTL: r.ttl, Fixed: r.fixed, MaxHold: r.maxHold}, a.start) {
		return nil
	}
	if r.lifetime != nil {
		h.stopLifetime = context.AfterFunc(r.lifetime, func() { _ = h.err() })
	}
	if c.events.observed() {
		event := h.event(EventGranted, nil)
		event.Duration = h.lease.Granted().Since(a.arrived)
		c.events.emit(event)
	}
	return h
}

// err is nil while the lease is valid (P11).
func (h *hold) err() error {
	if lifetime := h.request.lifetime; lifetime != nil && lifetime.Err() != nil {
		return h.lease.End(fmt.Errorf("%w: its lifetime ended: %w", ErrLost, contextError(lifetime)))
	}
	return h.lease.Err()
}

// Ended implements renewal.Holder.
func (h *hold) Ended(cause error) {
	h.claim.End()
	h.mu.Lock()
	contexts, stopLifetime := h.contexts, h.stopLifetime
	h.contexts = nil
	h.mu.Unlock()
	for _, ctx := range contexts {
		ctx.cancel(cause)
	}
	if stopLifetime != nil {
		stopLifetime()
	}
	if errors.Is(cause, ErrLost) {
		h.client.events.emit(h.event(EventLost, cause))
		h.client.lines.vacate(h, nil)
	} else if h.client.events.observed() {
		h.client.events.emit(h.event(EventReleased, nil))
	}
}

// watch has ctx cancelled when its lease ends.
func (h *hold) watch(ctx *leaseContext) {
	h.mu.Lock()
	ctx.index, ctx.earlier, ctx.lease.watched = len(h.contexts), ctx.lease.watched, ctx
	h.contexts = append(h.contexts, ctx)
	h.mu.Unlock()
	_ = ctx.Err() // it may have ended already
}

// exit counts l as unlocked, and reports whether that was the last hold. Otherwise
// it ends l's own contexts.
func (h *hold) exit(l *Lease) (last bool) {
	h.mu.Lock()
	if h.holds--; h.holds == 0 {
		h.mu.Unlock()
		return true
	}
	own := l.watched
	for ctx := own; ctx != nil; ctx = ctx.earlier {
		h.unwatch(ctx)
	}
	h.mu.Unlock()
	for ctx := own; ctx != nil; ctx = ctx.earlier {
		_ = ctx.Err()
	}
	return false
}

// unwatch takes ctx out of h.contexts, unless Ended has taken them all.
func (h *hold) unwatch(ctx *leaseContext) {
	if last := len(h.contexts) - 1; ctx.index <= last && h.contexts[ctx.index] == ctx {
		moved := h.contexts[last]
		h.contexts[ctx.index], moved.index = moved, ctx.index
		h.contexts = slices.Delete(h.contexts, last, last+1)
	}
}

// Warn implements renewal.Holder.
func (h *hold) Warn(warning renewal.Warning, err error) {
	kinds := [...]EventKind{
		renewal.RenewalFailed: EventRenewalFailed,
		renewal.ValidityLow:   EventValidityLow,
		renewal.LongHold:      EventLongHold,
	}
	h.client.events.emit(h.event(kinds[warning], err))
}

func (h *hold) event(kind EventKind, err error) Event {
	event := h.client.event(h.first.parent, kind, h.request)
	event.Token, event.Duration, event.Err = h.token, h.age(), err
	return event
}

func (h *hold) age() time.Duration {
	return drift.Now().Since(h.lease.Granted())
}

// op returns an operation that keeps the lock for ttl.
func (h *hold) op(kind node.Kind, ttl time.Duration) node.Op {
	op := node.Op{Terms: h.request.terms(kind), Claim: h.claim, Urgent: true}
	op.TTL = drift.Milliseconds(ttl)
	h.mu.Lock()
	defer h.mu.Unlock()
	op.Holds = h.holds
	return op
}

// Repair implements renewal.Holder (P10).
func (h *hold) Repair(ttl time.Duration) {
	members := &h.client.members
	if lacking := members.all() &^ h.claim.Held(); lacking != 0 {
		age := h.age()
		op := h.op(node.Take, h.request.keyTTL(ttl, age))
		op.Token, op.Label, op.Age = h.token, h.request.label, age.Truncate(time.Second).Milliseconds()
		members.askSome(lacking, &op)
	}
}

func (h *hold) releaseOp() node.Op {
	op := node.Op{Terms: h.request.terms(node.Release), Claim: h.claim}
	if h.request.minHold > 0 {
		op.TTL = max(drift.Milliseconds(h.request.minHold-h.age()), 0)
	}
	return op
}

// release sends op, unless the lock has been released already. The lease must
// have ended (P12).
func (h *hold) release(op *node.Op) (sent bool) {
	h.releasing.Do(func() {
		h.claim.End()
		h.client.lines.vacate(h, op)
		h.lease.Forget()
		sent = true
	})
	return sent
}

// unlock releases the lock, and waits until a majority has let go or cannot.
func (h *hold) unlock() error {
	members := &h.client.members
	p := members.newPoll(h.releaseOp())
	if !h.release(&p.op) {
		return nil
	}
	c := p.round.Count()
	for ; !c.Carried() && c.Missing > 0; c = p.round.Count() {
		<-p.news
	}
	switch {
	case countOf(c.Dissent, node.Gone) >= members.majority():
		return errGone
	case countOf(c.Dissent, node.Failed) > members.spare():
		return fmt.Errorf("the lock stays taken until the nodes are back or it expires: %w", members.failure(ErrNoQuorum, c.Dissent))
	default:
		return nil
	}
}
