// Package node keeps one server's operations in order: it sends all that are waiting
// as one call, reconnects, and reports the server's health. It knows nothing of the
// wire, of other nodes or of majorities.
package node

import (
	"sync/atomic"

	"github.com/quorumlock/quorumlock/quorum"
)

// Reserved starts every key and channel that the library keeps for itself.
const Reserved = "__redlock__:"

// A Mode says whom a claim can share its keys with.
type Mode string

// The modes.
const (
	Exclusive Mode = "exclusive"
	Shared    Mode = "shared"
	Permit    Mode = "permit"
)

// A Claim is what one owner may have put on the nodes: an entry, or a place in the
// queue for one. All its operations share it, which is how each node keeps them in order.
type Claim struct {
	// Owner comes from NewOwner, and is never used for a second Claim.
	Owner string
	Keys  []string
	// Owners, if set, has one for each of Keys, in the place of Owner. See NewBundle.
	Owners []string

	ended atomic.Bool
	// rounds counts the calls of NextSerial.
	rounds atomic.Int32
	// Each node changes its own bit of these sets, under its own lock. Granted and Lacks
	// change held too, which decides nothing but what is sent next.
	sent   atomic.Uint32 // may have the claim
	held   atomic.Uint32 // last said that it has the entry; a subset of sent
	flying atomic.Uint32 // has yet to answer a take
	// renewing and restoring have a routine Renew or Restore that is still unsent.
	renewing, restoring atomic.Uint32
}

// NewBundle returns a claim that stands for several, each with one key, that all nodes
// have. It serves only to renew them as one, and is Gone if any of them is.
func NewBundle(claims []*Claim) *Claim {
	bundle := &Claim{Keys: make([]string, len(claims)), Owners: make([]string, len(claims))}
	for i, claim := range claims {
		bundle.Keys[i], bundle.Owners[i] = claim.Keys[0], claim.Owner
	}
	bundle.sent.Store(^uint32(0))
	return bundle
}

// End drops the claim's unsent operations. It must precede the Release, which then
// cannot be followed by a take that it was meant to undo.
func (c *Claim) End() {
	c.ended.Store(true)
}

// NextSerial numbers the claim's next Take or Impose, and drops the earlier ones that are
// unsent. A slow node would otherwise fall ever further behind a waiter that asks often.
func (c *Claim) NextSerial() int32 {
	return c.rounds.Add(1) - 1
}

// Held returns the nodes whose last word was that they have the entry.
func (c *Claim) Held() quorum.Set {
	return quorum.Set(c.held.Load())
}

// Granted records that a node has turned the claim's place into an entry.
func (c *Claim) Granted(node int) {
	c.held.Or(uint32(quorum.Only(node)))
}

// Lacks records that what some nodes have of the claim needs to be restored.
func (c *Claim) Lacks(nodes quorum.Set) {
	c.held.And(^uint32(nodes))
}

// A Kind is what an operation does.
type Kind string

// The kinds. The first three are takes: they create the owner's entry if there is room.
const (
	// Take proposes a token, and gets a higher one if the node has seen that (P6).
	Take Kind = "take"
	// Impose is the second round, whose token the nodes accept however high it is.
	Impose Kind = "impose"
	// Restore gives a valid lease's entry to a node that lacks it (P10).
	Restore Kind = "restore"
	// Renew prolongs an entry, and never creates one (P9).
	Renew Kind = "renew"
	// Release undoes the takes. Its token is proposed for the waiters that it lets in.
	Release Kind = "release"
)

// Takes reports whether an operation of kind k can create an entry.
func (k Kind) Takes() bool { return k != Renew && k != Release }

// Terms are the part of an operation that many have in common, so that they are sent
// once a batch. Times are in milliseconds.
type Terms struct {
	Kind Kind
	Mode Mode
	// Permit is which of a semaphore's Permits is meant.
	Permit, Permits int
	Label           string
	// TTL is how long the entry lasts. On a Release it is how long it is kept, if at all.
	TTL int64
	// Holds and Age are shown to operators. An entry with no Holds is a kept one.
	Holds int32
	Age   int64
	// Heir is the owner that a Release keeps the entry for, or that a take has it from (P17).
	Heir string
	// Keeps says that the entry must last even if its holder dies, so that a node which
	// joins needs a copy. Displaces marks that copy, which pushes other entries aside.
	Keeps, Displaces bool

	// Places makes a refused take wait in the queue (P16), unless it Tries and those
	// ahead of it are enough to fill the lock.
	Places, Tries bool
	// Flexible lets a take do without a place if it is offered one of many free permits.
	Flexible bool
	// Listens says that the client hears the node's messages, and Serial comes back in them.
	Listens bool
	Serial  int32
	// Turn is how long room is kept for a place that is not Fair, once it is summoned.
	Turn int64
	Fair bool
}

// An Op is one operation, for any number of nodes. It does not change once submitted.
type Op struct {
	Terms
	Claim *Claim
	Token int64
	// Urgent operations are sent first. One that is Urgent and does not Redial is called routine.
	// It fails on a node that has yet to be sent the claim's previous operation of that kind.
	Urgent bool
	// Redials has a node that is down dialled again, instead of failing at once.
	Redials bool
	// Sink, if set, gets each node's answer in bounded time. An operation that
	// Claim.End or Claim.NextSerial dropped gets none.
	Sink Sink
}

// backlog returns the set that records an unsent routine operation, if op is one.
func (op *Op) backlog() *atomic.Uint32 {
	switch {
	case !op.Urgent || op.Redials:
		return nil
	case op.Kind == Renew:
		return &op.Claim.renewing
	default:
		return &op.Claim.restoring
	}
}

// A Sink receives answers, on any goroutine. It must not block.
type Sink interface {
	Answer(node int, answer Answer)
}
