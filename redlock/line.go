package redlock

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
)

const (
	// A run of handovers that skip the nodes' queue serves only the waiters that
	// were there when it began, and ends at either of these. maxRun is for each permit.
	maxRun     = 16
	maxRunTime = 100 * time.Millisecond
	// minTurn is how long, beyond the network's delay, a free lock is kept for a
	// waiter that has been woken.
	minTurn = 40 * time.Millisecond
	// starving is how long a waiter polls before the lock is kept for it too.
	// Doing so from the start would leave the lock idle between polls.
	starving = time.Second
	// firstWave is how many readers follow their contender at once.
	firstWave = 4
)

// A line is the goroutines of one client that hold or want one lock. While the
// nodes refuse it, one of them, the contender, asks for all (P16). The lock of
// lines guards everything here.
type line struct {
	lines   *lines
	id      lockID
	queue   queue
	holders int
	active  int
	served  bool  // it has had a holder
	inUse   []int // by permit, the holders and attempts that have it

	contender *waiter
	refusal   *refusal // the last one; nil while the nodes grant
	// wave, if positive, is how many readers may ask at once. It doubles with each
	// round of grants, so that those behind the next writer are not all refused again.
	wave  int
	place *place
	run   *run
}

// A place is a contender's position in the nodes' queue. It outlasts the contender
// until the next one takes its own, in the same batch, so the line is never unseen.
type place struct {
	waiter *waiter
	claim  *node.Claim
}

type run struct {
	start     drift.Instant
	handovers int
}

func (l *line) capacity() int {
	if l.id.shared {
		return math.MaxInt
	}
	return max(l.id.permits, 1)
}

func (l *line) hasRoom() bool {
	return l.contender == nil && l.holders+l.active < l.capacity() && (l.wave == 0 || l.active < l.wave)
}

// next activates the first parked waiter, if there is one and room for it.
func (l *line) next() *waiter {
	if len(l.queue) == 0 || !l.hasRoom() || l.lines.closed {
		return nil
	}
	w := l.queue[0]
	l.unpark(w)
	l.activate(w)
	return w
}

// advance starts the attempts that there is room for, and drops what is not needed.
func (l *line) advance() {
	for w := l.next(); w != nil; w = l.next() {
		l.begin(w, nil)
		signal(w.wake)
	}
	if l.contender == nil {
		l.vacatePlace()
	}
	if l.holders+l.active == 0 && len(l.queue) == 0 {
		delete(l.lines.byLock, l.id)
	}
}

// handOver sends release together with the next waiter's take, if one is ready.
func (l *line) handOver(release *node.Op) bool {
	if release.TTL > 0 || l.id.shared || l.lines.closed {
		return false
	}
	w := l.contender
	switch {
	case w == nil:
		w = l.next()
	case w.posture == asking && l.id.permits > 0 && len(l.queue) > 0 && l.inRun(l.queue[0], drift.Now()):
		// The contender is after another permit, and alone could get one a round trip.
		w = l.queue[0]
		l.unpark(w)
		l.activate(w)
	}
	if w == nil || w.posture == asking {
		l.nudge()
		return false
	}
	l.begin(w, release)
	signal(w.wake)
	return true
}

func (l *line) nudge() {
	if l.contender != nil {
		signal(l.contender.wake)
	}
}

func (l *line) seatHolder(w *waiter, h *hold) {
	h.line = l
	l.holders++
	l.usePermit(h.claim.Permit, +1)
	l.served = true
	if l.wave > 0 {
		l.wave++
	}
	// The other readers may try now. Others are likely to be refused again.
	if l.id.shared || (l.refusal != nil && l.refusal.reason != locked) {
		l.refusal = nil
	}
	if !w.inRun && len(l.queue) > 0 {
		l.run = &run{start: h.lease.Granted()}
	}
}

func (l *line) unseatHolder(h *hold) {
	l.holders--
	l.usePermit(h.claim.Permit, -1)
}

