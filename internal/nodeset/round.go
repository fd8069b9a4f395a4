package nodeset

import (
	"sync"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/roster"
	"github.com/quorumlock/quorumlock/quorum"
)

// usualNodes is the size of the lists that are counted without allocating.
const usualNodes = 7

// A Listener is told when a round is worth a look. Hear must not block.
type Listener interface {
	Hear(*Round)
}

// A Signal is the Listener of a goroutine that waits. It needs a buffer of one.
type Signal chan struct{}

// Hear implements Listener.
func (s Signal) Hear(*Round) { signal(s) }

// A Round collects the answers to one operation. Each has a Round of its own, so a late
// answer cannot count for a later one (P7). It is safe for concurrent use.
type Round struct {
	Op       node.Op
	set      *Set
	listener Listener

	mu      sync.Mutex
	answers []node.Answer // by node
	// yes are the answers that count towards a quorum, and pushed those that came in a
	// message. Both are subsets of answered.
	answered, yes, pushed quorum.Set
	hinted                bool
	// verdict never changes once it is Won.
	verdict quorum.Verdict
	token   int64
}

// NewRound prepares op, for the caller to send as &round.Op. If it may leave a place,
// the round goes on hearing of that until Forget.
func (s *Set) NewRound(op node.Op, listener Listener) *Round {
	r := &Round{Op: op, set: s, listener: listener, answers: make([]node.Answer, len(s.nodes))}
	if r.Op.Sink = r; op.Listens {
		s.placesMu.Lock()
		defer s.placesMu.Unlock()
		s.places[op.Claim.Owner] = r
	}
	return r
}

// Answer implements node.Sink.
func (r *Round) Answer(i int, a node.Answer) {
	r.record(i, a, false)
}

func (r *Round) record(i int, a node.Answer, pushed bool) {
	r.mu.Lock()
	// A message can overtake the answer that it supersedes.
	if r.answers[i].Status == node.Done || (r.pushed.Has(i) && !pushed && a.Status != node.Done) {
		r.mu.Unlock()
		return
	}
	if pushed {
		if r.pushed |= quorum.Only(i); a.Status == node.Done {
			r.Op.Claim.Granted(i)
		} else if before := r.answers[i]; before.Obstacle != nil {
			a.Stamp, a.Blocker, a.Label = before.Stamp, before.Blocker, before.Label
		}
	}
	if twin := r.twinOf(a.Stamp, i); twin >= 0 {
		a = node.Answer{Err: sameServer(r.set.Name(twin))}
	}
	r.answers[i], r.answered = a, r.answered|quorum.Only(i)
	news := a.Status != node.Done && !r.Op.Kind.Takes()
	if r.verdict != quorum.Won {
		if r.counts(a) {
			r.yes |= quorum.Only(i)
		}
		r.count()
		news = r.verdict == quorum.Won || r.heardEnough()
	}
	r.mu.Unlock()
	if news {
		r.listener.Hear(r)
	}
}

// twinOf returns another node that has answered from the same server (P4), or -1.
func (r *Round) twinOf(stamp node.Stamp, i int) int {
	for other := range (r.answered &^ quorum.Only(i)).Nodes() {
		if stamp.SameServer(r.answers[other].Stamp) {
			return other
		}
	}
	return -1
}

// frees reports whether the operation only lets go, which a young node does like any other.
func (r *Round) frees() bool {
	return r.Op.Kind == node.Release && (r.Op.Heir == "" || r.Op.TTL == 0)
}

func (r *Round) counts(a node.Answer) bool {
	if r.frees() {
		return a.Status != node.Failed
	}
	return a.Status == node.Done && r.set.votes(a.Stamp)
}

// votes reports whether the restart guard lets a node's answer count (P2).
func (s *Set) votes(stamp node.Stamp) bool {
	return stamp.Standing != nil && (s.config.NoGuard || stamp.Now >= stamp.VotesFrom)
}

