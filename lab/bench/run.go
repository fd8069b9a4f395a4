package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

// A workload puts a contender to work for about run.span. It returns an error only
// if it could not be set up; what the contender gets wrong goes to run.faults.
type workload func(context.Context, *run) (readings, error)

// A run is one contender doing one workload once.
type run struct {
	site      *site
	contender contender
	span      time.Duration
	memory    *memoryGauge
	faults    *faults

	mu      sync.Mutex
	clients []client
}

// connect opens a client that is ready for its goroutines: its connections are
// open and its scripts loaded.
func (r *run) connect(ctx context.Context, n needs) (client, error) {
	c, err := r.contender.open(ctx, r.site, n)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.clients = append(r.clients, c)
	r.mu.Unlock()
	const warmUpCycles = 2
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	prefix := freshPrefix()
	inParallel(n.goroutines, func(worker int) {
		for i := range warmUpCycles {
			lock, err := c.Lock(ctx, distinctNames(worker)(prefix, i))
			if err == nil {
				err = lock.Unlock(ctx)
			}
			r.faults.add(err)
		}
	})
	if ctx.Err() != nil {
		return nil, fmt.Errorf("warm-up: %w", r.faults.firstOr(ctx.Err()))
	}
	return c, nil
}

func (r *run) close() {
	inParallel(len(r.clients), func(i int) { r.faults.add(r.clients[i].Close()) })
}

// freshPrefix keeps names clear of calls that an earlier client left under way.
func freshPrefix() string {
	return rand.Text()[:6] + ":"
}

func inParallel(workers int, work func(worker int)) {
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() { work(worker) })
	}
	wg.Wait()
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// faults counts what a contender got wrong.
type faults struct {
	mu    sync.Mutex
	count int
	first error
}

// add counts err unless it is nil, and reports whether it did.
func (f *faults) add(err error) bool {
	if err == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count, f.first = f.count+1, cmp.Or(f.first, err)
	return true
}

func (f *faults) firstOr(err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.first, err)
}

// cpuDuring is the CPU time that this process uses in the next d.
func cpuDuring(ctx context.Context, d time.Duration) time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	sleep(ctx, d)
	return used() - before
}

// A memoryGauge reads this process's memory, and profiles the largest it has seen.
type memoryGauge struct {
	profile string // a file, or nothing
	largest uint64
}

// read returns the bytes of live heap and stacks.
func (g *memoryGauge) read() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two to empty
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if g.profile != "" && stats.HeapAlloc > g.largest {
		g.largest = stats.HeapAlloc
		var profile bytes.Buffer
		if err := cmp.Or(pprof.WriteHeapProfile(&profile), os.WriteFile(g.profile, profile.Bytes(), 0o644)); err != nil {
			log.Print("bench: ", err)
		}
	}
	return float64(stats.HeapAlloc + stats.StackInuse)
}
