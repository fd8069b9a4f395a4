package redlock

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/drift"
)

// This file ends a lock call on time, and with a reason that is true.

const (
	// minSilence, and a few round trips, is how long the nodes must have been silent
	// before a call blames them. A shorter wait lasts that long if it has no answer.
	minSilence = 100 * time.Millisecond
	// firstSilence is the same for a client that may still be connecting.
	firstSilence = time.Second
	// maxOverdue is how many rounds a short wait sees through: a take, and one to settle its token.
	maxOverdue = 2
)

// await waits for news, or for d if that is positive, and reports whether d has passed.
// It fails if the call is over.
func (w *waiter) await(ctx context.Context, news <-chan struct{}, d time.Duration) (due bool, _ error) {
	var timer, expired <-chan time.Time
	if d > 0 {
		if w.timer == nil {
			w.timer = time.NewTimer(d)
		}
		w.timer.Reset(d)
		timer = w.timer.C
	}
	if w.expired != nil {
		expired = w.expired.C
	}
	select {
	case <-news:
		return false, nil
	case <-timer:
		return true, nil
	case <-expired:
		reason, blameIn := w.why()
		if reason == nil && w.overdue == maxOverdue {
			reason = w.client.nodes.Silence()
		}
		w.overdue++
		w.expired.Reset(blameIn)
		return false, reason
	case <-ctx.Done():
		reason, _ := w.why()
		return false, both(contextError(ctx), reason)
	case <-w.client.alive.Done():
		return false, ErrClosed
	}
}

// why returns the reason for waiting. There is none while the first answer may still be
// on its way; then it returns how soon the nodes can be blamed for their silence.
func (w *waiter) why() (reason error, blameIn time.Duration) { //nolint:revive,staticcheck // The error is the result.
	asked, reason := w.arrived, error(nil)
	if w.seat != nil {
		asked, reason = w.client.lines.reason(w.seat)
	}
	if w.reason != nil {
		return w.reason, 0
	} else if reason != nil {
		return reason, 0
	}
	if w.claim != nil {
		asked = w.start
	}
	if blameIn = w.silence() - drift.Now().Since(asked); blameIn <= 0 {
		if w.claim != nil {
			return w.round.Outage(), 0
		}
		return w.client.nodes.Silence(), 0
	}
	if w.seat != nil && w.seat.parked {
		return errQueuedHere, 0
	}
	if w.claim != nil {
		// WithWait sees the round through, but a context cannot wait for that.
		if answer, blocked := w.round.Blocked(); blocked && w.expired == nil {
			return lockedBy(answer, answer.Left), 0
		}
	}
	return nil, blameIn
}

func (w *waiter) silence() time.Duration {
	if c := w.client; !c.nodes.Reached() || w.arrived.Since(c.born) < firstSilence {
		return firstSilence
	}
	return minSilence + 3*w.client.nodes.LongestTrip()
}

// patience is how much longer the call may take for the sake of a minimum hold.
func (w *waiter) patience() time.Duration {
	if w.request.wait == 0 {
		return w.request.ttl
	}
	return max(w.request.wait-drift.Now().Since(w.arrived), w.silence())
}
