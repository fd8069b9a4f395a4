package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

var errOver = errors.New("the lease has run out, or was lost")

// watchdog is the renewal that a user of redsync or redislock has to write. It is as
// careful as the library allows: a lease ends on time, whatever a renewal is waiting for.
type watchdog struct {
	until   atomic.Pointer[time.Time]
	stopped chan struct{} // closed when no renewal is under way or to come
	release func() error
}

// watch renews after each third of the TTL, until keep ends or the lease does. renew
// returns the new end of the lease, which is the zero time if the lock is known to be
// lost, or an error after which it is worth trying again.
func watch(keep context.Context, ttl time.Duration, until time.Time, renew func(context.Context) (time.Time, error), release func() error) held {
	w := &watchdog{stopped: make(chan struct{}), release: release}
	w.until.Store(&until)
	go func() {
		defer close(w.stopped)
		ticker := time.NewTicker(ttl / 3)
		defer ticker.Stop()
		for {
			select {
			case <-keep.Done():
				return
			case <-ticker.C:
			}
			if _, err := w.check(); err != nil {
				return
			}
			ctx, cancel := context.WithTimeout(keep, ttl/4)
			until, err := renew(ctx)
			cancel()
			if _, over := w.check(); err == nil && over == nil { // A lease that has ended never comes back.
				w.until.Store(&until)
			}
		}
	}()
	return w
}

func (w *watchdog) check() (time.Duration, error) {
	if left := time.Until(*w.until.Load()); left > 0 {
		return left, nil
	}
	return 0, errOver
}

func (w *watchdog) unlock() error {
	<-w.stopped
	return w.release()
}
