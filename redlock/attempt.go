package redlock

import (
	"context"
	"errors"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/quorum"
)

// minPatience is the least that a refused attempt waits for its last answers.
const minPatience = 5 * time.Millisecond

// A count is the state of a round of answers from nodes.
type count = quorum.Count[node.Answer]

// A poll is a round that a goroutine waits for.
type poll struct {
	op    node.Op
	round quorum.Round[node.Answer]
	// news is signalled when the round may be decided. Until a majority has really
	// answered, or cannot, there is nothing to wake up for.
	news  chan struct{}
	spare int
}

func (m *members) newPoll(op node.Op) *poll {
	p := &poll{op: op, news: make(chan struct{}, 1), spare: m.spare()}
	p.op.Sink = p
	p.round.Open(len(m.nodes), op.Token)
	return p
}

// Answer implements node.Sink.
func (p *poll) Answer(a node.Answer) {
	if p.op.Kind == node.Take && !p.op.Proposed && a.Floor >= p.op.Token {
		// A straggler of the first round. There is no third, so wait for the others.
		a.Status, a.Err = node.Failed, errStale
	}
	ballot := vote(a)
	if p.op.Kind == node.Release {
		ballot.Yes = a.Status == node.Done // a young node lets go like any other
	}
	count, open := p.round.Record(a.Node, ballot, a)
	if open && (count.Carried() || p.heardEnough(count)) {
		signal(p.news)
	}
}

// heardEnough reports whether it is known if a majority of the nodes answers.
func (p *poll) heardEnough(c count) bool {
	failed := countOf(c.Dissent, node.Failed)
	return failed > p.spare || failed+c.Missing <= p.spare
}

func countOf(answers []node.Answer, status node.Status) (n int) {
	for _, a := range answers {
		if a.Status == status {
			n++
		}
	}
	return n
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// An attempt is one try for a lock, under an owner id of its own (P5).
type attempt struct {
	client  *Client
	request *request
	claim   *node.Claim
	place   string        // the caller's place in the queue, if it has one
	arrived drift.Instant // when the lock call began
	start   drift.Instant
	poll    *poll
}

// newAttempt reads the clock and prepares the first round, for the caller to send.
func (c *Client) newAttempt(w *waiter) *attempt {
	r := w.request
	a := &attempt{client: c, request: r, claim: c.newClaim(r.keys, w.permit), arrived: w.arrived, start: drift.Now()}
	a.poll = a.take(c.propose(a.start))
	a.poll.op.Proposed = true
	return a
}

// propose returns a token that is probably high enough. Proposals rise, so that
// this client's own concurrent attempts do not make each other stale.
func (c *Client) propose(now drift.Instant) int64 {
	for {
		last := c.lastToken.Load()
		if next := max(last+1, now.UnixMicro()); c.lastToken.CompareAndSwap(last, next) {
			return next
		}
	}
}

func (a *attempt) take(token int64) *poll {
	r := a.request
	op := node.Op{Terms: r.terms(node.Take), Claim: a.claim, Token: token, Patient: r.once()}
	op.TTL, op.Holds, op.Label = drift.Milliseconds(r.keyTTL(r.ttl, 0)), 1, r.label
	return a.client.members.newPoll(op)
}

// finish waits for the attempt's rounds. It returns the lock, or releases whatever
// was taken and says why.
func (a *attempt) finish(ctx context.Context, stop <-chan struct{}, retries int) (*hold, *refusal) {
	count, complete := a.await(ctx, stop, retries)
	if count.Verdict == quorum.Stale {
		// P6. A proposal that was too high must not be the base of the next ones.
		a.client.lastToken.Store(count.NextToken)
		a.poll = a.take(count.NextToken)
		a.client.members.ask(&a.poll.op)
		count, complete = a.await(ctx, stop, retries)
	}
	if count.Verdict == quorum.Won {
		if h := a.client.newHold(ctx, a); h != nil {
			return h, nil
		}
		a.withdraw()
		return nil, tooSlow(drift.Now().Since(a.start))
	}
	a.withdraw()
	refusal := a.client.members.explain(count)
	refusal.interrupted = !complete
	return nil, refusal
}

// await waits until the round is carried or it is clear why not, and reports false
// if it was stopped first. Once some node has refused, the last answers get only
// a little patience: they could come from frozen nodes. It grows with retries, so
// that nodes that are merely slow are heard in the end.
func (a *attempt) await(ctx context.Context, stop <-chan struct{}, retries int) (count, bool) {
	var impatient <-chan time.Time
	for {
		select {
		case <-a.poll.news:
		case <-impatient:
			return a.poll.round.Count(), true
		case <-stop:
			return a.poll.round.Count(), false
		case <-ctx.Done():
			return a.poll.round.Count(), false
		case <-a.client.alive.Done():
			return a.poll.round.Count(), false
		}
		count := a.poll.round.Count()
		if count.Carried() || count.Missing == 0 || a.client.members.soleBlocker(count) != nil {
			return count, true
		}
		if impatient == nil && (count.Verdict == quorum.Lost || anyRefused(count.Dissent)) {
			impatient = time.After(2*a.client.members.longestTrip() + minPatience<<min(retries, 4))
		}
	}
}

// withdraw releases a failed attempt on every node that may have it (P8).
func (a *attempt) withdraw() {
	a.claim.End()
	release := &node.Op{Terms: a.request.terms(node.Release), Claim: a.claim}
	release.Place = a.place
	a.client.members.ask(release)
}

var (
	errStale = errors.New("it has seen a higher token")
	errSlow  = errors.New("the nodes answered too late for the lock to be valid; use a longer TTL")
)
