package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

var errOverlap = errors.New("more holders at once than the lock allows")

// A naming gives each worker the function that names its i-th lock.
type naming func(worker int) func(prefix string, i int) string

func distinctNames(worker int) func(string, int) string {
	own := strconv.Itoa(worker) + "."
	return func(prefix string, i int) string { return prefix + own + strconv.Itoa(i) }
}

// sharedNames spreads the workers evenly over n names.
func sharedNames(n int) naming {
	return func(worker int) func(string, int) string {
		return func(prefix string, _ int) string { return prefix + strconv.Itoa(worker%n) }
	}
}

// skewedNames draws from n names by Zipf's law, in the same order for every contender.
func skewedNames(n uint64) naming {
	return func(worker int) func(string, int) string {
		zipf := rand.NewZipf(rand.New(rand.NewPCG(uint64(worker), 0)), 1.1, 1, n-1)
		return func(prefix string, _ int) string { return prefix + strconv.FormatUint(zipf.Uint64(), 10) }
	}
}

// traffic is goroutines that lock, hold, unlock and rest, over and over.
type traffic struct {
	clients, goroutines int // goroutines is for each client
	names               naming
	hold, rest          time.Duration
	// leadIn comes before the span, and its cycles do not count. It lets a crowd arrive.
	leadIn time.Duration
	// holders is how many may have a name at once. Zero, for work in which no
	// names conflict, checks nothing.
	holders int
}

func uncontended(goroutines int) traffic {
	return traffic{clients: 1, goroutines: goroutines, names: distinctNames}
}

func (t traffic) heldBy(holders int) traffic {
	t.holders = holders
	return t
}

func (t traffic) measure(ctx context.Context, r *run) (readings, error) {
	clients := make([]client, t.clients)
	connecting, going := errgroup.WithContext(ctx)
	connecting.SetLimit(64) // More would overflow the nodes' queues of new connections.
	for i := range clients {
		connecting.Go(func() (err error) {
			if err = going.Err(); err == nil {
				clients[i], err = r.connect(ctx, needs{goroutines: t.goroutines})
			}
			return err
		})
	}
	if err := connecting.Wait(); err != nil {
		return nil, err
	}
	return t.drive(ctx, clients, r.span, r.faults), nil
}

func (t traffic) drive(ctx context.Context, clients []client, span time.Duration, faults *faults) readings {
	// A deadline would be passed down to sockets; this end costs a contender nothing.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := shift{traffic: t, prefix: freshPrefix(), faults: faults, start: time.Now().Add(t.leadIn)}
	s.end = s.start.Add(span)
	time.AfterFunc(t.leadIn+span, cancel)
	waits := make([][]time.Duration, len(clients)*t.goroutines)
	inParallel(len(waits), func(worker int) {
		waits[worker] = s.work(ctx, clients[worker/t.goroutines], worker)
	})
	all := slices.Concat(waits...)
	return readings{
		rate:    float64(s.cycles.Load()) / span.Seconds(),
		p99Wait: milliseconds(quantile(all, 0.99)),
	}
}

// A shift is traffic under way.
type shift struct {
	traffic
	prefix     string
	start, end time.Time
	faults     *faults
	cycles     atomic.Int64
	inside     sync.Map // name -> *atomic.Int32
}

// work cycles until the shift ends, and returns how long each Lock took.
func (s *shift) work(ctx context.Context, c client, worker int) (waits []time.Duration) {
	next := s.names(worker)
	for i := 0; ; i++ {
		name, asked := next(s.prefix, i), time.Now()
		if ctx.Err() != nil || asked.After(s.end) {
			return waits
		}
		lock, err := c.Lock(ctx, name)
		waits = append(waits, time.Since(asked))
		if err == nil {
			err = errors.Join(s.occupy(name), lock.Unlock(context.Background()))
		}
		if ctx.Err() != nil || time.Now().After(s.end) {
			return waits
		}
		if !s.faults.add(err) && time.Now().After(s.start) {
			s.cycles.Add(1)
		}
		time.Sleep(s.rest)
	}
}

// occupy is the critical section.
func (s *shift) occupy(name string) (err error) {
	if s.holders > 0 {
		entry, _ := s.inside.LoadOrStore(name, new(atomic.Int32))
		inside := entry.(*atomic.Int32)
		defer inside.Add(-1)
		if int(inside.Add(1)) > s.holders {
			err = errOverlap
		}
	}
	time.Sleep(s.hold)
	return err
}

// whileFrozen runs the traffic on healthy nodes, and then with two of them frozen.
func (t traffic) whileFrozen(ctx context.Context, r *run) (readings, error) {
	c, err := r.connect(ctx, needs{goroutines: t.goroutines, frozen: true})
	if err != nil {
		return nil, err
	}
	healthy := t.drive(ctx, []client{c}, r.span/4, r.faults)
	before := r.memory.read()
	for _, node := range r.site.cluster.Nodes[:2] {
		if err := node.Freeze(); err != nil {
			return nil, err
		}
		defer func() { r.faults.add(node.Thaw()) }()
	}
	frozen := t.drive(ctx, []client{c}, r.span, r.faults)
	frozen[ofHealthy] = 100 * frozen[rate] / healthy[rate]
	frozen[growth] = max(0, r.memory.read()-before) / 1e6
	return frozen, nil
}
