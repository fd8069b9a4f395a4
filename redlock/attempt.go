package redlock

import (
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/internal/waitq"
)

const (
	// minTurn is how long, beyond the network's delay, room is kept for a waiter that has
	// been summoned.
	minTurn = 100 * time.Millisecond
	// flexibleAttempts is how many of a call's first attempts may be offered another permit
	// without taking a place in the queue.
	flexibleAttempts = 3
)

// An attempt is a waiter's claim under one owner (P5), and the latest round about it.
type attempt struct {
	claim  *node.Claim
	permit int
	round  *nodeset.Round
	start  drift.Instant // was read before round was sent (P7)
	// split means that the waiter has had part of the lock. It needs a place to get the rest.
	split bool
	// vouched means that some node had the entry of the ticket that is being resumed, so nodes
	// that missed the handover may grant an ordinary take.
	vouched bool
}

// begin starts an attempt. The take goes in one batch with release, if that is not nil.
func (w *waiter) begin(release *node.Op) {
	c := w.client
	if !w.final {
		w.date()
	}
	w.claim = &node.Claim{Owner: node.NewOwner(c.id, w.arrival, c.serial.Add(1)), Keys: w.request.keys}
	w.permit, w.round, w.vouched = w.position.Permit(), nil, false
	w.attempts++
	w.send(node.Take, c.nodes.Propose(drift.Now()), release)
}

// send starts the attempt's next round.
func (w *waiter) send(kind node.Kind, token int64, release *node.Op) {
	c, r := w.client, w.request
	w.start = drift.Now()
	op := node.Op{Terms: r.terms(kind, w.permit), Claim: w.claim, Token: token, Redials: r.once()}
	op.TTL, op.Holds, op.Label, op.Serial = drift.Milliseconds(r.ttl), 1, r.label, w.claim.NextSerial()
	op.Tries, op.Fair, op.Listens = r.once(), r.fair, w.listens()
	if w.vouched {
		op.Heir = ""
	}
	op.Places = op.Listens || w.vouched || op.Tries || op.Fair || w.split || w.start.Since(w.arrived) >= waitq.Starving
	op.Flexible = r.permits > 0 && op.Serial == 0 && w.attempts <= flexibleAttempts && !op.Tries && !op.Fair && r.heir == ""
	// Turns are rounded, so that most takes have equal terms.
	turn := minTurn + 4*c.nodes.RoundTrip()
	if !op.Listens {
		turn += waitq.MaxPoll
	}
	op.Turn = turn.Round(minTurn).Milliseconds()

	if w.round != nil && !op.Listens {
		w.round.Forget()
	}
	w.round = c.nodes.NewRound(op, w.position.news)
	w.pace.Begin()
	if release != nil {
		c.nodes.Send(c.nodes.All(), release, &w.round.Op)
	} else {
		c.nodes.Send(c.nodes.All(), &w.round.Op)
	}
}

func (w *waiter) listens() bool {
	return !w.request.spin && w.client.nodes.Listening()
}

// withdraw ends the attempt, and returns the release that undoes it (P8), or nil if
// there is no attempt.
func (w *waiter) withdraw() *node.Op {
	if w.claim == nil {
		return nil
	}
	w.claim.End()
	w.round.Forget()
	c, r, now := w.client, w.request, drift.Now()
	release := &node.Op{Terms: r.terms(node.Release, w.permit), Claim: w.claim, Token: c.nodes.Propose(now)}
	if r.heir != "" {
		// What the attempt took from its ticket goes back to it.
		release.TTL = max(drift.Milliseconds(now.Until(*r.heirUntil)), 1)
	}
	w.claim = nil
	return release
}
