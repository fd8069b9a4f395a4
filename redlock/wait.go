package redlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/internal/waitq"
	"github.com/quorumlock/quorumlock/quorum"
)

// maxOutagePause is the longest pause between attempts while there is no quorum.
const maxOutagePause = 250 * time.Millisecond

var errSlow = errors.New("the nodes answered too late for the lock to be valid; use a longer TTL")

// A waiter is one lock call, from its arrival to its grant or refusal. It belongs to the
// calling goroutine.
type waiter struct {
	client   *Client
	request  *request
	arrived  drift.Instant
	position *position     // is nil until the waiter has joined its line
	joined   drift.Instant // is when it did so
	// arrival is joined in the nodes' time, which orders the queue. It is final if a majority
	// had told the time when it was set, and otherwise it is by the client's own clock.
	arrival  int64
	final    bool
	attempt      // the current one, if its claim is not nil
	attempts int // counts that one and those before it

	pace   waitq.Pace
	pauses *backoff.ExponentialBackOff // between attempts that found no quorum
	timer  *time.Timer
	// expired delivers the end of WithWait, and overdue means that this has been put
	// off because the nodes' first answer was still on its way.
	expired *time.Timer
	overdue bool
	// reason is this call's last refusal.
	reason    error
	announced bool
}

// acquire is the only wait loop.
func (c *Client) acquire(ctx context.Context, r *request, arrived drift.Instant) (*hold, error) {
	w := waiter{client: c, request: r, arrived: arrived, pace: waitq.Pace{Tries: r.once()}}
	if r.wait > 0 {
		w.expired = time.NewTimer(r.wait)
	}
	err := w.connect(ctx)
	for err == nil {
		var h *hold
		if h, err = w.advance(ctx); h != nil {
			return h, nil
		}
	}
	w.leave()
	return nil, err
}

// connect waits until the client knows the nodes' time, in which queues are ordered, or
// knows that there is an outage.
func (w *waiter) connect(ctx context.Context) error {
	for ready := w.client.nodes.Ready(); ; {
		select {
		case <-ready:
			return nil
		default:
		}
		if _, err := w.await(ctx, ready, 0); err != nil {
			return err
		}
	}
}

// advance takes the call one step further. With neither a hold nor an error, it is to be called again.
func (w *waiter) advance(ctx context.Context) (*hold, error) {
	if w.claim == nil {
		if err := w.awaitTurn(ctx); err != nil {
			return nil, err
		}
		if _, err := w.await(ctx, w.position.news, 0); err != nil {
			return nil, err
		}
	}
	switch result := w.round.Result(); result.Verdict {
	case quorum.Won:
		return w.win(ctx, result)
	case quorum.Stale:
		return nil, w.impose(ctx, result)
	default:
		return nil, w.refused(ctx, w.round.Refusal())
	}
}

// awaitTurn joins the line if the waiter is not in it, and starts an attempt when the line allows.
func (w *waiter) awaitTurn(ctx context.Context) error {
	c := w.client
	if w.position == nil {
		w.position, w.joined = &position{news: make(nodeset.Signal, 1)}, drift.Now()
		w.date()
		if c.lines.join(w.position, w.request, w.joined) {
			if w.request.heir != "" && w.request.permits > 0 {
				c.lines.switchPermit(w.position, w.request.permit)
			}
			w.begin(nil)
			return nil
		}
		w.announce(ctx, false)
	}
	for {
		if release, asks := c.lines.turn(w.position); asks {
			w.begin(release)
			return nil
		}
		if _, err := w.await(ctx, w.position.news, 0); err != nil {
			return err
		}
	}
}

// date sets the waiter's arrival.
func (w *waiter) date() {
	if nodes := w.client.nodes; w.request.heir == "" {
		w.final = nodes.Reached()
		w.arrival = nodes.Arrival(w.joined)
	} else {
		w.final = true // A resumed ticket has the lock already, so its arrival of 0 is before every waiter's.
	}
}

// win turns a won round into a hold.
func (w *waiter) win(ctx context.Context, result nodeset.Result) (*hold, error) {
	c, r := w.client, w.request
	var provisional time.Duration
	if result.Direct {
		// A place's entry counts from when the place was refreshed. If little is left of
		// that, or the lock must last without renewals, the nodes are asked for the full TTL first.
		provisional = min(r.ttl, node.PlaceLease)
		if r.fixed || r.minHold > 0 || drift.Now().Since(w.start) > drift.Window(provisional, c.config.RestartGuard)/2 {
			w.send(node.Take, c.nodes.Propose(drift.Now()), nil)
			return nil, nil
		}
	}
	h := c.newHold(ctx, w, result.Token, provisional)
	if h == nil {
		// Others in the line may have TTLs that are long enough, so this call goes to the back.
		took := drift.Now().Since(w.start).Round(time.Millisecond)
		w.leave()
		w.position = nil
		return nil, w.pause(ctx, nodeset.Refusal{Reason: nodeset.Unreachable, Err: fmt.Errorf("%w after %v: %w", ErrNoQuorum, took, errSlow)})
	}
	w.round.Forget()
	c.lines.granted(w.position, h.lease.Granted())
	if r.minHold > r.ttl {
		// Only a lock that was granted may last for its minimum hold, so that takes a round
		// of its own. If it fails, the lease is good all the same and the renewals go on trying.
		confirming, cancel := context.WithTimeout(ctx, w.minHoldWait())
		defer cancel()
		_ = h.first.confirm(confirming, 0)
	}
	return h, nil
}

