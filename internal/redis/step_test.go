package redis_test

import (
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/redis"
)

// Durations are whole hours, and are read back rounded to hours, so that it does
// not matter how long a test takes. The drift allowance of this guard is one hour.
const (
	hour  = time.Hour
	guard = 100 * hour
)

var policy = redis.Policy{Guard: guard}

// Tokens are in microseconds since the subject was made.
const (
	tokenHour = int64(hour / time.Microsecond)
	// soon is a token that is not too far ahead.
	soon = 10 * tokenHour
)

// The owners are of one client, which listens. Their arrivals are in this order, and
// later than any time that a test sees.
var a, b, c, d, e = owner(1), owner(2), owner(3), owner(4), owner(5)

func owner(arrival int64) string {
	return node.NewOwner(listener, 3e15+arrival, 1)
}

// An outcome is the part of an answer that the cases are about.
type outcome struct {
	status  node.Status
	token   int64
	blocker string
	left    time.Duration
	// detail is the permits of a mismatch, or one more than the permit that is offered.
	detail         int
	behind, placed bool
}

// A step is an operation, and the outcome that it must have.
type step struct {
	node.Op
	want outcome
}

func newStep(kind node.Kind, owner string, keys []string) step {
	terms := node.Terms{Kind: kind, Mode: node.Exclusive, Holds: 1, Turn: hour.Milliseconds()}
	return step{Terms: terms, Token: soon, Claim: &node.Claim{Owner: owner, Keys: keys}}
}

func take(owner string, keys ...string) step { return newStep(node.Take, owner, keys).ttl(2 * hour) }
func impose(owner string, keys ...string) step {
	return newStep(node.Impose, owner, keys).ttl(2 * hour)
}
func restore(owner string, keys ...string) step {
	return newStep(node.Restore, owner, keys).ttl(2 * hour)
}
func renew(owner string, keys ...string) step   { return newStep(node.Renew, owner, keys).ttl(2 * hour) }
func release(owner string, keys ...string) step { return newStep(node.Release, owner, keys) }

func (s step) ttl(d time.Duration) step  { s.TTL = d.Milliseconds(); return s }
func (s step) turn(d time.Duration) step { s.Turn = d.Milliseconds(); return s }
func (s step) token(token int64) step    { s.Token = token; return s }
func (s step) shared() step              { s.Mode = node.Shared; return s }
func (s step) waits() step               { s.Places, s.Listens = true, true; return s }
func (s step) polls() step               { s.Places = true; return s }
func (s step) tries() step               { s.Places, s.Tries = true, true; return s }
func (s step) fair() step                { s.Fair = true; return s }
func (s step) flexible() step            { s.Flexible = true; return s }
func (s step) byTicket() step            { s.Heir = heir; return s }
func (s step) gets(want outcome) step    { s.want = want; return s }

func (s step) permit(i, of int) step {
	s.Mode, s.Permit, s.Permits = node.Permit, i, of
	return s
}

var (
	done = outcome{status: node.Done}
	gone = outcome{status: node.Gone}
)

func granted(token int64) outcome { return outcome{status: node.Done, token: token} }
func queued(owner string) outcome { return outcome{status: node.Queued, blocker: owner} }

func mismatch(permits int) outcome {
	return outcome{status: node.Mismatch, detail: permits, left: 2 * hour, behind: true}
}

func busy(blocker string, left time.Duration) outcome {
	return outcome{status: node.Busy, blocker: blocker, left: left}
}

func (o outcome) lasting(d time.Duration) outcome { o.left = d; return o }
func (o outcome) andWaits() outcome               { o.placed = true; return o }
func (o outcome) andIsBehind() outcome            { o.behind = true; return o }
func (o outcome) offered(permit int) outcome      { o.detail = permit + 1; return o }
