package node

import (
	"slices"
	"time"
)

const (
	// MaxQueued is how many operations may wait for one node before new takes are refused.
	MaxQueued = 1 << 18
	// maxBatchKeys keeps a script call under a millisecond or so.
	maxBatchKeys = 256
	minSweep     = 1024
	// maxSavedTickets bounds the releases of tickets that are saved for a node which is down.
	maxSavedTickets = 4096
)

// A queuedOp is an operation on its way to one node.
type queuedOp struct {
	op *Op
	// first marks the take before which the node had nothing of the claim.
	first bool
	// resent marks an operation that may have run already, on a connection that was reset.
	resent bool
}

// An outbox holds one node's unsent operations. Its owner's lock guards it.
type outbox struct {
	bit            uint32
	urgent, normal []queuedOp
	// deferred wait for the answer to their claim's last take, since calls that are
	// under way together have no order.
	deferred []queuedOp
	// releasing counts the releases that are queued or under way.
	releasing int
	sweepAt   int
	// saved are the releases that the node could not be given (P8). There is at most one
	// for each claim that it may have, and up to maxSavedTickets for tickets.
	saved []savedRelease
}

type savedRelease struct {
	op    Op
	since time.Time
}

// cancelled reports whether op has lost its purpose, and needs no answer.
func cancelled(op *Op) bool {
	superseded := (op.Kind == Take || op.Kind == Impose) && op.Serial+1 < op.Claim.rounds.Load()
	return superseded || (op.Kind != Release && op.Claim.ended.Load())
}

// needless reports whether op concerns a claim that the node never got.
func (o *outbox) needless(op *Op) bool {
	// A ticket's entry came by another claim, so only the node knows whether it has one.
	if op.Kind == Release && op.Heir != "" && op.TTL == 0 && len(o.saved) < maxSavedTickets {
		return false
	}
	return !op.Kind.Takes() && op.Claim.sent.Load()&o.bit == 0
}

func (o *outbox) len() int {
	return len(o.urgent) + len(o.normal)
}

// add fails if the outbox is full. Routine operations and releases always fit, being
// bounded by the takes before them.
func (o *outbox) add(op *Op) error {
	if o.len() >= o.sweepAt {
		// A frozen node would otherwise pile up every lock that comes and goes.
		isCancelled := func(p queuedOp) bool { return cancelled(p.op) }
		o.urgent, o.normal = slices.DeleteFunc(o.urgent, isCancelled), slices.DeleteFunc(o.normal, isCancelled)
		o.sweepAt = max(minSweep, o.len()+o.len()/8)
	}
	lane := &o.normal
	if op.Urgent {
		lane = &o.urgent
	}
	switch backlog := op.backlog(); {
	case backlog != nil:
		if backlog.Or(o.bit)&o.bit != 0 {
			return errBehind
		}
	case op.Kind != Release && len(*lane) >= MaxQueued:
		return ErrOverloaded
	}
	*lane = append(*lane, queuedOp{op: op})
	o.count(op, +1)
	return nil
}

// count follows an operation from add until it is answered.
func (o *outbox) count(op *Op, change int) {
	if op.Kind == Release {
		o.releasing += change
	}
}

// removed makes room for the next routine operation like p.
func (o *outbox) removed(p queuedOp) {
	if backlog := p.op.backlog(); backlog != nil {
		backlog.And(^o.bit)
	}
}

// pack moves the next operations to batch, and those that need no sending to unsent.
func (o *outbox) pack(batch, unsent []queuedOp) (_, _ []queuedOp) {
	keys := 0
	for _, lane := range [...]*[]queuedOp{&o.urgent, &o.normal} {
		taken := 0
		for _, p := range *lane {
			claim := p.op.Claim
			if keys >= maxBatchKeys {
				break
			}
			taken++
			if p.op.Kind != Renew && !cancelled(p.op) && claim.flying.Load()&o.bit != 0 {
				o.deferred = append(o.deferred, p)
				continue
			}
			o.removed(p)
			switch {
			case cancelled(p.op):
			case o.needless(p.op):
				unsent = append(unsent, p)
				o.count(p.op, -1)
			default:
				if p.op.Kind.Takes() {
					p.first = claim.sent.Or(o.bit)&o.bit == 0
					claim.flying.Or(o.bit)
				}
				batch, keys = append(batch, p), keys+len(claim.Keys)
			}
		}
		clear((*lane)[:taken])
		if taken == len(*lane) && cap(*lane) <= minSweep {
			*lane = (*lane)[:0]
		} else {
			*lane = (*lane)[taken:]
		}
	}
	return batch, unsent
}

// resume puts the deferred operations back, now that some take has been answered.
func (o *outbox) resume() {
	o.resend(o.deferred)
	clear(o.deferred)
	o.deferred = o.deferred[:0]
}

// resend puts operations back at the front.
func (o *outbox) resend(queued []queuedOp) {
	o.normal = slices.Insert(o.normal, 0, queued...)
}

// save keeps a release that failed, to send it when the node is back.
func (o *outbox) save(op *Op) {
	if op.Kind == Release && !o.needless(op) {
		o.saved = append(o.saved, savedRelease{Op{Terms: op.Terms, Claim: op.Claim}, time.Now()})
	}
}

func (o *outbox) resendSaved() {
	var queued []queuedOp
	for _, d := range o.saved {
		// What was left of a minimum hold has run on meanwhile.
		d.op.TTL = max(d.op.TTL-time.Since(d.since).Milliseconds(), 0)
		queued = append(queued, queuedOp{op: &d.op})
	}
	o.resend(queued)
	o.releasing += len(queued)
	o.saved = nil
}

// releasesPending reports whether some release has yet to run.
func (o *outbox) releasesPending() bool {
	return o.releasing > 0 || len(o.saved) > 0
}

// abandon empties the outbox and returns what it held.
func (o *outbox) abandon() []queuedOp {
	all := slices.Concat(o.deferred, o.urgent, o.normal)
	o.deferred, o.urgent, o.normal = nil, nil, nil
	for _, p := range all {
		o.removed(p)
		o.count(p.op, -1)
		o.save(p.op)
	}
	return all
}
