package redlock

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/drift"
)

// This file ends a lock call on time, and with a reason that is true.

const (
	// minSilence, and three round trips, is how long the nodes must have been silent
	// before a call blames them. A shorter wait lasts that long if it has no answer.
	minSilence = 100 * time.Millisecond
	// maxSilence bounds that time, and all the rounds of a first attempt together.
	// A client that may still be connecting gets all of it.
	maxSilence = time.Second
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
		w.overdue = true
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
	if w.reason != nil {
		return w.reason, 0
	}
	asked, parked := w.arrived, w.position != nil && w.position.parked
	if w.position != nil {
		if asked, reason = w.client.lines.reason(w.position); reason != nil {
			return reason, 0
		}
	}
	if w.claim != nil {
		asked = w.start
	}
	now := drift.Now()
	if blameIn = w.silence() - now.Since(asked); !parked {
		// The call has spent all its time on the nodes, however many rounds that took.
		blameIn = min(blameIn, maxSilence-now.Since(w.arrived))
	}
	if blameIn <= 0 {
		if w.claim != nil {
			return w.round.Outage(), 0
		}
		return w.client.nodes.Silence(), 0
	}
	if parked {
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

// silence is how long the nodes may take to answer this call.
func (w *waiter) silence() time.Duration {
	if c := w.client; !c.nodes.Reached() || w.arrived.Since(c.born) < maxSilence {
		return maxSilence
	}
	return min(minSilence+3*w.client.nodes.LongestTrip(), maxSilence)
}

// minHoldWait is how long the call may wait for the round that sets its minimum hold: what is
// left of WithWait, or one TTL if it has no positive wait.
func (w *waiter) minHoldWait() time.Duration {
	if w.request.wait == 0 {
		return w.request.ttl
	}
	return max(w.request.wait, w.silence()) - drift.Now().Since(w.arrived)
}