// impose has the nodes agree on a token (P6), unless one more vote makes that needless.
func (w *waiter) impose(ctx context.Context, result nodeset.Result) error {
	if result.Near {
		if due, err := w.await(ctx, w.position.news, w.client.nodes.RoundTrip()/2+1); !due {
			return err
		}
	}
	w.client.nodes.Rebase(result.Token)
	w.send(node.Impose, result.Token, nil)
	return nil
}

// refused acts on a round that is not won so far.
func (w *waiter) refused(ctx context.Context, refusal nodeset.Refusal) error {
	c, r := w.client, w.request
	if r.heir != "" && !w.vouched {
		switch loss := w.round.Loss(); {
		case loss.Certain:
			return errSpent
		case loss.Gone && !loss.Possible && w.claim.Held() != 0:
			// The ticket is good, but some of its nodes are down. Those that missed it can stand in.
			w.vouched = true
			w.send(node.Take, c.nodes.Propose(drift.Now()), nil)
			return nil
		}
	}
	switch refusal.Reason {
	case nodeset.Undecided:
		_, err := w.await(ctx, w.position.news, 0)
		return err
	case nodeset.Invalid:
		return wrongKind(refusal.Answer)
	case nodeset.Incurable:
		return refusal.Err
	case nodeset.Guarded, nodeset.Unreachable:
		// Without a quorum the waiter gives up its entries, or it would hold up clients that can reach one.
		c.nodes.Send(c.nodes.All(), w.withdraw())
		c.lines.refused(w.position, refusal.Err)
		return w.pause(ctx, refusal)
	}

	w.reason = lockedBy(refusal.Answer, refusal.Left)
	if w.overdue {
		return w.reason
	}
	if !w.final && c.nodes.Reached() {
		w.begin(w.withdraw())
		return nil
	}
	if !r.once() {
		c.lines.refused(w.position, w.reason)
		w.announce(ctx, false)
		if !r.spin {
			c.nodes.Listen()
		}
	}
	now := drift.Now().Since(w.arrived)
	action, until := w.pace.Step(now, w.report(refusal))
	w.split = w.split || refusal.Parts > 0
	switch action {
	case waitq.Wait:
		_, err := w.await(ctx, w.position.news, until-now)
		return err
	case waitq.GiveUp:
		return w.reason
	case waitq.Retry:
		release := w.withdraw()
		if r.permits > 0 && r.heir == "" {
			c.lines.switchPermit(w.position, refusal.Offer)
		}
		w.begin(release)
	default:
		w.send(node.Take, c.nodes.Propose(drift.Now()), nil)
	}
	return nil
}

func (w *waiter) report(f nodeset.Refusal) waitq.Refusal {
	op := &w.round.Op
	report := waitq.Refusal{
		Parts: f.Parts, Messages: f.Messages, Moves: f.Moves, Behind: f.Behind, Straggler: f.Straggler, Left: f.Left, RoundTrip: w.client.nodes.RoundTrip(),
		// Another library tells nobody when it lets go.
		Polls:  !op.Listens || f.Answer.Status == node.Foreign,
		Hinted: f.Hinted || (!op.Listens && w.listens()),
	}
	if f.Firm {
		report.Blocker = cmp.Or(f.Answer.Blocker, "somebody")
	}
	return report
}

// pause waits out a refusal that has left the waiter with no attempt.
func (w *waiter) pause(ctx context.Context, refusal nodeset.Refusal) error {
	r, guarded := w.request, refusal.Reason == nodeset.Guarded
	w.reason = refusal.Err
	deadline, limited := ctx.Deadline()
	switch {
	case w.overdue || (r.once() && !guarded) || (r.heir != "" && refusal.Left == 0):
		return refusal.Err
	case r.once() && limited && time.Until(deadline) < refusal.Left:
		return fmt.Errorf("%w, but the context ends sooner: %w", refusal.Err, context.DeadlineExceeded)
	case w.pauses == nil:
		w.pauses = w.client.newPauses()
	}
	// Even a known wait is interrupted for a look, since somebody may run init.
	pause := w.pauses.NextBackOff()
	if refusal.Left > 0 {
		pause = min(pause, refusal.Left+time.Millisecond)
	}
	if !guarded || refusal.Left > 0 {
		w.announce(ctx, guarded)
	}
	for {
		if due, err := w.await(ctx, nil, pause); due || err != nil {
			return err
		}
	}
}

// newPauses returns the pauses between attempts that have no message to wait for.
func (c *Client) newPauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: c.nodes.RoundTrip() + time.Millisecond, MaxInterval: maxOutagePause, Multiplier: 2, RandomizationFactor: 0.5,
	}
}

// leave ends the attempt, if there is one, and gives up the position.
func (w *waiter) leave() {
	if w.position != nil {
		w.client.leaveLine(w.position, w.withdraw())
	}
}

// leaveLine takes s out of its line, and sees to it that release is sent, if there is one.
func (c *Client) leaveLine(s *position, release *node.Op) {
	if release = c.lines.leave(s, release); release != nil {
		c.nodes.Send(c.nodes.All(), release)
	}
}

// announce tells, once, that the call has to wait.
func (w *waiter) announce(ctx context.Context, guarded bool) {
	c := w.client
	if w.announced || (!guarded && !c.events.observed()) {
		return
	}
	w.announced = true
	event := c.event(ctx, EventWaiting, w.request)
	event.Err, _ = w.why()
	if guarded {
		event.logged = "redlock: waiting for the restart guard"
	}
	c.events.emit(event)
}
