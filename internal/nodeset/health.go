package nodeset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/roster"
)

// A State says whether a node's answers count.
type State string

// The states.
const (
	Voting State = "voting"
	Young  State = "young"
	Down   State = "down"
	Unfit  State = "unfit"
)

// A NodeState is a node's State with its reasons.
type NodeState struct {
	Node  int
	State State
	// Err is why the node does not vote.
	Err     error
	VotesIn time.Duration
	id      string
}

// ErrEvicted is among the causes of a young node's state.
var ErrEvicted = errors.New("it has evicted keys")

var causes = map[node.Cause]error{
	node.Empty:     errors.New("it is new, restarted or flushed"),
	node.Restart:   errors.New("it has restarted"),
	node.Promotion: errors.New("it has been a replica"),
	node.Eviction:  ErrEvicted,
	node.Swap:      errors.New("its database was swapped with another"),
}

// changed is where a node's health enters the set.
func (s *Set) changed(i int, health node.Health) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.health[i]
	s.health[i] = health
	if health.Answers() {
		s.clock.floor.Store(max(s.clock.floor.Load(), s.usableFloor(health.Stamp)))
		if (before.Err != nil || before.Standing != nil) && (!before.Answers() || before.ID != health.ID) {
			s.config.Recovered()
		}
	}
	stamps, failures := s.latest()
	view := s.viewOf(stamps)
	s.reached.CompareAndSwap(false, view.Answered().Len() >= s.Majority())
	s.voted.CompareAndSwap(false, (view.Answered()&^view.Young()).Len() >= s.Majority())
	if s.reached.Load() || s.Shortfall(failures) != nil {
		select {
		case <-s.ready:
		default:
			close(s.ready)
		}
	}
	for j, state := range s.States(stamps, failures) {
		if last := s.states[j]; state.State != "" && (state.State != last.State || state.id != last.id) {
			s.states[j] = state
			s.config.StateChanged(state)
		}
	}
	signal(s.review)
}

// usableFloor ignores a floor that only a clock which has since been set back can explain.
func (s *Set) usableFloor(stamp node.Stamp) int64 {
	if stamp.Floor > stamp.Now+s.config.Guard.Microseconds() {
		return 0
	}
	return stamp.Floor
}

// latest returns what each node last said, brought forward to now, or why it said
// nothing. The caller holds s.mu.
func (s *Set) latest() ([]node.Stamp, []error) {
	stamps, failures, now := make([]node.Stamp, len(s.nodes)), make([]error, len(s.nodes)), time.Now()
	for i, health := range s.health {
		if failures[i] = health.Err; health.Answers() {
			offset, _ := s.nodes[i].ClockOffset()
			stamps[i] = node.Stamp{Standing: health.Standing, Now: max(now.Add(offset).UnixMicro(), health.Now)}
		}
	}
	s.dropTwins(stamps, failures)
	return stamps, failures
}

func (s *Set) snapshot() ([]node.Stamp, []error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest()
}

// dropTwins makes a second address of one server fail (P4).
func (s *Set) dropTwins(stamps []node.Stamp, failures []error) {
	for i, stamp := range stamps {
		if twin := slices.IndexFunc(stamps[:i], stamp.SameServer); twin >= 0 {
			stamps[i], failures[i] = node.Stamp{}, sameServer(s.Name(twin))
		}
	}
}

func (s *Set) viewOf(stamps []node.Stamp) roster.View {
	view := roster.View{Guard: s.config.Guard, Addrs: s.seats}
	if s.config.ReadOnly {
		view.Guard = roster.AnyGuard
	}
	for _, stamp := range stamps {
		view.Answers = append(view.Answers, stamp.Roster())
	}
	return view
}

// States says what each node's answers count for. The State of one that has neither a
// stamp nor a failure is empty.
func (s *Set) States(stamps []node.Stamp, failures []error) []NodeState {
	view, states := s.viewOf(stamps), make([]NodeState, len(stamps))
	for i, stamp := range stamps {
		switch err := failures[i]; {
		case node.Permanent(err):
			states[i] = NodeState{State: Unfit, Err: err}
		case err != nil:
			states[i] = NodeState{State: Down, Err: err}
		case stamp.Standing != nil:
			states[i] = s.stateOf(view, stamp)
			states[i].id = stamp.ID
		}
		states[i].Node = i
	}
	return states
}

func (s *Set) stateOf(view roster.View, stamp node.Stamp) NodeState {
	wait, seated := stamp.Roster().VotesIn()
	highest, _ := view.Highest(view.Answered())
	switch {
	case s.config.NoGuard:
	case !seated && !view.Founding() && len(highest.Seats) < len(s.nodes) && stamp.Roster().Retired():
		return NodeState{State: Unfit, VotesIn: wait, Err: &node.RefusedError{
			Cause: fmt.Sprintf("it has no seat in the roster of %d nodes", len(highest.Seats)),
			Cure:  "to add it, run `redlock nodes set` with the whole list", Permanent: true,
		}}
	case !seated && !view.Founding():
		wait = max(wait, stamp.Guard)
		return NodeState{State: Young, VotesIn: wait, Err: fmt.Errorf(
			"%w, and votes one restart guard (%v) after a client has seated it in the roster", causes[stamp.Cause], stamp.Guard)}
	case wait > 0:
		return NodeState{State: Young, VotesIn: wait, Err: fmt.Errorf(
			"%w, so the restart guard keeps it from voting for %v more", causes[stamp.Cause], wait.Round(time.Millisecond))}
	}
	return NodeState{State: Voting}
}

// Trouble returns ErrNoQuorum with what is known to be wrong with each node.
func (s *Set) Trouble() *NodesError {
	err := &NodesError{set: s, kind: ErrNoQuorum}
	for _, state := range s.States(s.snapshot()) {
		err.causes = append(err.causes, state.Err)
	}
	return err
}

// Silence is Trouble for a caller that has waited in vain: a node that is not known to
// fail is said not to have answered.
func (s *Set) Silence() error {
	err := s.Trouble()
	if failures(err.causes) <= s.spare() {
		for i, cause := range err.causes {
			err.causes[i] = cmp.Or(cause, errNoAnswer)
		}
	}
	return err
}
