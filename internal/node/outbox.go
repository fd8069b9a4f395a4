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
	// maxTicketDebts bounds the releases of tickets that are saved for a node which is down.
	maxTicketDebts = 4096
)

// A parcel is an operation on its way to one node.
type parcel struct {
	op *Op
	// first marks the take before which the node had nothing of the claim.
	first bool
	// resent marks an operation that may have run already, on a connection that was reset.
	resent bool
}

// An outbox holds one node's unsent operations. Its owner's lock guards it.
type outbox struct {
	bit            uint32
	urgent, normal []parcel
	// deferred wait for the answer to their claim's last take, since calls that are
	// under way together have no order.
	deferred []parcel
	// releasing counts the releases that are queued or under way.
	releasing int
	sweepAt   int
	// debts are the releases that the node could not be given (P8). Nothing
	// is written to a node that is down or failing, so they are bounded by what it held.
	debts []debt
}

type debt struct {
	op    Op
	since time.Time
}

// moot reports whether op has lost its purpose, and needs no answer.
func moot(op *Op) bool {
	return op.Kind != Release && op.Claim.ended.Load()
}

// needless reports whether op concerns a claim that the node never got.
func (o *outbox) needless(op *Op) bool {
	// A ticket's entry came by another claim, so only the node knows whether it has one.
	if op.Kind == Release && op.Heir != "" && op.TTL == 0 && len(o.debts) < maxTicketDebts {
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
		isMoot := func(p parcel) bool { return moot(p.op) }
		o.urgent, o.normal = slices.DeleteFunc(o.urgent, isMoot), slices.DeleteFunc(o.normal, isMoot)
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
	*lane = append(*lane, parcel{op: op})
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
func (o *outbox) removed(p parcel) {
	if backlog := p.op.backlog(); backlog != nil {
		backlog.And(^o.bit)
	}
}

// pack moves the next operations to batch, and those that need no sending to unsent.
func (o *outbox) pack(batch, unsent []parcel) (_, _ []parcel) {
	keys := 0
	for _, lane := range [...]*[]parcel{&o.urgent, &o.normal} {
		taken := 0
		for _, p := range *lane {
			claim := p.op.Claim
			if keys >= maxBatchKeys {
				break
			}
			taken++
			if p.op.Kind != Renew && !moot(p.op) && claim.flying.Load()&o.bit != 0 {
				o.deferred = append(o.deferred, p)
				continue
			}
			o.removed(p)
			switch {
			case moot(p.op):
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

// resend puts parcels back at the front.
func (o *outbox) resend(parcels []parcel) {
	o.normal = slices.Insert(o.normal, 0, parcels...)
}

// owe keeps a release that failed, to send it when the node is back.
func (o *outbox) owe(op *Op) {
	if op.Kind == Release && !o.needless(op) {
		o.debts = append(o.debts, debt{Op{Terms: op.Terms, Claim: op.Claim}, time.Now()})
	}
}

func (o *outbox) repay() {
	var parcels []parcel
	for _, d := range o.debts {
		// What was left of a minimum hold has run on meanwhile.
		d.op.TTL = max(d.op.TTL-time.Since(d.since).Milliseconds(), 0)
		parcels = append(parcels, parcel{op: &d.op})
	}
	o.resend(parcels)
	o.releasing += len(parcels)
	o.debts = nil
}

// owes reports whether some release has yet to run.
func (o *outbox) owes() bool {
	return o.releasing > 0 || len(o.debts) > 0
}

// abandon empties the outbox and returns what it held.
func (o *outbox) abandon() []parcel {
	all := slices.Concat(o.deferred, o.urgent, o.normal)
	o.deferred, o.urgent, o.normal = nil, nil, nil
	for _, p := range all {
		o.removed(p)
		o.count(p.op, -1)
		o.owe(p.op)
	}
	return all
}
