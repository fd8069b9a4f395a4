package redlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// maxCampaignPause is the longest that Lead waits after an error.
const maxCampaignPause = time.Second

// Do runs work under the lock, and unlocks when work returns or panics, not before.
// The context of work ends with ctx or with the lease, and re-enters like
// [Lease.Context]. A lost lease is an error even if work returned nil.
//
// Calls of Do that re-enter from one context take turns, unless they are readers.
// [ErrLocked] and [ErrNoQuorum] mean that work did not run: if work itself returns
// one, the error keeps its text but no longer matches them.
func (c *Client) Do(ctx context.Context, name string, work func(context.Context, *Lease) error, opts ...Option) error {
	r, err := c.newRequest([]string{name}, opts)
	if err != nil {
		return fmt.Errorf("redlock: %w", err)
	}
	lease, err := c.lock(ctx, r)
	if err != nil {
		return err
	}
	if lease.outer != nil && !r.shared {
		if err := lease.outer.takeTurn(ctx, r); err != nil {
			return both(lease.explain(err), lease.Unlock(ctx))
		}
		defer lease.outer.endTurn()
	}
	err, lost := lease.run(ctx, work)
	return both(lost, afterWork(err))
}

// takeTurn waits until no other Do is running that re-entered from l.
func (l *Lease) takeTurn(ctx context.Context, r *request) error {
	l.makeTurn.Do(func() { l.turn = make(chan struct{}, 1) })
	select {
	case l.turn <- struct{}{}:
		return nil
	default:
	}
	var expired <-chan time.Time
	if r.hasWait {
		expired = time.After(r.wait)
	}
	select {
	case l.turn <- struct{}{}:
		if ctx.Err() == nil {
			return nil
		}
		l.endTurn()
	case <-expired:
		return errQueuedHere
	case <-ctx.Done():
	}
	return both(contextError(ctx), errQueuedHere)
}

func (l *Lease) endTurn() {
	<-l.turn
}

// run calls work and unlocks. It returns work's error, and why the lease ended
// early if it did. A release that finds no quorum is no failure of the work.
func (l *Lease) run(ctx context.Context, work func(context.Context, *Lease) error) (err, lost error) {
	workContext := newLeaseContext(ctx, l)
	l.hold.beginWork()
	defer l.hold.endWork()
	l.hold.watch(workContext)
	defer func() {
		unlocked := l.Unlock(ctx)
		if errors.Is(unlocked, ErrReleased) { // work has unlocked, perhaps too late
			unlocked = l.explain(l.Err())
		}
		if cutShort(unlocked) {
			lost = unlocked
		}
	}()
	if errors.Is(l.Err(), ErrClosed) {
		return nil, nil // Close came before beginWork, and may have freed the lock.
	}
	return work(workContext, l), nil
}

// Lead campaigns for name and runs lead while it is the leader. The token is the
// term, and followers see it and [WithLabel] through [Client.Watch]. After a loss it
// waits for lead to return, and campaigns again. Once the client has reached the
// nodes, it logs any error of theirs and goes on.
//
// It returns ctx's error when ctx ends, and lead's when that returns while still
// the leader. Either way the next leader can take over at once.
func (c *Client) Lead(ctx context.Context, name string, lead func(context.Context, *Lease) error, opts ...Option) error {
	r, err := c.newRequest([]string{name}, opts)
	switch {
	case err != nil:
	case r.mode() != Exclusive:
		err = invalid("options", "there is one leader, so Lead takes neither WithShared nor WithPermits")
	case r.hasWait:
		err = invalid("options", "Lead campaigns until its context ends, so it does not take WithWait")
	}
	if err != nil {
		return fmt.Errorf("redlock: %w", err)
	}
	for led := false; ; led = true {
		lease, err := c.campaign(ctx, r, led)
		if err != nil {
			return err
		}
		err, lost := lease.run(ctx, lead)
		if ctx.Err() != nil {
			return both(err, contextError(ctx))
		}
		if lost == nil {
			return err
		}
	}
}

// campaign takes the lock. It gives up only when it is told to, or on an error that is
// there from the start and so is the program's own: a wrong password, list or name.
func (c *Client) campaign(ctx context.Context, r *request, led bool) (*Lease, error) {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: maxCampaignPause / 16, MaxInterval: maxCampaignPause, Multiplier: 1.5, RandomizationFactor: 0.5,
	}
	for began := time.Now(); ; {
		lease, err := c.lock(ctx, r)
		established := led || time.Since(began) > maxSilence
		curable := errors.Is(err, ErrNoQuorum) || errors.Is(err, ErrOverloaded) || (errors.Is(err, ErrInvalid) && established)
		if !curable || !c.nodes.Reached() || c.config.ReadOnly || ctx.Err() != nil || (r.lifetime != nil && r.lifetime.Err() != nil) {
			return lease, err
		}
		event := c.event(ctx, EventWaiting, r)
		event.Err, event.logged = err, "redlock: campaign failed, and goes on"
		c.events.emit(event)
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return nil, both(contextError(ctx), err)
		case <-c.alive.Done():
		}
	}
}
