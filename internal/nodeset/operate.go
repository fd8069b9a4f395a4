package nodeset

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/roster"
	"github.com/quorumlock/quorumlock/quorum"
)

const (
	// maxOvertaken is how often an operator's change is tried while others get there first.
	maxOvertaken = 20
	// redialTime is how long a running client may take to find a server that has restarted.
	redialTime = 400 * time.Millisecond
)

// ErrRestarted is why Init refuses nodes that are not new.
var ErrRestarted = errors.New("a running client knew these nodes before they forgot their locks, and may hold one")

// insist repeats an operator's change until no other gets in its way.
func (s *Set) insist(ctx context.Context, change func(context.Context) error) error {
	for tries := 1; ; tries++ {
		err := s.exclusively(ctx, change)
		if !errors.Is(err, errOvertaken) || tries == maxOvertaken {
			return err
		}
		if !node.Sleep(ctx, rand.N(time.Duration(tries)*(5*time.Millisecond+s.RoundTrip())), nil) {
			return context.Cause(ctx)
		}
	}
}

// Init ends the restart guard if all nodes are young and none is known to have had an
// earlier life (R12). With force it does so on whichever nodes answer, whatever they are.
func (s *Set) Init(ctx context.Context, force bool) error {
	listened := force
	return s.insist(ctx, func(ctx context.Context) error {
		// A program that starts beside a node that is down has nothing to wait or to ask for.
		stamps, failures, started := s.look(ctx, s.graceForLook)
		if view := s.viewOf(stamps); !force && view.Quorum(view.Answered()&^view.Young()) {
			return nil
		} else if slices.Contains(failures, errStraggler) {
			stamps, failures, started = s.look(ctx, nil)
		}
		if !listened && started && s.viewOf(stamps).Young() == s.All() {
			listened = node.Sleep(ctx, redialTime, nil)
			stamps, failures, _ = s.look(ctx, nil)
		}
		if err := s.Shortfall(failures); err != nil {
			return err
		}
		if force {
			return s.forceInit(ctx, stamps, failures)
		}
		if unread := (&NodesError{set: s, kind: ErrNoQuorum, causes: failures}); unread.Failed() {
			return fmt.Errorf("it must read every node, since any of them may remember a lock: %w", unread)
		}
		return s.init(ctx, stamps)
	})
}

func (s *Set) init(ctx context.Context, stamps []node.Stamp) error {
	view := s.viewOf(stamps)
	if view.Young() != s.All() {
		if !slices.ContainsFunc(stamps, func(stamp node.Stamp) bool { return stamp.Guard == s.config.Guard }) {
			return fmt.Errorf("%w: %s: %w", ErrNoQuorum, s.Name(0), node.OtherGuard(stamps[0].Guard, s.config.Guard))
		}
		return s.Misfit(stamps)
	}
	if slices.ContainsFunc(stamps, told) {
		return ErrRestarted
	}
	for i, stamp := range stamps {
		// An earlier master, or a holder that has yet to notice, may still be running.
		if stamp.Cause != node.Empty && stamp.Cause != node.Restart {
			return fmt.Errorf("%s is not new: %w", s.Name(i), causes[stamp.Cause])
		}
	}
	// Nothing has been granted under the guard that the nodes have so far.
	view.Guard = roster.AnyGuard
	core := view.Consent(s.All())
	if core == 0 {
		return s.Misfit(stamps)
	}
	change := view.Plan(core, rand.Uint32())
	change.Guard = s.config.Guard
	accepted, consented, err := s.propose(ctx, stamps, change, roster.AnyGuard)
	// The first look is not enough, since its answers may be far apart in time.
	if err != nil || !consented || s.viewOf(accepted).Young() != s.All() || slices.ContainsFunc(accepted, told) {
		return errors.Join(err, errOvertaken)
	}
	return s.missed(s.commit(ctx, stamps, change, s.initFloor()))
}

func (s *Set) forceInit(ctx context.Context, stamps []node.Stamp, failures []error) error {
	change := s.viewOf(stamps).Plan(0, rand.Uint32())
	if err := s.overrule(ctx, stamps, change); err != nil {
		return err
	}
	for i, err := range s.commit(ctx, stamps, change, s.initFloor()) {
		failures[i] = errors.Join(failures[i], err)
	}
	return s.missed(failures)
}

// overrule proposes a change without asking for consent.
func (s *Set) overrule(ctx context.Context, stamps []node.Stamp, change roster.Change) error {
	accepted, _, err := s.propose(ctx, stamps, change, roster.AnyGuard)
	if err != nil || s.viewOf(accepted).Answered() != s.viewOf(stamps).Answered() {
		return errors.Join(err, errOvertaken)
	}
	return nil
}

// initFloor is above every token that the nodes can have accepted so far.
func (s *Set) initFloor() int64 {
	return s.Time(drift.Now()) + s.config.Guard.Microseconds()/2
}

func (s *Set) missed(failures []error) error {
	if missed := (&NodesError{set: s, causes: failures}); missed.Failed() {
		return fmt.Errorf("it did not reach %w", missed)
	}
	return nil
}

// Resize makes target the members of the roster (R10). The set's list must have the old
// members too, unless force is the operator's word that those have stopped.
func (s *Set) Resize(ctx context.Context, target quorum.Set, force bool) error {
	return s.insist(ctx, func(ctx context.Context) error {
		stamps, failures, _ := s.look(ctx, nil)
		view, unfit := s.viewOf(stamps), &NodesError{set: s, kind: ErrNoQuorum, causes: make([]error, len(stamps))}
		for i := range target.Nodes() {
			if unfit.causes[i] = failures[i]; !force && view.Young().Has(i) {
				wait := time.Duration(stamps[i].VotesFrom-stamps[i].Now) * time.Microsecond
				unfit.causes[i] = fmt.Errorf("its restart guard runs for %v more", wait.Round(time.Millisecond))
			}
		}
		if unfit.Failed() {
			return fmt.Errorf("every member must answer, and be past its restart guard: %w", unfit)
		}
		change, err := s.planResize(ctx, stamps, failures, target, force)
		if err != nil {
			return err
		}
		return s.Shortfall(s.commit(ctx, stamps, change, 0))
	})
}

func (s *Set) planResize(ctx context.Context, stamps []node.Stamp, failures []error, target quorum.Set, force bool) (roster.Change, error) {
	view := s.viewOf(stamps)
	if force {
		change := view.Resize(0, target, rand.Uint32())
		return change, s.overrule(ctx, stamps, change)
	}
	core := view.Consent(view.Answered())
	if core == 0 {
		return roster.Change{}, errors.Join(s.Misfit(stamps), s.Shortfall(failures))
	}
	if highest, _ := view.Highest(core); highest.Number == "" {
		return roster.Change{}, errors.New("the nodes have no roster yet; run a client or `redlock doctor --wait` with the old list first")
	}
	change := view.Resize(core, target, rand.Uint32())
	if _, consented, err := s.propose(ctx, stamps, change, view.Guard); err != nil || !consented {
		return change, errors.Join(err, errOvertaken)
	}
	return change, nil
}
