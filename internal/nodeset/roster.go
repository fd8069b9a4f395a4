package nodeset

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/roster"
	"github.com/quorumlock/quorumlock/quorum"
)

const (
	// reviewEvery is the least time between two looks at a roster that has not changed.
	reviewEvery = 3 * time.Second
	// maxStagger spreads out the clients that all see the same node restart.
	maxStagger = 500 * time.Millisecond
)

var errOvertaken = errors.New("another client changed the roster at the same time")

// keepRoster seats the nodes of the list, whenever that is needed and allowed (R5).
func (s *Set) keepRoster(ctx context.Context) {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: min(reviewEvery, s.config.Guard/4), Multiplier: 2, RandomizationFactor: 0.5,
	}
	routine := time.NewTicker(reviewEvery + rand.N(reviewEvery))
	defer routine.Stop()
	// A process may not live long, so its first change does not wait.
	for stagger := time.Duration(0); ; stagger = rand.N(min(maxStagger, s.config.Guard/32) + 1) {
		for due := false; !due; due = due || s.needsChange() {
			select {
			case <-ctx.Done():
				return
			case <-s.review:
			case <-routine.C:
				pauses.Reset()
				due = s.reviewOutsiders()
			}
		}
		if !node.Sleep(ctx, stagger, nil) {
			return
		}
		if s.exclusively(ctx, s.reseat) != nil || s.needsChange() {
			signal(s.review)
		}
		if !node.Sleep(ctx, pauses.NextBackOff(), nil) {
			return
		}
	}
}

func (s *Set) needsChange() bool {
	stamps, _ := s.snapshot()
	view := s.viewOf(stamps)
	core := view.Consent(view.Answered())
	return core != 0 && view.Plan(core, 0).Needed
}

// reviewOutsiders redials the retired nodes, whose addresses may have moved on. It
// reports whether some node refuses this client, which a change may cure (R11).
func (s *Set) reviewOutsiders() bool {
	stamps, failures := s.snapshot()
	for i, stamp := range stamps {
		if stamp.Standing != nil && stamp.Roster().Retired() {
			s.nodes[i].Redial()
		}
	}
	return slices.ContainsFunc(failures, node.Permanent) && s.Shortfall(failures) == nil
}

// exclusively keeps a client's own changes from competing with each other.
func (s *Set) exclusively(ctx context.Context, change func(context.Context) error) error {
	select {
	case s.changing <- struct{}{}:
		defer func() { <-s.changing }()
		return change(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Set) reseat(ctx context.Context) error {
	stamps, _, _ := s.look(ctx, s.graceForLook)
	view := s.viewOf(stamps)
	core := view.Consent(view.Answered())
	// Nodes that have no roster yet keep the guard that most of them have.
	otherGuard := 0
	for _, stamp := range stamps {
		if stamp.Standing != nil && stamp.Guard != s.config.Guard {
			otherGuard++
		}
	}
	change := view.Plan(core, rand.Uint32())
	if core == 0 || (!change.Needed && otherGuard == 0) || view.Answered().Len()-otherGuard < s.Majority() && view.Founding() {
		return nil
	}
	if err := s.volunteer(ctx, stamps, core); err != nil {
		return err
	}
	if _, consented, err := s.propose(ctx, stamps, change, view.Guard); err != nil || !consented {
		return errors.Join(err, errOvertaken)
	}
	s.commit(ctx, stamps, change, 0)
	return nil
}

// volunteer has one node choose among the clients that all see the same need. Safety does
// not rest on that, but a fleet would otherwise bury the nodes in competing proposals.
func (s *Set) volunteer(ctx context.Context, stamps []node.Stamp, core quorum.Set) error {
	judge := slices.MinFunc(slices.Collect(core.Nodes()), func(a, b int) int { return cmp.Compare(stamps[a].ID, stamps[b].ID) })
	return s.nodes[judge].Borrow(ctx, func(conn node.Conn) error {
		now, chosen, err := conn.Volunteer(s.config.Client, min(maxStagger, s.config.Guard/16)+8*s.RoundTrip())
		// A plan from before another client's change could take back the seats that it gave.
		if err == nil && (!chosen || now.Roster().Newest() != stamps[judge].Roster().Newest()) {
			return &node.RefusedError{Cause: errOvertaken.Error()}
		}
		return err
	})
}

// ask runs call on the connections that the locks use, so that a change is about the
// servers that this client's locks reach.
func (s *Set) ask(ctx context.Context, some quorum.Set, grace grace, call func(int, node.Conn) (node.Stamp, error)) ([]node.Stamp, []error) {
	stamps, failures := gather(ctx, s, some, grace, func(ctx context.Context, i int) (stamp node.Stamp, err error) {
		err = s.nodes[i].Borrow(ctx, func(conn node.Conn) (err error) {
			stamp, err = call(i, conn)
			return err
		})
		return stamp, err
	})
	s.dropTwins(stamps, failures)
	return stamps, failures
}

// graceForLook leaves time for the farthest node. One that misses the changes is left with
// a roster that the others no longer cover, and its vote is then lost (R2).
func (s *Set) graceForLook(quorum.Set, time.Duration) time.Duration {
	return min(stragglerGrace, s.config.Guard/8) + 2*s.LongestTrip()
}

// look reads every node, and reports whether some server has only just started.
func (s *Set) look(ctx context.Context, grace grace) (_ []node.Stamp, _ []error, started bool) {
	fresh := make(chan struct{}, len(s.nodes))
	stamps, failures := s.ask(ctx, s.All(), grace, func(_ int, conn node.Conn) (node.Stamp, error) {
		stamp, uptime, err := conn.Look()
		if err == nil && uptime >= 0 && uptime <= 2*time.Second {
			fresh <- struct{}{}
		}
		return stamp, err
	})
	return stamps, failures, len(fresh) > 0
}

// propose brings the newcomers up to date, and asks the nodes that were looked at to add
// the roster (R6). It returns the stamps of those that did, and whether that passes (R7).
func (s *Set) propose(ctx context.Context, looked []node.Stamp, change roster.Change, guard time.Duration) (_ []node.Stamp, consented bool, _ error) {
	if err := s.catchUp(ctx, looked, change); err != nil {
		return nil, false, err
	}
	stamps, _ := s.ask(ctx, s.viewOf(looked).Answered(), nil, func(i int, conn node.Conn) (node.Stamp, error) {
		return conn.Propose(looked[i].ID, change.Roster)
	})
	view := s.viewOf(stamps)
	view.Guard = guard
	var accepted quorum.Set
	for i, stamp := range stamps {
		if stamp.Standing != nil && stamp.ID == looked[i].ID && stamp.Roster().Newest() == change.Number {
			accepted |= quorum.Only(i)
		} else {
			stamps[i] = node.Stamp{}
		}
	}
	return stamps, view.Consent(accepted) != 0, nil
}

// commit is R8. Nodes that miss it are brought along by a later change.
func (s *Set) commit(ctx context.Context, looked []node.Stamp, change roster.Change, floor int64) []error {
	_, failures := s.ask(ctx, s.viewOf(looked).Answered(), nil, func(i int, conn node.Conn) (node.Stamp, error) {
		stamp, err := conn.Commit(looked[i].ID, change.Roster, floor)
		if err == nil && stamp.ID != looked[i].ID {
			err = errors.New("it has restarted meanwhile")
		}
		return stamp, err
	})
	return failures
}
