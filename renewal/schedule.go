package renewal

import (
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/drift"
)

const (
	// maxGrid is how much a renewal may be brought forward to share a batch.
	maxGrid       = 100 * time.Millisecond
	maxRetryDelay = time.Second
	// maxOverdue is how long a round may go unanswered before another is sent.
	maxOverdue = 2 * time.Second
	// firstRepair follows the grant once its rivals have withdrawn. A lock won on
	// a bare majority would otherwise be lost to a single failure.
	firstRepair = 100 * time.Millisecond
	// firstRenewal follows a provisional grant. The shortest holds are over by then.
	firstRenewal = 10 * time.Millisecond
)

var errOverdue = errors.New("no majority has answered the renewal")

// chores are the calls to the holder that a visit found due.
type chores struct {
	round                Round // if its lease is set
	repair               time.Duration
	overdue, low, isLong bool
}

// visit does whatever is due at tick. The leases of one tick share it as the
// start of their rounds, which keeps them in one batch from then on.
func (l *Lease) visit(tick drift.Instant) {
	var due chores
	cause := l.whileValid(func(now drift.Instant) {
		due = l.plan(tick)
		l.schedule(now)
	})
	if cause != nil {
		l.linger(tick)
		return
	}
	// A round does the work of a repair too.
	if due.round.lease != nil {
		l.holder.Confirm(due.round)
	} else if due.repair > 0 {
		l.holder.Repair(due.repair)
	}
	if due.overdue {
		l.holder.Warn(RenewalFailed, l.overdue())
	}
	if due.low {
		l.holder.Warn(ValidityLow, nil)
	}
	if due.isLong {
		l.holder.Warn(LongHold, nil)
	}
}

// overdue records why a round is unanswered, as far as the holder knows.
func (l *Lease) overdue() error {
	err := errOverdue
	if trouble := l.holder.Trouble(); trouble != nil {
		err = fmt.Errorf("%w: %w", errOverdue, trouble)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.asking {
		l.failure = err
	}
	return err
}

func (l *Lease) plan(now drift.Instant) (due chores) {
	if !l.final && now.Reached(l.renewAt) {
		due.round, due.overdue = l.round(now), l.asking
		l.asking, l.renewAt = true, now.Add(min(l.interval(), maxOverdue))
	}
	if !l.repaired && now.Reached(l.repairAt) {
		l.repaired, due.repair = true, l.ttl(now)
	}
	if !l.final && !l.warnedLow && now.Reached(l.lowAt()) {
		l.warnedLow, due.low = true, true
	}
	if !l.warnedLong && now.Reached(l.longAt()) {
		l.warnedLong, due.isLong = true, true
	}
	return due
}

// schedule books the next visit of a valid lease. It counts from now, so that the
// agenda's order holds for instants from before a suspend too.
func (l *Lease) schedule(now drift.Instant) {
	next := now.Until(l.deadline(now))
	if !l.final {
		next = min(next, now.Until(l.renewAt))
	}
	if !l.repaired {
		next = min(next, now.Until(l.repairAt))
	}
	if !l.final && !l.warnedLow {
		next = min(next, now.Until(l.lowAt()))
	}
	if !l.warnedLong {
		next = min(next, now.Until(l.longAt()))
	}
	l.dog.book(l, now.Add(max(next, 0)))
}

// linger keeps an ended lease on the books while its lock may be on the nodes,
// so that Stop can hand it back for release.
func (l *Lease) linger(now drift.Instant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A round whose answers were lost may have prolonged the lock all the same.
	if gone := drift.Later(l.expires, l.until.Add(l.longest)); l.forgotten || now.Reached(gone) {
		l.dog.remove(l)
	} else {
		l.dog.book(l, now.Add(now.Until(gone)))
	}
}

func (l *Lease) interval() time.Duration {
	if l.terms.Fixed {
		return drift.Interval(l.dog.guard, l.dog.guard)
	}
	return drift.Interval(l.terms.TTL, l.dog.guard)
}

func (l *Lease) lowAt() drift.Instant {
	if l.provisional {
		return l.until.Add(-drift.Interval(l.terms.Provisional, l.dog.guard))
	}
	return l.until.Add(-l.interval())
}

func (l *Lease) longAt() drift.Instant {
	return l.granted.Add(l.dog.longHold)
}
