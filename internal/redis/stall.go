package redis

import (
	"runtime"
	"sync"
	"time"
)

const (
	// stallChecks is how many checks in a row must find no progress for a timeout.
	stallChecks = 8
	// never stands in for the timeouts that rueidis insists on.
	never = 24 * time.Hour
)

// A stallWatch times a connection out. It counts its own checks and not the time, so
// that a process which is starved or paused does not blame the server: each check waits
// its turn behind the goroutine that would read the answer.
type stallWatch struct {
	expire func()
	// suspect, if set, is called half way to a timeout. It may block.
	suspect func(stillStalled func() bool)

	mu      sync.Mutex
	period  time.Duration
	calls   int         // under way
	stalled int         // checks since a call last ended, or the first one began
	timer   *time.Timer // is armed while watching is true
	// watching stays true for a period after the last call, so that busy calls cost no timer.
	watching, stopped bool
	suspicions        sync.WaitGroup
}

func (w *stallWatch) setPeriod(period time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.period = period
}

func (w *stallWatch) begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls++; w.watching || w.stopped {
		return
	}
	if w.watching = true; w.timer == nil {
		w.timer = time.AfterFunc(w.period, w.check)
	} else {
		w.timer.Reset(w.period)
	}
}

func (w *stallWatch) progress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stalled = 0
}

func (w *stallWatch) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls, w.stalled = w.calls-1, 0
}

func (w *stallWatch) waiting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.calls > 0
}

func (w *stallWatch) check() {
	runtime.Gosched()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watching = w.calls > 0 && !w.stopped; !w.watching {
		return
	}
	switch w.stalled++; {
	case w.stalled > stallChecks:
		w.expire()
		return
	case w.stalled == stallChecks/2 && w.suspect != nil:
		w.suspicions.Go(func() { w.suspect(w.suspicious) })
	}
	w.timer.Reset(w.period)
}

func (w *stallWatch) suspicious() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stalled >= stallChecks/2
}

func (w *stallWatch) stop() {
	w.mu.Lock()
	if w.stopped = true; w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	w.suspicions.Wait()
}
