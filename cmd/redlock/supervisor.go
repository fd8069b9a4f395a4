package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/quorumlock/quorumlock/cmd/internal/cli"
	"github.com/quorumlock/quorumlock/redlock"
)

const (
	// maxNap bounds how late we see what no signal announces.
	maxNap = 100 * time.Millisecond
	// minNap keeps a process that KILL does not end from costing a core.
	minNap = 2 * time.Millisecond
)

// limits are the flags that say when a job is stopped. The lease is not told of
// maxHold, since it must be renewed while the job stops.
type limits struct {
	maxHold, killAfter cli.Duration
	// leaveBehind ends the job with its command, if nothing has disturbed that.
	leaveBehind bool
}

// A supervisor sees to it that a job does not outlive its lease. A healthy lease
// always has about two thirds of its period left; one that is not renewed goes:
//
//	renewed      renewal due     TERM       KILL  end of validity
//	   |--------------|------------|-- grace --|-- margin --|
type supervisor struct {
	limits
	lease         *redlock.Lease
	job           *job
	state         jobState
	grace, margin time.Duration

	began    time.Time
	deadline time.Time // for KILL, unless the lease is renewed
	killAt   time.Time // zero until the job has been told to stop
	verdict  error     // why it was told, if that overrules its exit code
	relayed  map[os.Signal]bool
}

// newSupervisor takes the period for which one renewal makes lease valid.
func newSupervisor(lease *redlock.Lease, period time.Duration, l limits) *supervisor {
	margin := min(period/10, time.Second)
	return &supervisor{
		limits: l, lease: lease, relayed: map[os.Signal]bool{},
		margin: margin, grace: min(l.killAfter.Duration, period/3-margin),
		began: time.Now(), deadline: lease.Until().Add(-margin),
	}
}

// run starts cmd, and returns when it and all that it started are gone.
func (s *supervisor) run(cmd *exec.Cmd, signals <-chan os.Signal) (err error) {
	if s.followLease(); s.verdict != nil {
		return s.verdict
	}
	if s.job, err = startJob(cmd, s.deadline); err != nil {
		return cannotRun(err)
	}
	defer s.job.close()
	lost := s.lease.Context().Done()
	for {
		select {
		case received := <-signals:
			s.relayed[received] = true
			s.job.signal(received)
		case <-lost:
			lost = nil
		case <-s.job.changed:
		case <-time.After(s.nap()):
		}
		s.state = s.job.poll()
		s.followLease()
		s.job.killBy(s.deadline)
		s.enforce()
		if s.state.Gone || s.state.Exited && s.leaveBehind && s.killAt.IsZero() {
			return cmp.Or[error](s.verdict, &exitError{code: s.state.Code})
		}
	}
}

// noteInterruption wraps the outcome of a job that got INT.
func (s *supervisor) noteInterruption(outcome error) error {
	if relayed := s.relayed[syscall.SIGINT]; relayed || s.state.Interrupted {
		return &interruptedError{outcome, !relayed}
	}
	return outcome
}

// followLease moves the deadline with the renewals. A lease that is lost early
// keeps its last deadline, since no rival gets the lock before that. A deadline
// that has passed stays too: the job may have been killed for it.
func (s *supervisor) followLease() {
	until, lost := s.lease.Until(), s.lease.Err()
	if lost == nil && timeUntil(s.deadline) > 0 {
		s.deadline = until.Add(-s.margin)
	}
	if lost == nil && timeUntil(s.deadline) <= s.grace {
		lost = fmt.Errorf("%w: %q was not renewed in time, so the command was stopped", redlock.ErrLost, s.lease.Names()[0])
	}
	s.verdict = cmp.Or(s.verdict, lost)
}

// enforce sends TERM and KILL when they are due.
func (s *supervisor) enforce() {
	if s.state.Gone {
		return
	}
	if s.verdict == nil && s.maxHold.Duration > 0 && time.Since(s.began) >= s.maxHold.Duration {
		s.verdict = &exitError{exitMaxHold, fmt.Errorf("the command was stopped after --max-hold %v", s.maxHold.Duration)}
	}
	// What an interrupted command leaves behind would hold the lock for good.
	abandoned := s.state.Exited && (s.state.Signal != 0 || s.state.Interrupted || len(s.relayed) > 0)
	if s.killAt.IsZero() && (s.verdict != nil || abandoned) {
		s.killAt = time.Now().Add(s.killAfter.Duration)
		if !s.relayed[syscall.SIGTERM] { // Many programs take a second TERM for KILL.
			s.job.signal(syscall.SIGTERM)
		}
	}
	if !s.killAt.IsZero() && s.untilKill() <= 0 {
		s.job.signal(syscall.SIGKILL)
	}
}

func (s *supervisor) untilKill() time.Duration {
	return min(time.Until(s.killAt), timeUntil(s.deadline))
}

// nap is how long nothing is due.
func (s *supervisor) nap() time.Duration {
	due := timeUntil(s.deadline) - s.grace
	if !s.killAt.IsZero() {
		due = s.untilKill()
	} else if s.maxHold.Duration > 0 {
		due = min(due, s.maxHold.Duration-time.Since(s.began))
	}
	return max(min(due, s.margin, maxNap), minNap)
}

// timeUntil goes by the wall clock too, since a suspend stops the monotonic one.
func timeUntil(t time.Time) time.Duration {
	return min(time.Until(t), time.Until(t.Round(0)))
}

// A jobState is how far a command and its family have got.
type jobState struct {
	Exited bool           // the command itself
	Code   int            // its exit code, or 128 + Signal
	Signal syscall.Signal // what killed it, if anything did
	// Interrupted means that Ctrl-C was typed while the command had the terminal.
	Interrupted bool
	// Gone means that all that the command started has ended too. It implies Exited.
	Gone bool
}
