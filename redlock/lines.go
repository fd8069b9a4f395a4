package redlock

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/quorumlock/quorumlock/internal/node"
)

var errQueuedHere = fmt.Errorf("%w by another goroutine of this client", ErrLocked)

// lines are a client's local queues, one for each lock that it holds or wants.
// Attempts are sent under its lock, so that every node gets them in one order.
type lines struct {
	client  *Client
	callers sync.WaitGroup
	wanted  chan struct{} // closed when wake-ups are first needed
	want    sync.Once

	mu       sync.Mutex
	closed   bool
	arrivals uint64
	byLock   map[lockID]*line
	byPlace  map[string]*line
}

// A lockID is the same for requests that can take each other's turn.
type lockID struct {
	keys          string
	permits       int
	shared, multi bool
}

func idOf(r *request) lockID {
	id := lockID{keys: r.keys[0], permits: r.permits, shared: r.shared, multi: len(r.keys) > 1}
	if id.multi {
		var joined strings.Builder
		for _, key := range r.keys {
			joined.WriteString(strconv.Itoa(len(key)) + ":" + key)
		}
		id.keys = joined.String()
	}
	return id
}

func (ls *lines) open(c *Client) {
	ls.client, ls.wanted = c, make(chan struct{})
	ls.byLock, ls.byPlace = map[lockID]*line{}, map[string]*line{}
}

// close waits for every lock call to return, which they do once the client is not alive.
func (ls *lines) close() {
	ls.mu.Lock()
	ls.closed = true
	ls.mu.Unlock()
	ls.callers.Wait()
}

func (ls *lines) subscription() node.Subscription {
	return node.Subscription{
		Client: ls.client.id,
		Wanted: ls.wanted,
		Ready: func() {
			ls.mu.Lock()
			defer ls.mu.Unlock()
			for _, l := range ls.byPlace {
				l.nudge()
			}
		},
		Wake: func(place string) {
			ls.mu.Lock()
			defer ls.mu.Unlock()
			if l := ls.byPlace[place]; l != nil {
				l.nudge()
			}
		},
	}
}

// admit counts a call that close must wait for, unless the client is closed.
func (ls *lines) admit() bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if !ls.closed {
		ls.callers.Add(1)
	}
	return !ls.closed
}

// join puts w in its line, or reports false if the client is closed.
func (ls *lines) join(w *waiter) bool {
	id := idOf(w.request)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.closed {
		return false
	}
	ls.callers.Add(1)
	l := ls.byLock[id]
	if l == nil {
		l = &line{lines: ls, id: id}
		ls.byLock[id] = l
	}
	ls.arrivals++
	w.line, w.order = l, ls.arrivals
	if w.request.once() || (len(l.queue) == 0 && l.hasRoom()) {
		l.activate(w)
		l.begin(w, nil)
	} else {
		l.park(w)
	}
	return true
}

// collect returns the attempt that w is to wait for, or nil if it is parked.
func (ls *lines) collect(w *waiter) *attempt {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if w.posture == parked {
		return nil
	}
	if w.posture != asking {
		w.line.begin(w, nil)
	}
	a := w.attempt
	w.attempt = nil
	return a
}

// refused records that w's attempt failed, and reports whether w is still to retry
// by itself. Otherwise it is parked behind the line's contender.
func (ls *lines) refused(w *waiter, r *refusal) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := w.line
	l.rest(w)
	if w.request.once() || w.final {
		return true
	}
	if l.refusal = r; l.id.shared {
		l.wave = firstWave
	}
	if r.reason != locked {
		l.vacatePlace() // P16: do not hold up those who can reach a majority
	}
	switch other := l.contender; {
	case other == nil || other == w:
		l.contender = w
	case other.order < w.order:
		l.deactivate(w)
		l.park(w)
		return false
	default:
		l.contender = w
		if other.posture != asking && !other.final {
			l.deactivate(other)
			l.park(other)
		}
	}
	return true
}

// reason is why w is waiting, or nil if no attempt has found out yet.
func (ls *lines) reason(w *waiter) error {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch l := w.line; {
	case w.posture == parked && l.holders >= l.capacity():
		return errQueuedHere
	case w.posture == parked && l.refusal != nil:
		return l.refusal.err
	case w.last != nil:
		return w.last.err
	case w.waited && l.served:
		return errQueuedHere
	default:
		return nil
	}
}

// lastChance lets w out of the queue for one try.
func (ls *lines) lastChance(w *waiter) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if w.final = true; w.posture == parked {
		w.line.unpark(w)
		w.line.activate(w)
	}
}

// leave takes w out of its line, as the holder of h if that is not nil.
func (ls *lines) leave(w *waiter, h *hold) {
	ls.mu.Lock()
	l := w.line
	if w.attempt != nil {
		w.attempt.withdraw()
	}
	if w.posture == parked {
		l.unpark(w)
	} else {
		l.rest(w)
		l.deactivate(w)
	}
	if h != nil && !h.left {
		l.seatHolder(w, h)
	}
	l.advance()
	ls.mu.Unlock()
	ls.callers.Done()
}

// vacate records that h's lease has ended, and sends release if there is one. It
// goes in one batch with the take of the next local waiter (P14).
func (ls *lines) vacate(h *hold, release *node.Op) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := h.line
	h.left, h.line = true, nil
	if l != nil {
		l.unseatHolder(h)
	}
	if release != nil && (l == nil || !l.handOver(release)) {
		ls.client.members.ask(release)
	}
	if l != nil {
		l.advance()
	}
}