// count is the one place where a round is decided.
func (r *Round) count() {
	s := r.set
	tally := quorum.Tally{Nodes: len(r.answers), Answered: r.answered, Yes: r.yes}
	view := roster.View{Guard: s.config.Guard}
	if r.yes.Len() >= s.Majority() && !r.frees() {
		view.Answers = make([]roster.Answer, 0, usualNodes)
		for _, a := range r.answers {
			view.Answers = append(view.Answers, a.Roster())
		}
		if r.Op.Kind.Takes() {
			tally.Votes = r.votes(make([]quorum.Vote, 0, usualNodes))
		}
	}
	r.verdict, r.token = tally.Count(func(nodes quorum.Set) bool { return r.frees() || s.config.NoGuard || view.Quorum(nodes) })
}

func (r *Round) votes(votes []quorum.Vote) []quorum.Vote {
	offset := r.set.offset()
	for i, a := range r.answers {
		vote := quorum.Vote{Token: a.Token}
		if r.yes.Has(i) && !r.set.config.NoGuard {
			vote.Floor = r.set.floorOf(i, a.Stamp, offset)
		}
		votes = append(votes, vote)
	}
	return votes
}

// having returns the nodes whose answer has the status.
func (r *Round) having(status node.Status) (nodes quorum.Set) {
	for i := range r.answered.Nodes() {
		if r.answers[i].Status == status {
			nodes |= quorum.Only(i)
		}
	}
	return nodes
}

// heardEnough reports whether it is known if a majority of the nodes answers.
func (r *Round) heardEnough() bool {
	if r.answered.Len() <= r.set.spare() {
		return false
	}
	failed := r.having(node.Failed).Len()
	return failed > r.set.spare() || r.answered.Len()-failed >= r.set.Majority()
}

// A Result is a round at one moment.
type Result struct {
	Verdict quorum.Verdict
	// Token is the one that won or, if the round is stale, the one to impose.
	Token int64
	// Direct means that some vote came as a message that granted a place. That node's
	// entry ends when the place would have.
	Direct bool
	// Near means that the round is stale, but that one more vote may win it.
	Near bool
}

// Result returns the round as it stands.
func (r *Round) Result() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := Result{Verdict: r.verdict, Token: r.token, Direct: r.yes&r.pushed != 0}
	if r.verdict == quorum.Stale && r.set.All()&^r.having(node.Done)&^r.having(node.Failed) != 0 {
		for i := range r.yes.Nodes() {
			result.Near = result.Near || r.recording(r.answers[i].Token).Len() == r.set.Majority()-1
		}
	}
	return result
}

// Dissenting returns the nodes whose entry has another token than the one that won.
func (r *Round) Dissenting() quorum.Set {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.having(node.Done) &^ r.recording(r.token)
}

func (r *Round) recording(token int64) (nodes quorum.Set) {
	for i := range r.having(node.Done).Nodes() {
		if r.answers[i].Token == token {
			nodes |= quorum.Only(i)
		}
	}
	return nodes
}

// A Loss is what a round says of entries that the owner should have.
type Loss struct {
	// Certain means that no majority has them or will take them back, and Possible that
	// the missing answers may yet show that.
	Certain, Possible bool
	// Total means that a majority had the entries and has lost them.
	Total bool
	// Gone means that some node has lost its entry, and Contested that some node has
	// given it to a waiter, who will give way.
	Gone, Contested bool
	// Missed has the nodes that failed to answer.
	Missed quorum.Set
}

// Loss returns what the answers so far say of the entries that a renewal, a release or a
// resumed ticket expects to find.
func (r *Round) Loss() Loss {
	r.mu.Lock()
	defer r.mu.Unlock()
	gone, contested := r.having(node.Gone), false
	lost := gone.Len()
	for i := range r.answered.Nodes() {
		if a := r.answers[i]; a.Refused() && a.Placed && a.Blocker != node.Revoked {
			contested = true
		} else if a.Refused() || (gone != 0 && r.Op.Kind == node.Renew && a.Token > 0 && !r.set.votes(a.Stamp)) {
			lost++ // A young node that has just been given the entry had lost it too.
		}
	}
	missing, limit := len(r.answers)-r.answered.Len(), r.set.spare()
	return Loss{
		Certain: lost > limit, Possible: lost > 0 && lost <= limit && lost+missing > limit,
		Total: gone.Len() >= r.set.Majority(), Gone: gone != 0, Contested: contested, Missed: r.having(node.Failed),
	}
}