// begin starts an attempt for w, after release if that is not nil.
func (l *line) begin(w *waiter, release *node.Op) {
	c, r := l.lines.client, w.request
	ops := make([]*node.Op, 0, 4)
	var a *attempt
	if release != nil {
		ops, a = append(ops, release), l.ask(w, release.Claim.Permit)
	} else {
		a = l.ask(w, l.choosePermit(w))
	}
	take := &a.poll.op
	if w.inRun = release != nil && l.inRun(w, a.start); w.inRun {
		l.run.handovers++
	} else {
		if l.id.permits == 0 {
			l.run = nil
		}
		// TryLock takes a free lock whoever waits, unless that would starve writers.
		take.Yields, take.Fair = !r.once() || r.fair || r.shared, r.fair
		w.placed = l.wantsPlace(w, release != nil)
		// A newcomer needs no ticket to be last, which keeps its terms the common ones.
		if w.placed || w.waited {
			take.Ticket = w.arrived.Add(c.members.clockOffset()).UnixMicro()
		}
	}
	if w.placed {
		if l.place != nil && l.place.waiter != w {
			ops = append(ops, l.leavePlace())
		}
		ops = append(ops, l.takePlace(w, take.Ticket, a.start))
		a.place, take.Place = l.place.claim.Owner, l.place.claim.Owner
	}
	c.members.ask(append(ops, take)...)
}

// inRun reports whether w may have the lock ahead of other processes.
func (l *line) inRun(w *waiter, now drift.Instant) bool {
	return l.run != nil && !w.request.fair && l.run.handovers < maxRun*l.capacity() &&
		now.Since(l.run.start) < maxRunTime && !l.run.start.Before(w.arrived)
}

// wantsPlace reports whether w's attempt should also take a place. A first attempt
// does not, which keeps a free lock at one operation. A fair waiter that has been
// waiting here must be seen on the nodes as soon as the lock is free.
func (l *line) wantsPlace(w *waiter, handover bool) bool {
	if handover && w.request.fair && l.contender == nil {
		l.contender = w
	}
	return l.contender == w && (l.refusal == nil || l.refusal.reason == locked)
}

func (l *line) takePlace(w *waiter, ticket int64, now drift.Instant) *node.Op {
	c, r := l.lines.client, w.request
	if l.place == nil {
		l.place = &place{waiter: w, claim: c.newClaim(r.keys, 0)}
		l.lines.byPlace[l.place.claim.Owner] = l
	}
	if !r.spin {
		l.lines.want.Do(func() { close(l.lines.wanted) })
	}
	w.listened = !r.spin && c.members.listening()
	op := &node.Op{Terms: r.terms(node.Queue), Claim: l.place.claim}
	op.TTL, op.Ticket, op.Fair, op.Listens = placeLease.Milliseconds(), ticket, r.fair, w.listened
	if turn := minTurn + 2*c.members.roundTrip(); w.listened {
		op.Turn = turn.Milliseconds()
	} else if now.Since(w.arrived) >= starving {
		op.Turn = (turn + 2*maxPoll).Milliseconds()
	}
	return op
}

// leavePlace returns the operation that gives up the line's place.
func (l *line) leavePlace() *node.Op {
	p := l.place
	l.place = nil
	delete(l.lines.byPlace, p.claim.Owner)
	p.claim.End()
	return &node.Op{Terms: p.waiter.request.terms(node.Leave), Claim: p.claim}
}

func (l *line) vacatePlace() {
	if l.place != nil {
		l.lines.client.members.ask(l.leavePlace())
	}
}

func (l *line) usePermit(permit, change int) {
	if l.id.permits > 0 {
		l.inUse[permit] += change
	}
}

// choosePermit picks at random, so that clients seldom collide: a permit that the
// nodes said was free if there is one, and not one that this client is using.
func (l *line) choosePermit(w *waiter) int {
	if l.id.permits == 0 {
		return 0
	}
	if l.inUse == nil {
		l.inUse = make([]int, l.id.permits)
	}
	if w.last != nil {
		free := slices.DeleteFunc(slices.Clone(w.last.free), func(permit int) bool { return permit >= len(l.inUse) || l.inUse[permit] > 0 })
		if len(free) > 0 {
			return free[rand.N(len(free))]
		}
	}
	first := rand.N(l.id.permits)
	for i := range l.id.permits {
		if permit := (first + i) % l.id.permits; l.inUse[permit] == 0 {
			return permit
		}
	}
	return first
}
