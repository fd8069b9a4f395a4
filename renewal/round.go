package renewal

import (
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/quorumlock/quorumlock/drift"
)

// A Round is one request to the nodes to keep a lease's lock.
type Round struct {
	// TTL is how long the nodes must keep the lock from when they get the request.
	TTL time.Duration

	lease   *Lease
	start   drift.Instant // read before the request is sent
	prolong bool          // a win moves the expiry
}

// Begin starts a round outside the schedule. If atLeast is positive, a win also
// keeps the lease, even a fixed one, for that long from now.
func (l *Lease) Begin(atLeast time.Duration) (Round, error) {
	var round Round
	err := l.whileValid(func(now drift.Instant) {
		round = l.round(now)
		if atLeast > 0 && drift.Cover(atLeast) > round.TTL {
			round.TTL, round.prolong = drift.Cover(atLeast), true
			l.longest = max(l.longest, round.TTL)
		}
	})
	return round, err
}

func (l *Lease) round(now drift.Instant) Round {
	return Round{TTL: l.ttl(now), lease: l, start: now, prolong: !l.terms.Fixed}
}

// ttl is what to ask of the nodes at now: for a fixed lease, the time it has left.
func (l *Lease) ttl(now drift.Instant) time.Duration {
	if l.terms.Fixed {
		return now.Until(l.expires)
	}
	return l.terms.TTL
}

// Won reports that a majority confirmed. That comes too late for a lease that
// has ended meanwhile, whose cause it returns.
func (r Round) Won() error {
	l := r.lease
	return l.whileValid(func(now drift.Instant) {
		l.confirm(r)
		l.schedule(now)
	})
}

// confirm applies a won round.
func (l *Lease) confirm(r Round) {
	guard := l.dog.guard
	l.until = drift.Later(l.until, r.start.Add(drift.Window(r.TTL, guard)))
	if r.prolong {
		l.expires = drift.Later(l.expires, r.start.Add(r.TTL))
	}
	// Once the expiry is within the guard, another round would gain nothing.
	l.final = l.terms.Fixed && !r.start.Add(min(r.TTL, guard)).Before(l.expires.Add(-time.Millisecond))
	interval := l.interval()
	l.renewAt = r.start.Add(interval).Truncate(min(interval/16, maxGrid) + 1)
	l.asking, l.provisional, l.warnedLow, l.failure, l.retry = false, false, false, nil, nil
}

// Failed reports that no majority confirmed, though one still might.
func (r Round) Failed(err error) {
	l := r.lease
	cause := l.whileValid(func(now drift.Instant) {
		// Even a fixed lease that needs no more renewals asks again, since the round may have
		// carried its minimum hold. It is not warned of low validity, as it is meant to run out.
		l.asking, l.failure, l.final, l.warnedLow = false, err, false, l.warnedLow || l.final
		if l.retry == nil {
			l.retry = &backoff.ExponentialBackOff{
				InitialInterval: min(l.interval()/16, maxGrid), MaxInterval: min(l.interval()/4, maxRetryDelay),
				Multiplier: 1.5, RandomizationFactor: 0.5,
			}
		}
		l.renewAt = now.Add(l.retry.NextBackOff())
		l.schedule(now)
	})
	if cause == nil {
		l.holder.Warn(RenewalFailed, err)
	}
}
