package redlock

import (
	"errors"
	"hash/maphash"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/internal/waitq"
)

// lines are a client's local queues, one for each lock that it holds or wants. They
// carry out what package waitq decides, and never call the nodes.
type lines struct {
	mu     sync.Mutex
	byLock map[lockID]*line
	turns  []*waitq.Waiter[*position] // scratch space
	// favourites has, by a hash of the name, the permit that this client last let go.
	// Clients that each come back for their own do not collide.
	favourites [64]int
	seed       maphash.Seed
}

// A line is one lock's queue. The lock of lines guards it.
type line struct {
	waitq.Line[*position]
	id lockID
	// refusal is the nodes' latest since the last grant, and is nil while nobody asks. Calls that
	// have been parked give it as their reason for waiting.
	refusal error
	// asked is when the line began to wait for the nodes' answer.
	asked drift.Instant
}

// A position is a lock call in its line, and then its hold. The lock of lines guards all but news.
type position struct {
	waitq.Waiter[*position]
	line *line
	// news says that it is this position's turn, or that its round is worth a look.
	news nodeset.Signal
	// release is the unsent one of the call that just left. This call sends it with its first take (P14).
	release *node.Op
	// parked is true if the call has ever waited behind another goroutine of this client.
	parked bool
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

func (ls *lines) open() {
	ls.byLock, ls.seed = map[lockID]*line{}, maphash.MakeSeed()
	for i := range ls.favourites {
		ls.favourites[i] = rand.Int()
	}
}

func (ls *lines) favourite(id lockID) *int {
	return &ls.favourites[maphash.String(ls.seed, id.keys)%uint64(len(ls.favourites))]
}

// join puts s in the line for r, and reports whether it may ask at once.
func (ls *lines) join(s *position, r *request, now drift.Instant) (asks bool) {
	id, event := idOf(r), waitq.Join
	if r.once() || r.heir != "" {
		event = waitq.Try
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byLock[id]
	if l == nil {
		l = &line{id: id, asked: now}
		switch {
		case r.shared:
			l.Line = waitq.Shared[*position]()
		case r.permits > 0:
			l.Line = waitq.Semaphore[*position](r.permits, *ls.favourite(id))
		default:
			l.Line = waitq.Exclusive[*position]()
		}
		ls.byLock[id] = l
	}
	s.Value, s.line = s, l
	ls.step(event, s, nil)
	s.parked = s.State() == waitq.Parked
	return !s.parked
}

// step wakes the positions whose turn has come. It gives release to the first of them, or
// returns it if there is none.
func (ls *lines) step(event waitq.Event, s *position, release *node.Op) *node.Op {
	ls.turns = s.line.Step(event, &s.Waiter, ls.turns[:0])
	for _, turn := range ls.turns {
		if next := turn.Value; next != s {
			next.release, release, s.line.asked = release, nil, drift.Now()
			next.news.Hear(nil)
		}
	}
	clear(ls.turns)
	return release
}

// turn reports whether s may ask, and hands it the release that it is to send first.
func (ls *lines) turn(s *position) (release *node.Op, asks bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	release, s.release = s.release, nil
	return release, s.State() != waitq.Parked
}

func (ls *lines) refused(s *position, reason error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	s.line.refusal = reason
	ls.step(waitq.Refused, s, nil)
}

func (ls *lines) switchPermit(s *position, permit int) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	s.line.Switch(&s.Waiter, permit)
}

// granted makes s a holder, unless its lease has ended already.
func (ls *lines) granted(s *position, now drift.Instant) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if s.State() != waitq.Outside {
		// Others that are asking may still be refused, but the nodes are known to answer.
		l := s.line
		l.asked = now
		if alone := s.State() == waitq.Asking && l.Count(waitq.Asking) == 1; alone || !errors.Is(l.refusal, ErrLocked) {
			l.refusal = nil
		}
		ls.step(waitq.Granted, s, nil)
	}
}

// leave takes s out of its line, if it is still there. It returns the release that the
// caller must send: its own, or one that s was given and has not sent, or none if the
// next position will send it.
func (ls *lines) leave(s *position, release *node.Op) *node.Op {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if s.State() == waitq.Outside {
		return release
	}
	if s.release != nil {
		release, s.release = s.release, nil
	}
	l := s.line
	if l.id.permits > 0 && s.State() == waitq.Holding {
		*ls.favourite(l.id) = s.Permit()
	}
	release = ls.step(waitq.Leave, s, release)
	if l.Empty() {
		delete(ls.byLock, l.id)
	} else if l.Count(waitq.Asking) == 0 {
		l.refusal = nil
	}
	return release
}

// reason is why s has to wait, as far as its line knows. Without one, it says since when
// the line has waited for the nodes.
func (ls *lines) reason(s *position) (asked drift.Instant, _ error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch {
	case !s.parked:
		return s.line.asked, nil // It gets an answer of its own.
	case s.State() == waitq.Parked && s.line.Full():
		return s.line.asked, errQueuedHere
	default:
		return s.line.asked, s.line.refusal
	}
}
