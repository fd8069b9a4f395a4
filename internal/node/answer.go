package node

import (
	"time"

	"github.com/quorumlock/quorumlock/internal/roster"
)

// A Status is the outcome of an operation on one node.
type Status uint8

// The outcomes. Those from Busy on come with an Obstacle.
const (
	// Failed leaves the outcome unknown; Err says why.
	Failed Status = iota
	// Done means taken, renewed or released.
	Done
	// Gone means that the owner's entry is not, or no longer, there.
	Gone
	// Unsent means that there was nothing to do: the node never had the claim.
	Unsent
	// Busy means that Blocker holds the lock.
	Busy
	// Queued means that the lock is kept for the earlier place Blocker.
	Queued
	// Foreign means that another library holds the lock.
	Foreign
	// Mismatch means that the lock's holders count other Permits.
	Mismatch
	// Data means that the key Blocker has no TTL, and so is no lock.
	Data
)

// The Blockers that are not one holder.
const (
	Readers = "readers"
	Revoked = "revoked"
)

// An Answer is what one node said to one operation.
type Answer struct {
	Status Status
	Err    error
	// Stamp is zero if the call failed, or did nothing but release.
	Stamp
	// Token is what the entry has, after a take that is Done.
	Token int64
	*Obstacle
}

// Refused reports whether the node turned down a take.
func (a Answer) Refused() bool {
	return a.Status >= Busy
}

// An Obstacle is why a take was refused.
type Obstacle struct {
	Blocker, Label string
	// Left is how long the obstacle lasts unless it is renewed.
	Left time.Duration
	// Permits is what the holders count, in a Mismatch.
	Permits int
	// Offered means that the permit asked for is taken, but that there is room at Offer.
	Offered bool
	Offer   int
	// Behind means that those who came earlier are enough to fill the lock.
	Behind bool
	// Placed means that the take now waits in the queue.
	Placed bool
	// Kept means that Blocker has gone, and left its entry to run out.
	Kept bool
}

// A Standing is what a node's marker says. It never changes once it is shared.
type Standing struct {
	roster.Record
	// Version is different for each Standing of a node.
	Version string
	// Server tells apart the running servers behind addresses.
	Server string
	Guard  time.Duration
	// Cause is what made the node forget, when it got its ID.
	Cause Cause
	// Floor is above every token from before the last Init.
	Floor int64
	// Told means that a running client knew an earlier ID of this node.
	Told bool
}

// A Cause is why a node may have forgotten its locks.
type Cause string

// The causes.
const (
	Empty     Cause = "empty"
	Restart   Cause = "restart"
	Promotion Cause = "promotion"
	Eviction  Cause = "eviction"
	Swap      Cause = "swap"
)

// A Stamp is a node's standing at one moment, in microseconds on its own clock.
type Stamp struct {
	*Standing
	Now int64
}

// SameServer reports whether two stamps are known to come from one running server (P4).
func (s Stamp) SameServer(other Stamp) bool {
	return s.Standing != nil && other.Standing != nil && s.Server == other.Server
}

// Roster returns the stamp as the rules of the roster see it.
func (s Stamp) Roster() roster.Answer {
	if s.Standing == nil {
		return roster.Answer{}
	}
	return roster.Answer{Record: &s.Record, Now: s.Now}
}

// A Message is what a node tells a client unasked. Messages can be lost, so nothing
// may wait for one for ever (P16).
type Message struct {
	// Owner's place was granted, or offered another permit, as Answer says. It was made
	// by the take with this Serial. If the Answer is zero, it is worth asking again.
	Owner  string
	Serial int32
	Answer Answer
	// Changed is a watched key whose holders have changed, if there is no Owner.
	Changed string
}
