// Package waitq decides which of a client's goroutines asks the nodes for a lock, and
// when it asks again. It has no goroutines, mutexes, clocks or nodes of its own: the
// caller reports what has happened, and carries out what it is told.
package waitq

import (
	"math"
	"slices"
)

const (
	// openWindow is how many readers may ask at once, until the nodes refuse one.
	openWindow = 256
	// narrowWindow is how many readers, or waiters for a permit, may ask after a refusal.
	// Each of them costs the nodes a place, which every later take has to pass.
	narrowWindow = 16
)

// A State is where a waiter is. All changes are in Step:
//
//	Outside -> Parked -> Asking -> Holding -> Outside
//	Outside -> Trying -> Holding
//
// Leave leads from any of them to Outside.
type State uint8

// The states.
const (
	Outside State = iota
	// Parked waits for its turn to ask, and costs the nodes nothing.
	Parked
	// Asking has an attempt under way, or a place in the nodes' queue.
	Asking
	// Trying asks at once and never waits for a holder, so it takes nobody's turn.
	Trying
	Holding
)

// An Event is something that happens to a waiter.
type Event uint8

// The events.
const (
	Join Event = iota
	Try
	// Refused is the nodes' answer to a waiter that goes on asking.
	Refused
	Granted
	// Leave is a waiter that gives up, or a holder that lets go.
	Leave
)

// A Waiter is one lock call, and then its hold.
type Waiter[T any] struct {
	Value T
	state State
	// permit is the one that it asks for or holds, unless it is Outside or Parked.
	permit int
	// earlier and later link the Parked.
	earlier, later *Waiter[T]
}

// State returns where w is.
func (w *Waiter[T]) State() State { return w.state }

// Permit returns the permit that w is to ask for. It is 0 for other locks.
func (w *Waiter[T]) Permit() int { return w.permit }

// A Line is the goroutines of one client that hold or want one lock. They ask in order
// of arrival, and no more of them than could all be granted.
//
// After each Step, nobody is Parked while there is room for another to ask.
type Line[T any] struct {
	capacity int
	// window is how many may be Asking. It widens with each grant, so a crowd of readers
	// doubles each round trip, and a writer in its midst does not have them all refused.
	window      int
	count       [Holding + 1]int // by state
	first, last *Waiter[T]       // of the Parked
	// users counts, by permit, those that ask for it or hold it. It is nil for other locks.
	users []int32
	// vacated has the permits that holders have let go, latest last. Other clients are least
	// likely to have those, so they are asked for first.
	vacated []int
	// favourite is where the search for any other permit starts. It is the permit of the last
	// waiter or holder to leave.
	favourite int
}

// Exclusive returns the line of a lock with one holder.
func Exclusive[T any]() Line[T] {
	return Line[T]{capacity: 1, window: 1}
}

// Shared returns the line of a lock's readers.
func Shared[T any]() Line[T] {
	return Line[T]{capacity: math.MaxInt, window: openWindow}
}

// Semaphore returns the line of a lock with k permits, of which favourite is asked for first.
func Semaphore[T any](k, favourite int) Line[T] {
	return Line[T]{capacity: k, window: k, users: make([]int32, k), favourite: favourite % k}
}

// Count returns how many waiters are in a state other than Outside.
func (l *Line[T]) Count(state State) int { return l.count[state] }

// Full reports whether the client's own holders leave no room.
func (l *Line[T]) Full() bool { return l.count[Holding] >= l.capacity }

// Empty reports whether the line can be forgotten.
func (l *Line[T]) Empty() bool {
	return l.count[Parked]+l.count[Asking]+l.count[Trying]+l.count[Holding] == 0
}

// Step records an event, and appends to turns the waiters that are to ask now.
func (l *Line[T]) Step(event Event, w *Waiter[T], turns []*Waiter[T]) []*Waiter[T] {
	switch event {
	case Join:
		l.move(w, Parked)
	case Try:
		l.move(w, Trying)
		turns = append(turns, w)
	case Refused:
		if l.capacity > narrowWindow {
			l.window = narrowWindow
		}
	case Granted:
		l.move(w, Holding)
		l.window = min(l.window+1, l.capacity)
	case Leave:
		l.move(w, Outside)
	}
	for l.first != nil && l.count[Holding]+l.count[Asking] < l.capacity && l.count[Asking] < l.window {
		turns = append(turns, l.first)
		l.move(l.first, Asking)
	}
	return turns
}

// Switch records that w, which is asking or trying, now asks for another permit.
func (l *Line[T]) Switch(w *Waiter[T], permit int) {
	l.users[w.permit]--
	l.users[permit]++
	w.permit = permit
}

func (l *Line[T]) move(w *Waiter[T], to State) {
	from := w.state
	l.count[from]--
	l.count[to]++
	w.state = to
	if from == Parked {
		l.unlink(w)
	} else if to == Parked {
		l.link(w)
	}
	switch had, has := from > Parked, to > Parked; {
	case l.users == nil:
	case has && !had:
		w.permit = l.unusedPermit()
		l.users[w.permit]++
	case had && !has:
		l.users[w.permit]--
		l.favourite = w.permit
		if from == Holding {
			l.vacated = append(l.vacated, w.permit)
		}
	}
}

func (l *Line[T]) unusedPermit() int {
	for last, permit := range slices.Backward(l.vacated) {
		l.vacated = l.vacated[:last]
		if l.users[permit] == 0 {
			return permit
		}
	}
	for i := range l.users {
		if permit := (l.favourite + i) % len(l.users); l.users[permit] == 0 {
			return permit
		}
	}
	return l.favourite
}

func (l *Line[T]) link(w *Waiter[T]) {
	if w.earlier = l.last; l.last == nil {
		l.first = w
	} else {
		l.last.later = w
	}
	l.last = w
}

func (l *Line[T]) unlink(w *Waiter[T]) {
	if w.earlier == nil {
		l.first = w.later
	} else {
		w.earlier.later = w.later
	}
	if w.later == nil {
		l.last = w.earlier
	} else {
		w.later.earlier = w.earlier
	}
	w.earlier, w.later = nil, nil
}
