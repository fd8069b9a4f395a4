package sim

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// forever is the expiry of a key with no TTL.
const forever = math.MaxInt64

// data is all that a node can lose. Times are in milliseconds of the node's clock,
// unless they say otherwise.
type data struct {
	marker       marker
	fence        map[uint32]int64
	locks        map[string]*lock
	queues       map[string][]place // each in order
	waitersUntil int64
}

type marker struct {
	server    uint64
	guard     time.Duration
	votesFrom int64 // in microseconds
}

// A lock is the key at a name, or that of one permit.
type lock struct {
	expires int64
	entries []entry
	foreign bool
}

type entry struct {
	owner   string
	mode    node.Mode
	permits int
	floor   int64
	expires int64 // an exclusive entry expires with its key instead
}

type place struct {
	owner                 string
	mode                  node.Mode
	ticket, expires, turn int64
	listens, fair         bool
}

func newData() *data {
	return &data{fence: map[uint32]int64{}, locks: map[string]*lock{}, queues: map[string][]place{}}
}

func (d *data) clone() *data {
	c := newData()
	c.marker, c.waitersUntil, c.fence = d.marker, d.waitersUntil, maps.Clone(d.fence)
	for key, l := range d.locks {
		c.locks[key] = &lock{expires: l.expires, entries: slices.Clone(l.entries), foreign: l.foreign}
	}
	for key, places := range d.queues {
		c.queues[key] = slices.Clone(places)
	}
	return c
}

// lock returns what is at key, without the entries that have expired, or nil.
// Redis drops those only when it meets them, so there a release may still find one.
func (s *script) lock(key string) *lock {
	l := s.locks[key]
	if l == nil {
		return nil
	}
	l.entries = slices.DeleteFunc(l.entries, func(e entry) bool { return e.mode != node.Exclusive && e.expires <= s.now })
	if l.expires < s.now || (len(l.entries) == 0 && !l.foreign) {
		delete(s.locks, key)
		return nil
	}
	return l
}

// entry returns owner's entry at key, or nil.
func (s *script) entry(key, owner string) *entry {
	if l := s.lock(key); l != nil {
		for i := range l.entries {
			if l.entries[i].owner == owner {
				return &l.entries[i]
			}
		}
	}
	return nil
}

// put makes sure that e's owner has an entry at key for at least ttl.
func (s *script) put(key string, e entry, ttl int64) {
	e.expires = s.now + ttl
	own := s.entry(key, e.owner)
	if s.locks[key] == nil {
		s.locks[key] = &lock{}
	}
	l := s.locks[key]
	l.expires = max(l.expires, e.expires)
	if own == nil {
		l.entries = append(l.entries, e)
	} else {
		own.expires = max(own.expires, e.expires)
	}
}

// remove reports whether owner had an entry at key.
func (s *script) remove(key, owner string) bool {
	if s.entry(key, owner) == nil {
		return false
	}
	l := s.locks[key]
	l.entries = slices.DeleteFunc(l.entries, func(e entry) bool { return e.owner == owner })
	return true
}

func (s *script) left(expires int64) time.Duration {
	return time.Duration(expires-s.now) * time.Millisecond
}
