package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/quorum"
	"github.com/quorumlock/quorumlock/renewal"
)

// A hold is a lock that was granted, shared by the Leases that re-enter it.
type hold struct {
	client   *Client
	request  *request
	position *position
	claim    *node.Claim
	permit   int
	token    int64
	// lease alone knows whether the hold is over, and why.
	lease renewal.Lease
	first Lease
	// won is the round of the grant, until it has been checked for nodes with another token.
	won atomic.Pointer[nodeset.Round]
	// missed means that a node which had the entry has failed a renewal since the last repair.
	missed atomic.Bool
	// releasing sends the release, which is only after the lease has ended (P12).
	releasing sync.Once

	mu sync.Mutex
	// holds counts the Leases that are not unlocked. It changes under mu, and once it is
	// zero it never rises again.
	holds        atomic.Int32
	contexts     []*leaseContext // to cancel when the lease ends
	stopLifetime func() bool
	working      int           // callbacks of Do and Lead that have yet to return
	idle         chan struct{} // if Close waits for those, is closed after the last
}

// newHold returns nil if the round was won too late to be valid (P7).
func (c *Client) newHold(ctx context.Context, w *waiter, token int64, provisional time.Duration) *hold {
	r := w.request
	h := &hold{client: c, request: r, position: w.position, claim: w.claim, permit: w.permit, token: token}
	h.first.hold, h.first.parent = h, ctx
	h.holds.Store(1)
	h.won.Store(w.round)
	h.mu.Lock() // The watchdog can end the lease at once.
	defer h.mu.Unlock()
	if !c.watchdog.Watch(&h.lease, h, renewal.Terms{TTL: r.ttl, Fixed: r.fixed, MaxHold: r.maxHold, Provisional: provisional}, w.start) {
		return nil
	}
	if r.lifetime != nil {
		h.stopLifetime = context.AfterFunc(r.lifetime, func() { _ = h.err() })
	}
	if c.events.observed() {
		event := h.event(EventGranted, nil)
		event.Duration = h.lease.Granted().Since(w.arrived)
		c.events.emit(event)
	}
	return h
}

// err is nil while the lease is valid (P11).
func (h *hold) err() error {
	if lifetime := h.request.lifetime; lifetime != nil && lifetime.Err() != nil {
		return h.lease.End(fmt.Errorf("%w: its lifetime ended: %w", ErrLost, afterWork(contextError(lifetime))))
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
		h.client.leaveLine(h.position, nil)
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
	_ = ctx.Err() // It may have ended already.
}

// exit counts l as unlocked, and reports whether that was the last hold. Otherwise
// it ends l's own contexts.
func (h *hold) exit(l *Lease) (last bool) {
	h.mu.Lock()
	if h.holds.Add(-1) == 0 {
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

func (h *hold) beginWork() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.working++
}

func (h *hold) endWork() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.working--; h.working == 0 && h.idle != nil {
		close(h.idle)
		h.idle = nil
	}
}

// drained returns a channel that is closed when the hold's callbacks have returned, or
// nil if none is running.
func (h *hold) drained() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.working > 0 {
		h.idle = make(chan struct{})
	}
	return h.idle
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

func (h *hold) minHoldLeft() time.Duration {
	if h.request.minHold == 0 {
		return 0
	}
	return max(h.request.minHold-h.age(), 0)
}

// releaseOp frees the lock once keep, and what is left of the minimum hold, have passed.
func (h *hold) releaseOp(keep time.Duration) node.Op {
	op := node.Op{Terms: h.request.terms(node.Release, h.permit), Claim: h.claim}
	if op.TTL = drift.Milliseconds(max(keep, h.minHoldLeft())); op.TTL > 0 {
		op.Heir = "" // The ticket that this lock came from is not to get it back.
	}
	op.Token = max(h.client.nodes.Propose(drift.Now()), h.token+1)
	return op
}

// release sends op and returns its round. If another caller came first, it returns nil once
// that release has been sent, so that Close never disconnects before it.
func (h *hold) release(op node.Op) (round *nodeset.Round) {
	h.releasing.Do(func() {
		h.claim.End()
		round = h.client.nodes.NewRound(op, h.position.news)
		h.client.leaveLine(h.position, &round.Op)
		h.lease.Forget()
	})
	return round
}

// unlock releases the lock, and waits until a majority has let go or cannot, or ctx ends.
func (h *hold) unlock(ctx context.Context, keep time.Duration) error {
	round := h.release(h.releaseOp(keep))
	if round == nil {
		return nil
	}
	for {
		select {
		case <-h.position.news:
		case <-ctx.Done():
			return contextError(ctx)
		}
		switch verdict, loss := round.Result().Verdict, round.Loss(); {
		case loss.Total:
			return errGone
		case verdict == quorum.Lost:
			return fmt.Errorf("the lock stays taken until the nodes are back or it expires: %w", round.Outage())
		case verdict == quorum.Won:
			return nil
		}
	}
}
