package redlock

import "container/heap"

// A posture is what a waiter is doing in its line. All changes are in this file:
//
//	resting -> asking -> resting
//	resting -> parked -> resting
type posture uint8

const (
	resting posture = iota // between attempts, on a timer of its own
	asking                 // it has an attempt under way
	parked                 // in the queue, behind a holder or the contender
)

// A seat is a waiter's standing in its line. One that is not parked is active.
type seat struct {
	line    *line
	posture posture
	index   int    // in the queue, while parked
	order   uint64 // of arrival
	waited  bool   // it has been parked
	// attempt was started for the waiter, which has yet to collect it.
	attempt *attempt
	permit  int // while asking
	// final means that the waiter is out of time, and asks only for a reason to give.
	final bool
	// The last attempt skipped the nodes' queue; took a place in it; can expect a wake-up.
	inRun, placed, listened bool
}

func (l *line) park(w *waiter) {
	w.posture, w.waited = parked, true
	heap.Push(&l.queue, w)
}

func (l *line) unpark(w *waiter) {
	w.posture = resting
	heap.Remove(&l.queue, w.index)
}

// ask starts an attempt for w, on the given permit.
func (l *line) ask(w *waiter, permit int) *attempt {
	w.posture, w.permit, w.placed = asking, permit, false
	l.usePermit(permit, +1)
	select {
	case <-w.wake: // this attempt is the answer to any earlier wake-up
	default:
	}
	w.attempt = l.lines.client.newAttempt(w)
	return w.attempt
}

// rest records that w's attempt, if it has one, is over.
func (l *line) rest(w *waiter) {
	if w.posture == asking {
		w.posture = resting
		l.usePermit(w.permit, -1)
	}
}

// activate counts w as asking the nodes. Once they have refused, only the
// contender does.
func (l *line) activate(w *waiter) {
	l.active++
	if l.refusal != nil && l.contender == nil && !w.request.once() && !w.final {
		l.contender = w
	}
}

func (l *line) deactivate(w *waiter) {
	l.active--
	if l.contender == w {
		l.contender = nil
	}
}
