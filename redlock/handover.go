package redlock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/quorum"
)

// spentMargin is how much longer than its ticket the record of its use lasts, which
// covers the time that the handover took to arrive.
const spentMargin = 5 * time.Second

var errSpent = fmt.Errorf("%w: the ticket has been used, has expired or was revoked", ErrLost)

// HandOver ends the lease, and keeps its names taken for d even if the process exits.
// Any process can go on from there with [Client.Resume] and the ticket, which is
// printable and names the lock. It serves all locks but read locks and re-entered ones.
//
// After [ErrInvalid] the lease goes on. After any other error it has ended, and the lock
// is released as by [Lease.Unlock].
func (l *Lease) HandOver(ctx context.Context, d time.Duration) (ticket string, err error) {
	ticket, err = l.handOver(ctx, d)
	return ticket, l.explain(err)
}

func (l *Lease) handOver(ctx context.Context, d time.Duration) (string, error) {
	h := l.hold
	c, r := h.client, h.request
	if r.shared {
		return "", invalid("handover", "a read lock has no single holder to pass it on; take another one instead")
	}
	if err := checkTTL("handover", d); err != nil {
		return "", err
	}
	if err := l.Err(); err != nil {
		_ = l.Unlock(ctx) // The name of a lease that has ended may still be taken.
		return "", err
	}
	// The ticket should be on every node that the lock can be on. A node that does not
	// answer is no reason to stop. It takes one round to find an expired entry, and one to restore it.
	if h.missed.Load() {
		_ = l.confirm(ctx, 0)
	}
	if h.lacking() != 0 {
		_ = l.confirm(ctx, 0)
	}
	// Close must not disconnect between a handover that fails and its undoing.
	if !c.calls.admit() {
		return "", h.lease.End(ErrClosed)
	}
	defer c.calls.done()
	if err := l.exitAlone(); err != nil {
		return "", err
	}
	if lost := h.lease.End(ErrReleased); cutShort(lost) {
		return "", cmp.Or(lost, h.unlock(ctx, 0))
	}
	op := h.releaseOp(d)
	t := ticket{rand.Text()[:16], c.nodes.Time(drift.Now())/1000 + op.TTL, h.permit, r.permits, l.Names()}
	op.Heir, op.Redials = t.heir(), true
	if err := h.awaitHandOver(ctx, h.release(op)); err != nil {
		op.TTL = drift.Milliseconds(h.minHoldLeft())
		c.nodes.Send(c.nodes.All(), &op)
		return "", err
	}
	return t.String(), nil
}

// exitAlone counts l as unlocked, if it is its hold's only Lease.
func (l *Lease) exitAlone() error {
	h := l.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.holds.Load() > 1 {
		return invalid("handover", "the lease has been re-entered; unlock the inner ones first")
	}
	if !l.markUnlocked() {
		return ErrReleased
	}
	h.holds.Store(0)
	return nil
}

func (h *hold) awaitHandOver(ctx context.Context, round *nodeset.Round) error {
	for {
		select {
		case <-h.position.news:
		case <-ctx.Done():
			return contextError(ctx)
		case <-h.client.alive.Done():
			return ErrClosed
		}
		switch verdict, loss := round.Result().Verdict, round.Loss(); {
		case verdict == quorum.Won:
			return nil
		case loss.Certain:
			return errGone
		case verdict == quorum.Lost:
			return round.Outage()
		}
	}
}

// Resume returns a lease, with a higher token, on the lock that [Lease.HandOver] left
// for ticket. A ticket works once, however many try it at the same time; one that has
// been used or has expired gives [ErrLost]. After [ErrNoQuorum] it can be tried again,
// though a node that got the call and was then cut off keeps the lock only for its TTL.
//
// The client needs the same nodes and [Config.Prefix] as the one that handed over. The
// ticket says what kind of lock it is, and opts say the rest, as for [Client.Lock].
func (c *Client) Resume(ctx context.Context, ticket string, opts ...Option) (*Lease, error) {
	t, err := parseTicket(ticket)
	if err != nil {
		return nil, fmt.Errorf("redlock: %w", err)
	}
	r, err := c.newRequest(t.names, append(slices.Clip(opts), func(o *options) {
		o.permits, o.hasPermits, o.shared, o.spin, o.fair = t.permits, t.permits > 0, false, true, false
	}))
	if err != nil {
		return nil, fmt.Errorf("redlock: %w", err)
	}
	r.heir, r.permit = t.heir(), t.permit
	lease, err := c.resume(Detach(ctx), r, t)
	if err != nil {
		return nil, about(t.names, err)
	}
	return lease, nil
}

// resume holds both steps of redeem to the request's lifetime and wait.
func (c *Client) resume(ctx context.Context, r *request, t ticket) (*Lease, error) {
	ctx, cancel := r.withLifetime(ctx)
	defer cancel()
	if r.wait == 0 {
		return c.redeem(ctx, r, t)
	}
	limited, cancel := context.WithTimeout(ctx, max(r.wait, maxSilence))
	defer cancel()
	lease, err := c.redeem(limited, r, t)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && !errors.Is(err, ErrLocked) {
		return nil, c.nodes.Silence()
	}
	return lease, err
}

// redeem first takes a lock on the ticket itself. That picks one of those who try it at
// once, and is then kept as the record that the ticket has been used.
func (c *Client) redeem(ctx context.Context, r *request, t ticket) (*Lease, error) {
	spent, err := c.lockTicket(ctx, r)
	if err != nil {
		return nil, err
	}
	var keep time.Duration
	defer func() {
		_ = spent.hold.lease.End(ErrReleased)
		_ = spent.hold.unlock(ctx, keep)
	}()
	now := drift.Now()
	left := min(time.Duration(t.expires-c.nodes.Time(now)/1000)*time.Millisecond, MaxTTL)
	if left <= 0 {
		return nil, errSpent
	}
	r.heirUntil = new(now.Add(left))
	lease, err := c.enter(ctx, r)
	if err == nil {
		keep = drift.Outlast(left) + spentMargin
	}
	return lease, err
}

// lockTicket waits while another caller is resuming the ticket, since that may yet fail.
func (c *Client) lockTicket(ctx context.Context, r *request) (*Lease, error) {
	ttl := min(c.config.RestartGuard, node.PlaceLease)
	try := &request{ttl: ttl, hasWait: true, keys: []string{nodeset.SpentPrefix + r.heir}, hidden: true}
	var expired <-chan time.Time
	if r.hasWait {
		expired = time.After(r.wait)
	}
	for pauses := c.newPauses(); ; {
		lease, err := c.enter(ctx, try)
		if locked, ok := errors.AsType[*LockedError](err); !ok || ctx.Err() != nil {
			return lease, err
		} else if locked.kept {
			return nil, errSpent
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-expired:
			return nil, err
		case <-ctx.Done():
			return nil, both(contextError(ctx), err)
		}
	}
}
