package nodeset

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/quorum"
)

// A Reason is why a take was not granted, which decides what to do next.
type Reason uint8

// The reasons.
const (
	// Undecided has yet to hear from enough nodes.
	Undecided Reason = iota
	// Locked means that somebody holds the lock, or is ahead in its queue.
	Locked
	// Guarded means that enough nodes answer, and will vote after a while.
	Guarded
	// Unreachable means that too few nodes answer.
	Unreachable
	// Incurable means that waiting does not help.
	Incurable
	// Invalid means that the key is not a lock of the kind that was asked for.
	Invalid
)

// A Refusal is a take that is not won, as it stands.
type Refusal struct {
	Reason Reason
	// Err is the error to give, unless the reason is Locked or Invalid. Then Answer is
	// what most nodes said.
	Err    error
	Answer node.Answer
	// Left is how soon the obstacle may end by itself.
	Left time.Duration

	// The rest describes a take that is Locked.

	// Parts is how many nodes keep room for it, and Messages how many said so unasked.
	Parts, Messages int
	// Hinted means that a node advises asking again.
	Hinted bool
	// Behind means that no majority is left once those who came earlier are served.
	Behind bool
	// Firm means that Answer's blocker came earlier, or has a majority. A full semaphore
	// is not firm for that alone, since its other permits may be in a split.
	Firm bool
	// Straggler is how long a node may take whose answer could still win the round.
	Straggler time.Duration
	// Offer is the permit to ask for next, and Moves means that a majority has room there
	// or at some other.
	Offer int
	Moves bool
}

// Refusal diagnoses a take that is neither won nor stale.
func (r *Round) Refusal() Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.set
	var blocked, permanent, overloaded quorum.Set
	for i := range r.answered.Nodes() {
		switch a := r.answers[i]; {
		case a.Status == node.Data || node.Permanent(a.Err):
			permanent |= quorum.Only(i)
		case errors.Is(a.Err, node.ErrOverloaded):
			overloaded |= quorum.Only(i)
		case a.Refused() && (a.Standing == nil || s.votes(a.Stamp)):
			blocked |= quorum.Only(i)
		}
	}
	// On a minority, other data or another number of permits is just one more node that is taken.
	for _, wrong := range [...]quorum.Set{r.having(node.Data), r.having(node.Mismatch) & blocked} {
		if wrong.Len() > s.spare() {
			return Refusal{Reason: Invalid, Answer: r.commonest(wrong)}
		}
	}
	failed := r.having(node.Failed) | permanent
	switch {
	case permanent.Len() > s.spare():
		return Refusal{Reason: Incurable, Err: r.outage()}
	case overloaded.Len() > s.spare():
		return Refusal{Reason: Incurable, Err: node.ErrOverloaded}
	case failed.Len() > s.spare():
		return Refusal{Reason: Unreachable, Err: r.outage()}
	case (r.answered &^ failed).Len() < s.Majority():
		return Refusal{}
	case blocked != 0:
		if misfit := s.misfit(); misfit.Reason == Incurable {
			return misfit
		}
		return r.contention(blocked)
	case r.verdict == quorum.Lost:
		return s.unready(r.outage(), s.All()&^r.answered)
	default:
		return Refusal{}
	}
}

// Outage returns ErrNoQuorum with the cause for each node that has not said yes.
func (r *Round) Outage() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outage()
}

func (r *Round) outage() *NodesError {
	err := r.set.Trouble()
	for i, a := range r.answers {
		switch {
		case a.Err != nil:
			err.causes[i] = a.Err
		case a.Status == node.Data:
			err.causes[i] = errors.New("the key holds data with no TTL, not a lock")
		case a.Status == node.Gone || a.Status == node.Unsent:
			err.causes[i] = cmp.Or(err.causes[i], errors.New("it does not have the lock"))
		case !r.answered.Has(i) && err.causes[i] == nil && r.verdict != quorum.Lost:
			err.causes[i] = errNoAnswer
		}
	}
	return err
}

// Blocked returns what a node that refused has said, if any has.
func (r *Round) Blocked() (node.Answer, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	blocked := r.having(node.Busy) | r.having(node.Queued) | r.having(node.Foreign)
	return r.commonest(blocked), blocked != 0
}

// commonest returns the answer, of some that refuse, with which most of them agree.
func (r *Round) commonest(nodes quorum.Set) (best node.Answer) {
	most := 0
	for i := range nodes.Nodes() {
		if count := r.agreeing(nodes, r.answers[i]).Len(); count > most {
			best, most = r.answers[i], count
		}
	}
	return best
}

func (r *Round) agreeing(nodes quorum.Set, a node.Answer) (same quorum.Set) {
	for i := range nodes.Nodes() {
		if b := r.answers[i]; b.Status == a.Status && b.Blocker == a.Blocker {
			same |= quorum.Only(i)
		}
	}
	return same
}

func (r *Round) contention(blocked quorum.Set) Refusal {
	s := r.set
	var behind, offers quorum.Set
	waits := make([]time.Duration, 0, usualNodes)
	for i := range blocked.Nodes() {
		a := r.answers[i]
		if a.Behind {
			behind |= quorum.Only(i)
		}
		if a.Offered {
			offers |= quorum.Only(i)
		} else {
			waits = append(waits, a.Left)
		}
	}
	entries := r.having(node.Done)
	f := Refusal{
		Reason: Locked, Answer: r.commonest(blocked), Left: node.PlaceLease, Offer: r.Op.Permit, Hinted: r.hinted,
		Parts: (entries | offers).Len(), Messages: r.pushed.Len(), Behind: (behind|r.having(node.Failed)).Len() > s.spare() && behind != 0,
	}
	if f.Firm = (r.Op.Permits == 0 || offers != 0) && r.agreeing(blocked, f.Answer).Len() >= s.Majority(); !f.Firm && behind != 0 {
		f.Answer, f.Firm = r.commonest(behind), true
	}
	if r.verdict == quorum.Pending {
		for i := range (s.All() &^ r.answered).Nodes() {
			f.Straggler = max(f.Straggler, cmp.Or(s.nodes[i].RoundTrip(), stragglerGrace))
		}
	}
	// A majority could say yes once the obstacles on all but the spare nodes have ended.
	if slices.Sort(waits); len(waits) > 0 {
		f.Left = waits[max(len(waits)+r.having(node.Failed).Len()-s.spare(), 1)-1]
	}
	// Each node offers its next free permit. The nearest of those skips none that is free
	// on a majority, though every node may have some other that is free on it alone.
	// One node is enough to deny a permit if others are young, or the roster needs them all.
	denied := (blocked|r.having(node.Failed)).Len() > s.spare() || r.verdict == quorum.Lost
	if offers != 0 && r.Op.Permits > 0 && (denied || entries.Len() <= offers.Len()) {
		distance := r.Op.Permits
		for i := range offers.Nodes() {
			if d := (r.answers[i].Offer - r.Op.Permit + r.Op.Permits) % r.Op.Permits; d <= distance {
				f.Offer, distance = r.answers[i].Offer, d
			}
		}
		f.Moves = denied && f.Parts >= s.Majority() && entries.Len() < offers.Len()
	}
	return f
}
