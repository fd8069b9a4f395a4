package redlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/quorum"
	"github.com/quorumlock/quorumlock/renewal"
)

const (
	// repairGone delays the restoring of an entry that a node has lost, until the round
	// has shown whether the whole lease is lost.
	repairGone = 100 * time.Millisecond
	// repairContested is how often a holder looks whether a waiter has given a node back.
	repairContested = 500 * time.Millisecond
)

var errGone = fmt.Errorf("%w: too few nodes still have it; it was revoked, or they restarted or were flushed", ErrLost)

// A confirmation is one round of renewal (P9). No goroutine waits for it: whichever
// answer decides it tells the lease.
type confirmation struct {
	hold    *hold
	renewal renewal.Round
	decided atomic.Bool
	result  chan outcome // if a caller wants to know
}

// An outcome is how a confirmation ended. If it is contested, a waiter has one of the
// nodes and has been asked to give it back.
type outcome struct {
	err       error
	contested bool
}

// Confirm implements renewal.Holder.
func (h *hold) Confirm(round renewal.Round) {
	if len(h.claim.Keys) == 1 && h.lacking() == 0 {
		h.client.bundles.add(h, round)
	} else {
		h.confirm(round, nil)
	}
}

func (h *hold) confirm(renewal renewal.Round, result chan outcome) {
	nodes, lacking := h.client.nodes, h.lacking()
	renew := h.op(node.Renew, renewal.TTL)
	renew.Redials = result != nil
	round := nodes.NewRound(renew, &confirmation{hold: h, renewal: renewal, result: result})
	nodes.Send(nodes.All()&^lacking, &round.Op)
	if lacking != 0 {
		restore := h.op(node.Restore, renewal.TTL)
		restore.Redials, restore.Sink = renew.Redials, round
		nodes.Send(lacking, &restore)
	}
}

// Hear implements nodeset.Listener.
func (c *confirmation) Hear(round *nodeset.Round) {
	verdict, loss, lease := round.Result().Verdict, round.Loss(), &c.hold.lease
	c.hold.noteMissed(loss.Missed)
	if loss.Gone {
		lease.RepairIn(repairGone)
	} else if loss.Contested {
		lease.RepairIn(repairContested)
	}
	// A lost round waits for the answers that could show the lease to be lost too.
	if verdict == quorum.Pending || (verdict == quorum.Lost && loss.Possible) || c.decided.Swap(true) {
		return
	}
	var err error
	switch {
	case verdict == quorum.Won:
		err = c.renewal.Won()
	case loss.Certain:
		err = lease.End(errGone)
	default:
		err = round.Outage()
		c.renewal.Failed(err)
	}
	if c.result != nil {
		c.result <- outcome{err, loss.Contested && errors.Is(err, ErrNoQuorum)}
	}
}

// noteMissed records that a renewal did not reach some nodes.
func (h *hold) noteMissed(nodes quorum.Set) {
	if nodes&h.claim.Held() != 0 {
		h.missed.Store(true)
	}
}

// Repair implements renewal.Holder (P10). An entry that missed a renewal may have expired, so
// the lease is renewed early. Restoring it unasked would hide that a majority has lost it.
func (h *hold) Repair(ttl time.Duration) {
	if h.missed.Swap(false) {
		if round, err := h.lease.Begin(0); err == nil {
			h.Confirm(round)
		}
	} else if lacking := h.lacking(); lacking != 0 {
		restore := h.op(node.Restore, ttl)
		restore.Sink = h
		h.client.nodes.Send(lacking, &restore)
	}
}

// Answer implements node.Sink, for repairs.
func (h *hold) Answer(_ int, answer node.Answer) {
	if answer.Refused() && answer.Placed {
		h.lease.RepairIn(repairContested)
	}
}

// Trouble implements renewal.Holder.
func (h *hold) Trouble() error {
	return h.client.nodes.Silence()
}

// lacking returns the nodes that are not known to have the entry, with its token.
func (h *hold) lacking() quorum.Set {
	if won := h.won.Load(); won != nil && h.won.CompareAndSwap(won, nil) {
		h.claim.Lacks(won.Dissenting())
	}
	return h.client.nodes.All() &^ h.claim.Held()
}

// op returns an operation that keeps the lock for ttl, and for what is left of its minimum hold.
func (h *hold) op(kind node.Kind, ttl time.Duration) node.Op {
	r := h.request
	op := node.Op{Terms: r.terms(kind, h.permit), Claim: h.claim, Urgent: true}
	if left := h.minHoldLeft(); left > ttl {
		ttl, op.Keeps = left, true
	}
	op.TTL, op.Holds = drift.Milliseconds(ttl), max(h.holds.Load(), 1)
	if kind == node.Restore {
		// A node that is taken gives the holder its first place.
		op.Token, op.Label, op.Age = h.token, r.label, h.age().Truncate(time.Second).Milliseconds()
		op.Places, op.Fair = true, true
	}
	return op
}

// confirm renews the lease now, for atLeast if that is positive. A waiter that is in
// the way is given time to give way, since the nodes are not to blame for it.
func (l *Lease) confirm(ctx context.Context, atLeast time.Duration) error {
	for began, pauses := time.Now(), l.hold.client.newPauses(); ; {
		result := l.confirmOnce(ctx, atLeast)
		if !result.contested || time.Since(began) > maxSilence {
			return result.err
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return both(contextError(ctx), result.err)
		}
	}
}

func (l *Lease) confirmOnce(ctx context.Context, atLeast time.Duration) outcome {
	if err := l.Err(); err != nil {
		return outcome{err: err}
	}
	round, err := l.hold.lease.Begin(atLeast)
	if err != nil {
		return outcome{err: err}
	}
	result := make(chan outcome, 1)
	l.hold.confirm(round, result)
	select {
	case decided := <-result:
		return decided
	case <-l.Context().Done():
	case <-ctx.Done():
	}
	return outcome{err: cmp.Or(l.Err(), both(contextError(ctx), ErrNoQuorum))}
}
