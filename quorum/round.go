package quorum

import "sync"

// A Round collects the answers, of type A, to one question put to every node.
// Each question has a Round of its own, so a late answer cannot count for a
// later one. It is safe for concurrent use after Open.
type Round[A any] struct {
	mu       sync.Mutex
	tally    Tally
	answered uint64
	dissent  []A
}

// A Count is a Round at one moment.
type Count[A any] struct {
	Verdict   Verdict
	NextToken int64
	Yes       int
	Missing   int
	// Answered has a bit for each node that has answered.
	Answered uint64
	// Dissent holds the answers that did not count as a yes. It is read-only.
	Dissent []A
}

// Carried reports whether a majority said yes, whatever became of the token.
func (c Count[A]) Carried() bool {
	return c.Verdict == Won || c.Verdict == Stale
}

// Open prepares the round; see NewTally.
func (r *Round[A]) Open(nodes int, token int64) {
	r.tally = NewTally(nodes, token)
}

// Record adds a node's answer and returns the new count. Once the round is
// carried it ignores the stragglers, and reports false.
func (r *Round[A]) Record(node int, vote Vote, answer A) (Count[A], bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.tally.voters) >= Majority(r.tally.nodes) {
		return Count[A]{}, false
	}
	r.answered |= 1 << node
	if !r.tally.Add(vote) {
		r.dissent = append(r.dissent, answer)
	}
	return r.count(), true
}

// Count returns the round as it stands.
func (r *Round[A]) Count() Count[A] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count()
}

func (r *Round[A]) count() Count[A] {
	return Count[A]{
		Verdict:   r.tally.Verdict(),
		NextToken: r.tally.NextToken(),
		Yes:       len(r.tally.voters),
		Missing:   r.tally.nodes - r.tally.answered,
		Answered:  r.answered,
		Dissent:   r.dissent,
	}
}
