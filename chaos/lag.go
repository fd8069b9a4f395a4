package chaos

import (
	"context"
	"runtime"
	"time"
)

const (
	// lagTick is how often a process looks for lag, and the least that it reports.
	lagTick = 10 * time.Millisecond
	// timeSlice is how long the Go scheduler lets a busy goroutine run.
	timeSlice = 10 * time.Millisecond
	// maxStarvation bounds the goroutines that starve a client.
	maxStarvation = 10 * time.Second
)

// WatchLag reports each time for which the machine keeps this process waiting, until ctx ends.
func WatchLag(ctx context.Context, report func(from, to time.Time)) {
	for woke := time.Now(); ; {
		due := woke.Add(lagTick)
		select {
		case <-ctx.Done():
			return
		case <-time.After(lagTick):
		}
		// A goroutine that a timer wakes goes before those that are waiting, and would miss their lag.
		runtime.Gosched()
		if woke = time.Now(); woke.Sub(due) > lagTick {
			report(due, woke)
		}
	}
}

// starve leaves this process one thread, and so many busy goroutines that any other
// waits about d for each turn. It returns what feeds it again.
func starve(d time.Duration) (feed func()) {
	ctx, cancel := context.WithCancel(context.Background())
	runtime.GOMAXPROCS(1)
	for range max(min(d, maxStarvation)/timeSlice, 1) {
		go func() {
			for ctx.Err() == nil { //nolint:revive // Being busy is its job.
			}
		}()
	}
	return func() {
		cancel()
		runtime.SetDefaultGOMAXPROCS()
	}
}
