package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// keepers is how many goroutines take and release the locks that are kept.
const keepers = 256

// keeping is a client that holds many locks, renewing each three times in a TTL.
type keeping struct {
	locks int
	ttl   time.Duration
}

// idle measures what it costs to keep the locks for the span.
func (k keeping) idle(ctx context.Context, r *run) (readings, error) {
	return k.while(ctx, r, func(client) (readings, error) {
		return k.cost(ctx, r.span), nil
	})
}

// flooded keeps the locks while the same client takes others as fast as it can for
// the span, and then measures the cost of one more renewal of them all.
func (k keeping) flooded(ctx context.Context, r *run) (readings, error) {
	return k.while(ctx, r, func(c client) (readings, error) {
		flood := uncontended(keepers).drive(ctx, []client{c}, r.span, r.faults)
		r.memory.read() // collects the flood's garbage, which is no cost of renewing
		cost := k.cost(ctx, k.ttl/3)
		cost[rate] = flood[rate]
		return cost, nil
	})
}

// listed times Quorumlock's List of the locks.
func (k keeping) listed(ctx context.Context, r *run) (readings, error) {
	return k.while(ctx, r, func(c client) (readings, error) {
		ours, ok := c.(quorumlockClient)
		if !ok {
			return nil, errors.ErrUnsupported
		}
		start := time.Now()
		locks, err := ours.List(ctx, "")
		took := time.Since(start)
		held := 0
		for _, lock := range locks {
			if lock.Held() && lock.Name != leaderLock {
				held++
			}
		}
		if !r.faults.add(err) && held != k.locks {
			r.faults.add(fmt.Errorf("listed %d of %d locks", held, k.locks))
		}
		return readings{listTime: took.Seconds()}, nil
	})
}

func (k keeping) cost(ctx context.Context, span time.Duration) readings {
	cpu := cpuDuring(ctx, span)
	renewals := float64(k.locks) * span.Seconds() / (k.ttl / 3).Seconds()
	return readings{clientCPU: cpu.Seconds(), renewalCPU: float64(cpu.Microseconds()) / renewals}
}

// while holds the locks during measure, and adds their size and how many were lost.
func (k keeping) while(ctx context.Context, r *run, measure func(client) (readings, error)) (readings, error) {
	c, err := r.connect(ctx, needs{goroutines: keepers, keepFor: k.ttl})
	if err != nil {
		return nil, err
	}
	prefix, locks := freshPrefix(), make([]held, k.locks)
	before := r.memory.read()
	k.each(func(i int) {
		if lock, err := c.Lock(ctx, prefix+strconv.Itoa(i)); !r.faults.add(err) {
			locks[i] = lock
		}
	})
	result, err := measure(c)
	size := r.memory.read() - before
	var losses faults
	k.each(func(i int) {
		if locks[i] != nil {
			if err := locks[i].Unlock(ctx); losses.add(err) {
				r.faults.add(err)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	result[lockSize], result[lost] = size/float64(k.locks), float64(losses.count)
	return result, nil
}

func (k keeping) each(do func(i int)) {
	inParallel(keepers, func(worker int) {
		for i := worker; i < k.locks; i += keepers {
			do(i)
		}
	})
}
