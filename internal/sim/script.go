package sim

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

const (
	tombstone = "revoked"
	buckets   = 4096
)

// ErrMalformed answers an operation that would make the real script fail.
var ErrMalformed = errors.New("malformed operation")

// A script is one call on a node, which takes no time.
type script struct {
	*data
	policy    node.Policy
	listeners []*listener
	stamp     node.Stamp
	now       int64 // in milliseconds
	floor     int64 // below which the node may have forgotten tokens

	vacated []vacancy
	woken   []string
}

// outlast is d plus the drift allowance. The model shares no arithmetic with the lock.
func outlast(d time.Duration) time.Duration {
	return d + d/100 + 2*time.Millisecond
}

// begin compares the marker with the node's identity (P1).
func (n *Node) begin(policy node.Policy) (*script, error) {
	now, mark := n.now(), &n.data.marker
	s := &script{data: n.data, policy: policy, listeners: n.listeners, now: now.UnixMilli()}
	if mark.guard != 0 && mark.guard != policy.Guard {
		return s, &node.RefusedError{Cause: fmt.Sprintf("its restart guard is %v", mark.guard), Permanent: true}
	}
	if mark.server != n.server {
		*mark = marker{server: n.server, guard: policy.Guard, votesFrom: now.Add(outlast(policy.Guard)).UnixMicro() + 1}
	}
	votesIn := time.Duration(max(mark.votesFrom-now.UnixMicro(), 0)) * time.Microsecond
	if s.floor = mark.votesFrom; votesIn > 0 && policy.NoGuard {
		votesIn, s.floor = 0, 1
	}
	s.stamp = node.Stamp{Server: n.server, Clock: time.UnixMicro(now.UnixMicro()), VotesIn: votesIn}
	return s, nil
}

func (s *script) run(ops []*node.Op) []node.Answer {
	answers := make([]node.Answer, len(ops))
	for i, op := range ops {
		answers[i] = s.execute(op)
	}
	for _, v := range s.vacated {
		handedOver := v.by.Kind == node.Release && v.by.Permits > 0 && v.by.TTL == 0 &&
			s.lock(permitKey(v.key, v.by.Claim.Permit)) != nil
		if !handedOver {
			s.wake(v)
		}
	}
	return answers
}

func (s *script) execute(op *node.Op) node.Answer {
	switch {
	case op.Kind == node.Release:
		return found(s.release(op))
	case op.Kind == node.Leave:
		s.leave(op)
	case op.TTL <= 0 || (op.Kind == node.Queue && op.Ticket == 0):
		return node.Answer{Err: fmt.Errorf("%w: %+v", ErrMalformed, op.Terms)}
	case op.Kind == node.Take:
		return s.take(op)
	case op.Kind == node.Renew:
		return found(s.renew(op))
	default:
		s.queue(op)
	}
	return found(true)
}

func found(all bool) node.Answer {
	if all {
		return node.Answer{Status: node.Done}
	}
	return node.Answer{Status: node.Gone}
}

func permitKey(key string, permit int) string {
	return node.Reserved + "permit:" + strconv.Itoa(permit) + ":" + key
}

func bucket(key string) uint32 {
	return crc32.ChecksumIEEE([]byte(key)) % buckets
}

// admits reports whether l, which is nil if free, has room for a holder of mode.
func admits(l *lock, mode node.Mode) bool {
	return l == nil || (!l.foreign && mode != node.Exclusive && l.entries[0].mode == mode)
}

func (s *script) take(op *node.Op) node.Answer {
	keys, owner := op.Claim.Keys, op.Claim.Owner
	for _, key := range keys {
		if refusal := s.obstacle(key, op); refusal.Refused() {
			return refusal
		}
	}
	floor := s.floor
	for _, key := range keys {
		if own := s.entry(key, owner); own != nil {
			floor = max(floor, own.floor)
		} else if first := s.ahead(key, op); first != nil {
			return node.Answer{Status: node.Queued, Blocker: first.owner, Left: s.left(first.expires)}
		} else {
			floor = max(floor, s.fence[bucket(key)])
		}
	}
	capped := op.Proposed && op.Token > s.stamp.Clock.Add(s.policy.Guard/2).UnixMicro()
	for _, key := range keys {
		s.hold(key, op, floor)
		if !capped {
			s.fence[bucket(key)] = max(s.fence[bucket(key)], op.Token)
		}
	}
	return node.Answer{Status: node.Done, Floor: floor, Capped: capped}
}

