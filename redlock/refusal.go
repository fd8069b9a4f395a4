package redlock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// A reason is why an attempt failed, which decides what to do next.
type reason uint8

const (
	unreachable reason = iota // too few nodes answer
	guarded                   // enough answer, but some are young
	locked                    // somebody holds the lock, or is ahead in its queue
	incurable                 // waiting does not help
)

// A refusal is a failed attempt, as the waiter needs to know it.
type refusal struct {
	reason reason
	err    error
	// left is how soon the obstacle may end by itself.
	left time.Duration
	// split means that nobody was seen to have a majority, so the lock may be free.
	split bool
	// partial means that the attempt got some of the nodes.
	partial bool
	// silent means that the holder will wake nobody.
	silent bool
	// free lists the permits that a majority has free.
	free []int
	// interrupted means that the caller stopped waiting for the answers.
	interrupted bool
}

func tooSlow(took time.Duration) *refusal {
	return &refusal{reason: unreachable, err: fmt.Errorf("%w after %v: %w", ErrNoQuorum, took.Round(time.Millisecond), errSlow)}
}

func anyRefused(answers []node.Answer) bool {
	return slices.ContainsFunc(answers, blocks)
}

// blocks reports whether a voting node says that the lock is somebody else's.
func blocks(a node.Answer) bool {
	return a.Refused() && a.VotesIn == 0
}

// contends reports whether a is a refusal that waiting can end.
func contends(a node.Answer) bool {
	return blocks(a) && a.Status != node.Data
}

// soleBlocker returns the answer that a majority agrees on, if there is one.
func (m *members) soleBlocker(c count) *node.Answer {
	for i, a := range c.Dissent {
		agreeing := 0
		for _, b := range c.Dissent[i:] {
			if blocks(b) && b.Status == a.Status && b.Blocker == a.Blocker && b.Free == a.Free {
				agreeing++
			}
		}
		if blocks(a) && agreeing >= m.majority() {
			return &c.Dissent[i]
		}
	}
	return nil
}

// explain diagnoses a round that was not won.
func (m *members) explain(c count) *refusal {
	var failed, permanent, overloaded, mismatched, young int
	for _, a := range c.Dissent {
		cause := trouble(a)
		switch {
		case a.Status == node.Mismatch && a.VotesIn == 0:
			// On a minority it may be a leftover, and is just one more node that is taken.
			if mismatched++; mismatched > m.spare() {
				return &refusal{reason: incurable, err: invalid("permits",
					fmt.Sprintf("the name is held as %s; all its users must agree", kindOfLock(a.Permits)))}
			}
		case a.Status == node.Data || node.Permanent(cause):
			failed, permanent = failed+1, permanent+1
		case errors.Is(cause, ErrOverloaded):
			failed, overloaded = failed+1, overloaded+1
		case a.VotesIn > 0:
			young++
		case cause != nil:
			failed++
		}
	}
	switch {
	case permanent > m.spare():
		return &refusal{reason: incurable, err: m.unfit(c)}
	case overloaded > m.spare():
		return &refusal{reason: incurable, err: ErrOverloaded}
	case failed+c.Missing > m.spare():
		return &refusal{reason: unreachable, err: m.outage(c)}
	case slices.ContainsFunc(c.Dissent, contends):
		return m.contention(c)
	case young > 0:
		left := m.soonest(c)
		return &refusal{reason: guarded, left: left, err: fmt.Errorf(
			"%w; a majority votes in %v, or at once after `redlock init` if these nodes are new and hold no locks",
			m.outage(c), left.Round(time.Millisecond))}
	default:
		return &refusal{reason: unreachable, err: m.outage(c)}
	}
}

func kindOfLock(permits int) string {
	if permits == 1 {
		return "a lock without permits"
	}
	return fmt.Sprintf("a semaphore of %d permits", permits)
}

func (m *members) unfit(c count) error {
	if countOf(c.Dissent, node.Data) > m.spare() {
		return invalid("name", "its key holds data with no TTL, not a lock, and is left alone; use another name or a Prefix")
	}
	return m.outage(c)
}

// outage names the nodes that failed, and those that are silent if that matters.
func (m *members) outage(c count) error {
	err := m.failure(ErrNoQuorum, c.Dissent)
	for _, a := range c.Dissent {
		if a.Status == node.Data {
			err.causes[a.Node] = errors.New("the key holds data with no TTL, not a lock")
		}
	}
	if len(c.Dissent) <= m.spare() {
		for i := range m.nodes {
			if c.Answered&(1<<i) == 0 {
				err.causes[i] = errors.New("no answer yet")
			}
		}
	}
	return err
}

func (m *members) contention(c count) *refusal {
	r := &refusal{reason: locked, left: m.soonest(c), partial: c.Yes > 0, free: m.freePermits(c)}
	blocker := m.soleBlocker(c)
	if r.split = blocker == nil; r.split {
		blocker = &c.Dissent[slices.IndexFunc(c.Dissent, contends)]
	}
	switch r.silent = blocker.Status == node.Foreign; {
	case r.silent:
		r.err = fmt.Errorf("%w by another library", ErrLocked)
	case blocker.Status == node.Mismatch:
		r.err = fmt.Errorf("%w, on some nodes with another number of permits", ErrLocked)
	case blocker.Status == node.Queued:
		r.err = fmt.Errorf("%w: %q is ahead in the queue", ErrLocked, blocker.Blocker)
	case blocker.Blocker == node.Readers || blocker.Blocker == node.PermitHolders:
		r.err = fmt.Errorf("%w by %s", ErrLocked, blocker.Blocker)
	default:
		r.err = fmt.Errorf("%w by %q", ErrLocked, blocker.Blocker)
	}
	return r
}

// soonest is when a majority could first say yes, if the nodes that have not
// answered would, and nothing is renewed.
func (m *members) soonest(c count) time.Duration {
	var waits []time.Duration
	for _, a := range c.Dissent {
		if a.Status == node.Mismatch {
			a.Left = placeRefresh // the node does not say
		}
		if a.VotesIn > 0 || contends(a) {
			waits = append(waits, max(a.Left, a.VotesIn))
		}
	}
	slices.Sort(waits)
	return waits[min(max(m.majority()-c.Yes-c.Missing, 1), len(waits))-1]
}

// freePermits lists the permits that are worth trying next. A node that granted
// the permit asked for sent no map, and is taken to have the others too.
func (m *members) freePermits(c count) (free []int) {
	permits := len(slices.MaxFunc(c.Dissent, func(a, b node.Answer) int { return cmp.Compare(len(a.Free), len(b.Free)) }).Free)
	for permit := range permits {
		votes, seen := c.Yes, false
		for _, a := range c.Dissent {
			if blocks(a) && permit < len(a.Free) && a.Free[permit] == '1' {
				votes, seen = votes+1, true
			}
		}
		if seen && votes >= m.majority() {
			free = append(free, permit)
		}
	}
	return free
}
