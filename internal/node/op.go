// Package node talks to one Redis server: it keeps the connections, sends all
// waiting operations as one script call, and reports whether the server votes.
// It knows nothing of other nodes or of majorities.
package node

import (
	"sync/atomic"
	"time"
)

// Reserved starts every key and channel that this package keeps for itself.
const Reserved = "__redlock__:"

// A Set holds nodes by index.
type Set = uint32

// MaxNodes is the size of a Set.
const MaxNodes = 32

// A Mode says whom a claim can share its keys with.
type Mode string

// The modes.
const (
	Exclusive Mode = "exclusive"
	Shared    Mode = "shared"
	Permit    Mode = "permit"
)

// A Claim is what one owner may have put on the nodes: a lock, or a place in a
// queue. All its operations share it, which is how each node keeps them in order.
type Claim struct {
	// Owner is never used for a second Claim. A place's is client + ":" + anything.
	Owner string
	Keys  []string
	// Permit is which one it claims, under Terms that have Permits.
	Permit int

	ended atomic.Bool
	// Each node changes only its own bit of these sets, under its own lock.
	sent   atomic.Uint32 // may have the claim
	held   atomic.Uint32 // has said so
	flying atomic.Uint32 // has yet to answer a Take or Queue
	// renewing and repairing have a routine Renew or Take that is still unsent.
	renewing, repairing atomic.Uint32
}

// End drops the claim's unsent operations. It must precede the Release or Leave,
// which then cannot be followed by a write that it was meant to undo.
func (c *Claim) End() {
	c.ended.Store(true)
}

// Held returns the nodes whose last word was that they have the claim.
func (c *Claim) Held() Set {
	return c.held.Load()
}

// A Kind is what an operation does.
type Kind string

// The kinds. Release undoes Take, and Leave undoes Queue.
const (
	Take    Kind = "take"
	Renew   Kind = "renew"
	Release Kind = "release"
	Queue   Kind = "queue"
	Leave   Kind = "leave"
)

func (k Kind) writes() bool { return k == Take || k == Queue }
func (k Kind) undoes() bool { return k == Release || k == Leave }

// Terms are the part of an operation that many have in common, so that the script
// decodes it once a batch. Times are in milliseconds.
type Terms struct {
	Kind    Kind   `json:"op"`
	Mode    Mode   `json:"mode"`
	Permits int    `json:"permits,omitzero"`
	Label   string `json:"label,omitzero"`
	// TTL is how long the entry or place lasts. On a Release it is how long the
	// entry stays, if at all.
	TTL int64 `json:"ttl,string,omitzero"`
	// Holds and Age are shown to operators.
	Holds int32 `json:"holds,string,omitzero"`
	Age   int64 `json:"age,omitzero"`
	// Proposed marks a token that came from the client's clock, and may be capped.
	Proposed bool `json:"proposed,omitzero"`

	// Yields makes a Take leave a free lock to places with an earlier Ticket, in
	// microseconds. With no Ticket, all places are earlier.
	Yields bool  `json:"yields,omitzero"`
	Ticket int64 `json:"ticket,string,omitzero"`
	// Place is the owner of the caller's own place, if it has one.
	Place string `json:"place,omitzero"`
	// Turn is how long a free lock is kept for a place that is not Fair.
	Turn    int64 `json:"turn,omitzero"`
	Listens bool  `json:"listens,omitzero"`
	// Fair also makes a shared Take look for a writer behind any number of readers.
	Fair bool `json:"fair,omitzero"`
}

// An Op is one operation, for any number of nodes. It does not change once submitted.
type Op struct {
	Terms
	Claim *Claim
	Token int64
	// Urgent goes ahead of everything that is not. Unless it is Patient too it is
	// routine, and fails on a node that has yet to be sent the claim's last such one.
	Urgent bool
	// Patient has a node that is down dialled again, instead of failing at once.
	Patient bool
	// Sink, if set, gets each node's answer in bounded time. An operation that
	// Claim.End dropped gets none.
	Sink Sink
}

// backlog returns the set that records an unsent routine operation, if op is one.
func (op *Op) backlog() *atomic.Uint32 {
	switch {
	case !op.Urgent || op.Patient:
		return nil
	case op.Kind == Renew:
		return &op.Claim.renewing
	default:
		return &op.Claim.repairing
	}
}

// A Sink receives answers, on any goroutine. It must not block.
type Sink interface {
	Answer(Answer)
}

// A Status is the outcome of an operation on one node.
type Status uint8

// The outcomes.
const (
	// Failed leaves the outcome unknown; Err says why.
	Failed Status = iota
	// Done means taken, renewed, released, queued or left.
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

// The Blockers that stand for several holders.
const (
	Readers       = "readers"
	PermitHolders = "permit holders"
)

// An Answer is what one node said to one operation.
type Answer struct {
	Node   int
	Status Status
	Err    error

	// Server tells apart the running servers behind addresses.
	Server uint64
	// VotesIn is positive if the node is young, and its answer must not count (P2).
	VotesIn time.Duration

	// Floor and Capped come with a Take that is Done.
	Floor  int64
	Capped bool

	Blocker string
	// Left is how long Blocker lasts unless it is renewed.
	Left    time.Duration
	Permits int
	// Free has a '1' for each free permit, if the one asked for was not.
	Free string
}

// Refused reports whether the node turned down a Take, and so stored nothing.
func (a Answer) Refused() bool {
	return a.Status >= Busy
}
