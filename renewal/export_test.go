package renewal

import (
	"reflect"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/drift"
)

// Suspend makes the watchdog find that the machine has slept for d. Virtual time
// has one clock, so it sets back the wall reading of every instant from before. The
// caller must make sure that the watchdog is idle.
func (w *Watchdog) Suspend(d time.Duration) {
	age := func(instants ...*drift.Instant) {
		for _, i := range instants {
			*(*time.Duration)(reflect.ValueOf(i).Elem().FieldByName("wall").Addr().UnsafePointer()) -= d
		}
	}
	w.mu.Lock()
	leases := slices.Clone(w.agenda)
	for _, l := range leases {
		age(&l.slot.at)
	}
	w.mu.Unlock()
	for _, l := range leases {
		l.mu.Lock()
		age(&l.granted, &l.until, &l.expires, &l.renewAt)
		l.mu.Unlock()
	}
	lastTick := drift.Now()
	age(&lastTick)
	w.tickAfter(lastTick)
}
