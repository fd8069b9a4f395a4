package redlock

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/quorum"
	"github.com/quorumlock/quorumlock/renewal"
)

var errGone = fmt.Errorf("%w: too few nodes still have it; it was revoked, or they restarted or were flushed", ErrLost)

// A confirmation is one round of renewal (P9). No goroutine waits for it: whichever
// answer decides it tells the lease.
type confirmation struct {
	hold    *hold
	renewal renewal.Round
	op      node.Op
	round   quorum.Round[node.Answer]
	decided atomic.Bool
	result  chan error // if a caller wants to know
}

// Confirm implements renewal.Holder.
func (h *hold) Confirm(round renewal.Round) {
	h.confirm(round, nil)
}

func (h *hold) confirm(round renewal.Round, result chan error) {
	c := &confirmation{hold: h, renewal: round, op: h.op(node.Renew, round.TTL), result: result}
	c.op.Sink, c.op.Patient = c, result != nil
	c.round.Open(len(h.client.members.nodes), 0)
	h.client.members.ask(&c.op)
}

// Answer implements node.Sink.
func (c *confirmation) Answer(a node.Answer) {
	count, open := c.round.Record(a.Node, vote(a), a)
	if !open || count.Verdict == quorum.Pending {
		return
	}
	members := &c.hold.client.members
	gone := countOf(count.Dissent, node.Gone) + countOf(count.Dissent, node.Unsent)
	// A lost round waits for the answers that could show the lease to be lost too.
	undecided := count.Verdict == quorum.Lost && gone <= members.spare() && gone+count.Missing > members.spare()
	if undecided || c.decided.Swap(true) {
		return
	}
	var err error
	switch {
	case count.Verdict == quorum.Won:
		err = c.renewal.Won()
	case gone > members.spare():
		err = c.hold.lease.End(errGone)
	default:
		err = members.failure(ErrNoQuorum, count.Dissent)
		c.renewal.Failed(err)
	}
	if c.result != nil {
		c.result <- err
	}
}

// ask confirms the lease now, for atLeast if that is positive.
func (l *Lease) ask(ctx context.Context, atLeast time.Duration) error {
	if err := l.Err(); err != nil {
		return err
	}
	round, err := l.hold.lease.Begin(atLeast)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	l.hold.confirm(round, result)
	select {
	case err := <-result:
		return err
	case <-l.Context().Done():
		return l.Err()
	case <-ctx.Done():
		if err := l.Err(); err != nil {
			return err
		}
		return both(contextError(ctx), ErrNoQuorum)
	}
}
