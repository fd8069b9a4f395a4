package redlock

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorumlock/quorumlock/drift"
)

const (
	// placeLease is how long a dead waiter's place lasts, and placeRefresh is the
	// slow timer behind wake-ups, which also keeps the place alive. queue.lua knows it too.
	placeLease   = 4500 * time.Millisecond
	placeRefresh = placeLease / 3
	// maxPoll is the longest pause, before jitter, where no wake-up can be expected.
	maxPoll = 60 * time.Millisecond
	// maxSplits is how often TryLock tries again for a lock that nobody seems to
	// have, and maxMisses for a permit that seems free.
	maxSplits = 6
	maxMisses = 32
)

// A waiter is one lock call, from its arrival to its grant or refusal.
type waiter struct {
	request *request
	arrived drift.Instant
	// wake says that the line has started an attempt, or that one is worth starting.
	wake chan struct{}
	seat // guarded by the lines' lock

	// The rest belongs to the calling goroutine.
	last      *refusal
	retries   int // in a row, for the same reason
	pauses    *backoff.ExponentialBackOff
	announced bool
}

// acquire is the only wait loop.
func (c *Client) acquire(ctx context.Context, w *waiter) (h *hold, err error) {
	var giveUp chan struct{}
	if w.request.wait > 0 {
		expired := make(chan struct{})
		defer time.AfterFunc(w.request.wait, func() { close(expired) }).Stop()
		giveUp = expired
	}
	if !c.lines.join(w) {
		return nil, ErrClosed
	}
	defer func() { c.lines.leave(w, h) }()

	for {
		var retry <-chan time.Time
		if a := c.lines.collect(w); a != nil {
			// Without a reason to give, even a short wait sees its attempt through.
			stop := giveUp
			if w.last == nil {
				stop = nil
			}
			h, refusal := a.finish(ctx, stop, w.retries)
			if h != nil {
				return h, nil
			}
			if refusal.interrupted {
				return nil, c.waitError(ctx, w, refusal)
			}
			pause, err := c.plan(ctx, w, refusal)
			if err != nil {
				return nil, err
			}
			if c.lines.refused(w, refusal) {
				retry = time.After(pause)
			}
		}
		if !w.announced && (w.last == nil || len(w.last.free) == 0) && (!w.request.once() || w.last.reason == guarded) {
			w.announced = true
			c.announceWait(ctx, w)
		}
		select {
		case <-w.wake:
		case <-retry:
		case <-giveUp:
			if c.lines.reason(w) == nil {
				// The first attempt of those ahead is still under way; ask for ourselves.
				c.lines.lastChance(w)
				giveUp = nil
				continue
			}
			return nil, c.waitError(ctx, w, nil)
		case <-ctx.Done():
			return nil, c.waitError(ctx, w, nil)
		case <-c.alive.Done():
			return nil, ErrClosed
		}
	}
}

// plan decides what follows a refusal: the pause before the next attempt unless a
// wake-up comes first (P16), or the error that ends the call.
func (c *Client) plan(ctx context.Context, w *waiter, r *refusal) (time.Duration, error) {
	w.retries++
	if w.last == nil || w.last.reason != r.reason {
		w.retries, w.pauses = 0, nil
	}
	w.last = r
	switch {
	case r.reason == incurable || (w.final && r.reason != locked):
		return 0, r.err
	case r.reason == guarded:
		if deadline, ok := ctx.Deadline(); ok && w.request.once() && time.Until(deadline) < r.left {
			return 0, fmt.Errorf("%w, but the context ends sooner: %w", r.err, context.DeadlineExceeded)
		}
		// Look again meanwhile: somebody may run init.
		return min(r.left+time.Millisecond, 4*maxPoll), nil
	case w.request.once() || w.final:
		if r.reason == locked && ((r.split && w.retries < maxSplits) || (len(r.free) > 0 && w.retries < maxMisses)) {
			return c.backOff(w, maxPoll/4), nil
		}
		return 0, r.err
	case r.reason == unreachable:
		return c.backOff(w, 4*maxPoll), nil
	case !w.placed:
		return 0, nil // to take a place in the queue, without which nobody wakes us
	}
	pause := min(r.left+time.Millisecond, placeRefresh)
	switch {
	case len(r.free) > 0 && w.pauses == nil:
		c.backOff(w, maxPoll)
		return 0, nil
	case w.request.spin || r.silent || !w.listened:
		return min(pause, c.backOff(w, maxPoll)), nil
	case len(r.free) > 0 || (r.split && r.partial):
		return min(pause, c.backOff(w, placeRefresh)), nil
	default:
		w.retries, w.pauses = 0, nil
		return pause, nil
	}
}

// backOff returns a random pause that starts at about a round trip and doubles.
func (c *Client) backOff(w *waiter, limit time.Duration) time.Duration {
	first := c.members.roundTrip() + time.Millisecond
	if w.pauses == nil {
		w.pauses = backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(first), backoff.WithMultiplier(2), backoff.WithMaxElapsedTime(0))
	}
	w.pauses.MaxInterval = max(limit, first)
	return min(w.pauses.NextBackOff(), w.pauses.MaxInterval*3/2)
}

// waitError ends a wait that ctx, the client or WithWait cut short.
func (c *Client) waitError(ctx context.Context, w *waiter, unfinished *refusal) error {
	if c.alive.Err() != nil {
		return ErrClosed
	}
	reason := c.lines.reason(w)
	if reason == nil && unfinished != nil {
		reason = unfinished.err
	} else if reason == nil {
		reason = fmt.Errorf("%w: no answer yet", ErrNoQuorum)
	}
	if ctx.Err() == nil {
		return reason
	}
	return both(contextError(ctx), reason)
}

func (c *Client) announceWait(ctx context.Context, w *waiter) {
	guarded := w.last != nil && w.last.reason == guarded
	if !guarded && !c.events.observed() {
		return
	}
	event := c.event(ctx, EventWaiting, w.request)
	if event.Err = c.lines.reason(w); event.Err == nil {
		event.Err = errQueuedHere
	}
	event.guarded = guarded
	c.events.emit(event)
}
