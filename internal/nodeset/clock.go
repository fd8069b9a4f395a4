package nodeset

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
)

// maxWobble is how far behind the last arrival a later one can be for want of precision. More
// than that is a clock that has been corrected.
const maxWobble = 10 * time.Millisecond

// A clock is the source of a client's tokens and times of arrival.
type clock struct {
	last    atomic.Int64 // proposal
	arrival atomic.Int64 // the last one
	// floor is the highest that any node has had from Init.
	floor atomic.Int64
}

// offset is the median of the nodes' clocks less ours. Where that is a tie, our own decides.
func (s *Set) offset() time.Duration {
	offsets := make([]time.Duration, 0, 8)
	for _, n := range s.nodes {
		if offset, known := n.ClockOffset(); known {
			offsets = append(offsets, offset)
		}
	}
	if len(offsets) < s.Majority() {
		return 0 // These few may be the ones that are wrong.
	} else if len(offsets)%2 == 0 {
		offsets = append(offsets, 0)
	}
	slices.Sort(offsets)
	return offsets[len(offsets)/2]
}

// Time returns now in microseconds on the nodes' clocks. Arrivals and tokens are in that
// time, so neither a client's own clock nor a minority's moves them.
func (s *Set) Time(now drift.Instant) int64 {
	return now.UnixMicro() + s.offset().Microseconds()
}

// Arrival is Time for a call that joins a queue. The arrivals of one client differ, since
// the nodes take owners with the same one for a single caller.
func (s *Set) Arrival(joined drift.Instant) int64 {
	at := s.Time(joined)
	for {
		last, next := s.clock.arrival.Load(), at
		if at <= last && last-at < maxWobble.Microseconds() {
			next = last + 1
		}
		if s.clock.arrival.CompareAndSwap(last, next) {
			return next
		}
	}
}

// Propose returns a token that is probably high enough (P5). Proposals rise, so that
// this client's own concurrent attempts do not make each other stale.
func (s *Set) Propose(now drift.Instant) int64 {
	// Init puts the floor half a guard ahead. Tokens go on from there at half speed
	// until the time has caught up, which keeps them in order of time across clients.
	token := s.Time(now)
	token = max(token, (token+s.clock.floor.Load()+s.config.Guard.Microseconds()/2)/2+1)
	for {
		last := s.clock.last.Load()
		if next := max(last+1, token); s.clock.last.CompareAndSwap(last, next) {
			return next
		}
	}
}

// Rebase makes token, on which the nodes had to be asked to agree, the base of the
// next proposals. Those so far were too low, or too high to be used.
func (s *Set) Rebase(token int64) {
	s.clock.last.Store(token)
}

// floorOf is the highest token that a node may have forgotten (P6, R4). That is a time
// on its own clock, which is corrected if it is far from the others'.
func (s *Set) floorOf(i int, stamp node.Stamp, offset time.Duration) int64 {
	floor := max(stamp.VotesFrom, stamp.Roster().Settled())
	own, _ := s.nodes[i].ClockOffset()
	if skew := own - offset; skew.Abs() > s.config.Guard/2 {
		floor -= skew.Microseconds()
	}
	return max(floor, s.usableFloor(stamp))
}
