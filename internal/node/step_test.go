package node_test

import (
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// Durations are whole hours, and are read back rounded to hours, so that it does
// not matter how long a test takes. The drift allowance of this guard is one hour.
const (
	hour  = time.Hour
	guard = 100 * hour
)

var policy = node.Policy{Guard: guard}

// Tokens and floors are in microseconds since the subject was made.
const (
	tokenHour = int64(hour / time.Microsecond)
	// fresh is the floor of a node that has just been initialised.
	fresh int64 = 0
	// soon is above that, and below the cap.
	soon = 10 * tokenHour
)

// A step is an operation, and the answer that it must get.
type step struct {
	node.Op
	want node.Answer
}

func newStep(kind node.Kind, owner string, keys []string) step {
	return step{Op: node.Op{Terms: node.Terms{Kind: kind, Mode: node.Exclusive}, Claim: &node.Claim{Owner: owner, Keys: keys}}}
}

func take(owner string, keys ...string) step {
	return newStep(node.Take, owner, keys).ttl(2 * hour).token(soon)
}
func renew(owner string, keys ...string) step   { return newStep(node.Renew, owner, keys).ttl(2 * hour) }
func release(owner string, keys ...string) step { return newStep(node.Release, owner, keys) }
func leave(place string, keys ...string) step   { return newStep(node.Leave, place, keys) }

// queue takes a place that listens, lasts five hours, and has a turn of one.
func queue(place string, ticket int64, keys ...string) step {
	s := newStep(node.Queue, place, keys).ttl(5 * hour)
	s.Ticket, s.Turn, s.Listens = ticket, hour.Milliseconds(), true
	return s
}

func (s step) ttl(d time.Duration) step   { s.TTL = d.Milliseconds(); return s }
func (s step) turn(d time.Duration) step  { s.Turn = d.Milliseconds(); return s }
func (s step) token(token int64) step     { s.Token = token; return s }
func (s step) proposed() step             { s.Proposed = true; return s }
func (s step) shared() step               { s.Mode = node.Shared; return s }
func (s step) fair() step                 { s.Fair = true; return s }
func (s step) polls() step                { s.Listens = false; return s }
func (s step) yields(ticket int64) step   { s.Yields, s.Ticket = true, ticket; return s }
func (s step) from(place string) step     { s.Place = place; return s }
func (s step) gets(want node.Answer) step { s.want = want; return s }

func (s step) permit(i, of int) step {
	s.Mode, s.Permits, s.Claim.Permit = node.Permit, of, i
	return s
}

var (
	done = node.Answer{Status: node.Done}
	gone = node.Answer{Status: node.Gone}
)

func granted(floor int64) node.Answer { return node.Answer{Status: node.Done, Floor: floor} }
func capped(floor int64) node.Answer {
	return node.Answer{Status: node.Done, Floor: floor, Capped: true}
}
func mismatch(permits int) node.Answer { return node.Answer{Status: node.Mismatch, Permits: permits} }

func busy(blocker string, left time.Duration) node.Answer {
	return node.Answer{Status: node.Busy, Blocker: blocker, Left: left}
}

func permitsBusy(free string, left time.Duration) node.Answer {
	return node.Answer{Status: node.Busy, Blocker: "permit holders", Left: left, Free: free}
}

func queued(place string, left time.Duration) node.Answer {
	return node.Answer{Status: node.Queued, Blocker: place, Left: left}
}
