package renewal

import (
	"cmp"
	"container/heap"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/drift"
)

const (
	// maxSleep bounds how long a suspend, which stops timers, goes unnoticed.
	maxSleep = 250 * time.Millisecond
	// minLeap is more than the two clocks differ by from being read one after the other.
	minLeap = 10 * time.Millisecond
	// maxVisits share one clock reading, which a step of the wall clock could make wrong.
	maxVisits = 1024
)

// A Watchdog visits each of its leases when something is due.
type Watchdog struct {
	guard, longHold time.Duration
	flush           func()
	stop, stopped   chan struct{}
	repair          chan struct{}

	mu     sync.Mutex // taken after a Lease's
	agenda agenda
	timer  *time.Timer
	armed  bool
	wakeAt drift.Instant // if armed
}

// NewWatchdog starts a watchdog for nodes with the given restart guard. It warns
// of leases that are held for longHold. It calls flush, on its own goroutine, after each
// run of visits, so that holders can collect the rounds of one run and send them together.
func NewWatchdog(guard, longHold time.Duration, flush func()) *Watchdog {
	w := &Watchdog{
		guard:    guard,
		longHold: longHold,
		flush:    flush,
		stop:     make(chan struct{}),
		stopped:  make(chan struct{}),
		repair:   make(chan struct{}, 1),
		timer:    time.NewTimer(maxSleep),
	}
	go w.run()
	return w
}

// Watch makes l the lease of a lock whose winning round was sent after start. It
// reports false, and leaves l unused, if the window has closed.
func (w *Watchdog) Watch(l *Lease, holder Holder, terms Terms, start drift.Instant) bool {
	now, ttl := drift.Now(), cmp.Or(terms.Provisional, terms.TTL)
	if now.Since(start) >= drift.Window(ttl, w.guard) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dog, l.holder, l.terms = w, holder, terms
	l.granted, l.until, l.expires = now, start, start
	l.confirm(Round{TTL: ttl, start: start, prolong: true})
	if !terms.Fixed {
		l.longest = terms.TTL
	}
	if terms.Provisional > 0 {
		l.provisional, l.renewAt = true, now.Add(min(firstRenewal, ttl/8))
	}
	delay := min(l.interval()/2, firstRepair)
	l.repairAt = now.Add(delay).Truncate(delay/2 + 1)
	l.schedule(now)
	return true
}

// RepairAll has every lease repaired, because a node has come back. It does not block.
func (w *Watchdog) RepairAll() {
	select {
	case w.repair <- struct{}{}:
	default:
	}
}

func (w *Watchdog) leases() []*Lease {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.agenda)
}

// Stop ends the goroutine, and returns the holders of the leases that are valid
// or whose locks may still be on the nodes. Watch must not be called afterwards.
func (w *Watchdog) Stop() []Holder {
	close(w.stop)
	<-w.stopped
	var holders []Holder
	for _, l := range w.leases() {
		holders = append(holders, l.holder)
	}
	return holders
}

func (w *Watchdog) run() {
	defer close(w.stopped)
	tick := drift.Now()
	for {
		select {
		case <-w.stop:
			return
		case <-w.repair:
			for _, l := range w.leases() {
				l.RepairIn(firstRepair / 2)
			}
		case <-w.timer.C:
		}
		tick = w.tickAfter(tick)
		for l, visits := w.due(tick), 1; l != nil; l, visits = w.due(tick), visits+1 {
			l.visit(tick)
			if visits%maxVisits == 0 {
				w.flush()
				tick = w.tickAfter(tick)
			}
		}
		w.flush()
	}
}

// tickAfter reads the clock. After a suspend, every lease is due for a look.
func (w *Watchdog) tickAfter(last drift.Instant) drift.Instant {
	tick := drift.Now()
	if tick.Leap(last) > minLeap {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, l := range w.agenda {
			l.slot.at = tick
		}
	}
	return tick
}

// due returns a lease to visit, which the visit books again or removes. When
// there is none it sets the timer.
func (w *Watchdog) due(tick drift.Instant) *Lease {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.agenda) == 0 {
		w.armed = false
		return nil
	}
	first := w.agenda[0]
	if tick.Reached(first.slot.at) {
		return first
	}
	w.arm(first.slot.at)
	return nil
}

func (w *Watchdog) arm(at drift.Instant) {
	now := drift.Now()
	sleep := min(now.Until(at), maxSleep)
	w.armed, w.wakeAt = true, now.Add(sleep)
	w.timer.Reset(sleep)
}

// book sets the time of l's next visit. A lease that is released at once leaves
// the timer alone, so short locks cost the watchdog's goroutine nothing.
func (w *Watchdog) book(l *Lease, at drift.Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l.slot.at = at
	if l.slot.booked {
		heap.Fix(&w.agenda, l.slot.index)
	} else {
		heap.Push(&w.agenda, l)
	}
	if !w.armed || at.Before(w.wakeAt) {
		w.arm(at)
	}
}

func (w *Watchdog) remove(l *Lease) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.slot.booked {
		heap.Remove(&w.agenda, l.slot.index)
	}
}

// A slot is a lease's position in the agenda.
type slot struct {
	at     drift.Instant
	index  int
	booked bool
}

// An agenda is a heap of leases, the next to visit first.
type agenda []*Lease

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].slot.at.Before(a[j].slot.at) }

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].slot.index, a[j].slot.index = i, j
}

func (a *agenda) Push(x any) {
	l := x.(*Lease)
	l.slot.index, l.slot.booked = len(*a), true
	*a = append(*a, l)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	l := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	l.slot.booked = false
	return l
}
