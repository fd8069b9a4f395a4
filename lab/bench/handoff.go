package main

import (
	"context"
	"math/rand/v2"
	"time"
)

// settleTime is the least that a waiter is given to be refused and start waiting, beside two round trips.
const settleTime = 5 * time.Millisecond

// handoff passes one lock between two clients, and times each pass from the call of
// Unlock to the return of the other's Lock.
func handoff(ctx context.Context, r *run) (readings, error) {
	var clients [2]client
	for i := range clients {
		var err error
		if clients[i], err = r.connect(ctx, needs{goroutines: 1}); err != nil {
			return nil, err
		}
	}
	name := freshPrefix()
	lock, err := clients[0].Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	// A waiter that is stuck must not hold up the other contenders.
	waitCtx, cancel := context.WithTimeout(ctx, r.span+time.Second)
	defer cancel()
	var passes []time.Duration
	for end := time.Now().Add(r.span); len(passes) == 0 || time.Now().Before(end); {
		holder, unlocked := lock, make(chan time.Time)
		// The random part keeps the unlock out of step with a waiter that polls.
		time.AfterFunc(settleTime+2*r.site.roundTrip+rand.N(2*settleTime+r.site.roundTrip), func() {
			now := time.Now()
			r.faults.add(holder.Unlock(ctx))
			unlocked <- now
		})
		lock, err = clients[(len(passes)+1)%2].Lock(waitCtx, name)
		granted := time.Now()
		pass := granted.Sub(<-unlocked)
		if err == nil && pass < 0 {
			err = errOverlap
		}
		passes = append(passes, pass.Abs())
		if r.faults.add(err) {
			break
		}
	}
	if err == nil {
		r.faults.add(lock.Unlock(ctx))
	}
	return readings{medianPass: milliseconds(quantile(passes, 0.5))}, nil
}