// hold creates or prolongs the owner's entry, and that of its permit.
func (s *script) hold(key string, op *node.Op, floor int64) {
	s.put(key, entry{owner: op.Claim.Owner, mode: op.Mode, permits: op.Permits, floor: floor}, op.TTL)
	if op.Permits > 0 {
		s.put(permitKey(key, op.Claim.Permit), entry{owner: op.Claim.Owner, mode: node.Exclusive}, op.TTL)
	}
}

// obstacle returns the answer that refuses op at key, or the zero Answer.
func (s *script) obstacle(key string, op *node.Op) node.Answer {
	if l := s.lock(key); l != nil && s.entry(key, op.Claim.Owner) == nil {
		switch {
		case l.expires == forever:
			return node.Answer{Status: node.Data, Blocker: key}
		case l.foreign:
			return node.Answer{Status: node.Foreign, Left: s.left(l.expires)}
		}
		switch holder := l.entries[0]; {
		case holder.permits != op.Permits && holder.owner != tombstone:
			return node.Answer{Status: node.Mismatch, Permits: max(holder.permits, 1)}
		case holder.mode == node.Exclusive:
			return node.Answer{Status: node.Busy, Blocker: holder.owner, Left: s.left(l.expires)}
		case holder.mode != op.Mode:
			return node.Answer{Status: node.Busy, Blocker: node.Readers, Left: s.left(holder.expires)}
		}
	}
	if op.Permits > 0 {
		if permit := permitKey(key, op.Claim.Permit); s.lock(permit) != nil && s.entry(permit, op.Claim.Owner) == nil {
			return s.permitsTaken(key, op.Permits)
		}
	}
	return node.Answer{}
}

func (s *script) permitsTaken(key string, permits int) node.Answer {
	free, soonest := make([]byte, permits), int64(forever)
	for permit := range permits {
		free[permit] = '1'
		if l := s.lock(permitKey(key, permit)); l != nil {
			free[permit], soonest = '0', min(soonest, l.expires)
		}
	}
	return node.Answer{Status: node.Busy, Blocker: node.PermitHolders, Left: s.left(soonest), Free: string(free)}
}

func (s *script) renew(op *node.Op) bool {
	owner := op.Claim.Owner
	for _, key := range op.Claim.Keys {
		if s.entry(key, owner) == nil || (op.Permits > 0 && s.entry(permitKey(key, op.Claim.Permit), owner) == nil) {
			return false
		}
	}
	for _, key := range op.Claim.Keys {
		s.hold(key, op, 0)
	}
	return true
}

func (s *script) release(op *node.Op) (all bool) {
	letGo := func(key string) bool { return s.remove(key, op.Claim.Owner) }
	if op.TTL > 0 {
		letGo = func(key string) bool { return s.keep(key, op) }
	}
	all = true
	for _, key := range op.Claim.Keys {
		had := letGo(key)
		if op.Permits > 0 && (had || op.TTL == 0) {
			letGo(permitKey(key, op.Claim.Permit))
		}
		if all = all && had; had {
			s.vacate(key, op)
		}
	}
	return all
}

// keep leaves the owner's entry for exactly op.TTL, for a minimum hold.
func (s *script) keep(key string, op *node.Op) bool {
	own := s.entry(key, op.Claim.Owner)
	if own == nil {
		return false
	}
	own.expires = s.now + op.TTL
	if l := s.locks[key]; own.mode == node.Exclusive || l.expires < own.expires {
		l.expires = own.expires
	}
	return true
}

func (s *script) revoke(key string) error {
	if l := s.lock(key); l != nil && l.foreign {
		return errors.New("the key was not written by this library, and is left alone")
	}
	if l := s.lock(key); l != nil {
		for _, e := range l.entries {
			for permit := range e.permits {
				s.remove(permitKey(key, permit), e.owner)
			}
		}
	}
	delete(s.locks, key)
	s.put(key, entry{owner: tombstone, mode: node.Exclusive}, (outlast(s.policy.Guard) + time.Millisecond - 1).Milliseconds())
	return nil
}
