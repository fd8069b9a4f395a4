package sim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/internal/node"
)

// A vacancy is a key that an operation got out of the way of.
type vacancy struct {
	key string
	by  *node.Op
}

// A step is what a walk does after visiting a place.
type step uint8

const (
	stop step = iota
	next
	drop
)

const (
	readersPassed = 16
	refresh       = 1500 // milliseconds
)

// A readerCount limits how many other readers one looks past.
type readerCount int

func (n *readerCount) pass(unlimited bool) step {
	if *n++; unlimited || *n <= readersPassed {
		return next
	}
	return stop
}

func clientOf(place string) string {
	return place[:strings.LastIndexByte(place, ':')]
}

func (s *script) vacate(key string, by *node.Op) {
	if s.waitersUntil > s.now {
		s.vacated = append(s.vacated, vacancy{key, by})
	}
}

func (s *script) dropPlace(key, owner string) {
	s.queues[key] = slices.DeleteFunc(s.queues[key], func(p place) bool { return p.owner == owner })
}

// walk visits the live places of key in order.
func (s *script) walk(key string, visit func(*place) step) {
	for rank := 0; rank < len(s.queues[key]); {
		p, then := &s.queues[key][rank], drop
		if p.expires > s.now {
			then = visit(p)
		}
		switch then {
		case stop:
			return
		case next:
			rank++
		case drop:
			s.dropPlace(key, p.owner)
		}
	}
}

func (s *script) notify(p *place) (heard bool) {
	heard = p.listens && slices.ContainsFunc(s.listeners, func(l *listener) bool { return l.client == clientOf(p.owner) })
	if heard {
		s.woken = append(s.woken, p.owner)
	}
	return heard
}

// summon wakes p's waiter, and reports whether the lock is kept for it.
func (s *script) summon(p *place) bool {
	heard := s.notify(p)
	if p.fair {
		return true
	}
	p.expires = min(p.expires, s.now+p.turn)
	return p.turn > 0 && heard == p.listens
}

// ahead returns the earlier place that op must leave key to, or nil.
func (s *script) ahead(key string, op *node.Op) (first *place) {
	if !op.Yields {
		return nil
	}
	var readers readerCount
	s.walk(key, func(p *place) step {
		switch {
		case p.owner == op.Place || (op.Ticket != 0 && p.ticket > op.Ticket):
			return stop
		case op.Mode == node.Shared && p.mode == node.Shared:
			return readers.pass(op.Fair)
		case admits(s.lock(key), p.mode) && !s.summon(p):
			return drop
		}
		first = p
		return stop
	})
	return first
}

// wake summons the first waiter that can have the key, or the first run of readers.
func (s *script) wake(v vacancy) {
	wokeReaders, readers := false, readerCount(0)
	s.walk(v.key, func(p *place) step {
		reader := p.mode == node.Shared
		switch {
		case p.owner == v.by.Place || (wokeReaders && !reader):
			return stop
		case reader && v.by.Mode == node.Shared:
			return readers.pass(false)
		case v.by.TTL == 0 && !admits(s.lock(v.key), p.mode): // after a minimum hold, it is told when to come
			if l := s.lock(v.key); v.by.Kind == node.Release && admits(l, node.Shared) && l.entries[0].expires < s.now+refresh {
				s.notify(p)
			}
			return stop
		case !s.summon(p):
			return drop
		case reader:
			wokeReaders = true
			return next
		}
		return stop
	})
}

// passOn summons the first place that listens.
func (s *script) passOn(key string) {
	s.walk(key, func(p *place) step {
		switch {
		case !p.listens:
			return next
		case s.summon(p):
			return stop
		}
		return drop
	})
}

func (s *script) queue(op *node.Op) {
	keys := op.Claim.Keys
	anyHeld := slices.ContainsFunc(keys, func(key string) bool { return s.lock(key) != nil })
	s.waitersUntil = s.now + op.TTL
	for _, key := range keys {
		reserve := anyHeld && s.lock(key) == nil
		p := place{
			owner: op.Claim.Owner, mode: op.Mode, ticket: op.Ticket, expires: s.now + op.TTL,
			turn: op.Turn, listens: op.Listens && !reserve, fair: op.Fair,
		}
		if reserve && !op.Fair {
			p.expires = s.now + op.Turn
		}
		s.dropPlace(key, p.owner)
		s.queues[key] = append(s.queues[key], p)
		slices.SortFunc(s.queues[key], func(a, b place) int {
			return cmp.Or(cmp.Compare(a.ticket, b.ticket), cmp.Compare(a.owner, b.owner))
		})
		if reserve {
			s.passOn(key)
		}
	}
}

func (s *script) leave(op *node.Op) {
	for _, key := range op.Claim.Keys {
		s.dropPlace(key, op.Claim.Owner)
		s.vacate(key, op)
	}
}
