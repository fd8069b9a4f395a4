package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// maxNap bounds how late the supervisor sees what no signal announces.
const maxNap = 100 * time.Millisecond

// A supervisor sees to it that a job does not outlive its lease. A healthy lease
// always has about two thirds of its period left; one that is not renewed goes:
//
//	renewed      renewal due     TERM       KILL  end of validity
//	   |--------------|------------|-- grace --|-- margin --|
type supervisor struct {
	lease              *redlock.Lease
	job                *job
	grace, margin      time.Duration
	maxHold, killAfter time.Duration

	began    time.Time
	deadline time.Time // for KILL, unless the lease is renewed
	killAt   time.Time // zero until the job has been told to stop
	verdict  error     // why it was told, if that overrules its exit code
	// signalled is the last relayed signal that asks a program to end.
	signalled os.Signal
}

// newSupervisor takes the period for which one renewal makes lease valid.
func newSupervisor(lease *redlock.Lease, period, maxHold, killAfter time.Duration) *supervisor {
	margin := min(period/10, time.Second)
	return &supervisor{
		lease: lease, maxHold: maxHold, killAfter: killAfter,
		margin: margin, grace: min(killAfter, period/3-margin),
		began: time.Now(), deadline: lease.Until().Add(-margin),
	}
}

// run starts cmd, and returns when it and the rest of its process group are gone.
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
			s.relay(received)
		case <-lost:
			lost = nil
		case <-s.job.changed:
		case <-time.After(s.nap()):
		}
		state := s.job.poll()
		if s.followLease(); state.gone {
			return cmp.Or[error](s.verdict, &exitError{code: state.code})
		}
		s.job.killBy(s.deadline)
		s.enforce(state)
	}
}

func (s *supervisor) relay(received os.Signal) {
	s.job.signal(received)
	switch received {
	case syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP:
		s.signalled = received
	}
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
func (s *supervisor) enforce(state jobState) {
	if s.verdict == nil && s.maxHold > 0 && time.Since(s.began) >= s.maxHold {
		s.verdict = &exitError{exitMaxHold, fmt.Errorf("the command was stopped after --max-hold %v", s.maxHold)}
	}
	// What an interrupted command leaves behind would hold the lock for good.
	abandoned := state.exited && (state.bySignal || s.signalled != nil)
	if s.killAt.IsZero() && (s.verdict != nil || abandoned) {
		s.killAt = time.Now().Add(s.killAfter)
		if s.signalled != syscall.SIGTERM { // many programs take a second TERM for KILL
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
	} else if s.maxHold > 0 {
		due = min(due, s.maxHold-time.Since(s.began))
	}
	return max(min(due, s.margin, maxNap), time.Millisecond)
}

// timeUntil goes by the wall clock too, since a suspend stops the monotonic one.
func timeUntil(t time.Time) time.Duration {
	return min(time.Until(t), time.Until(t.Round(0)))
}

// A jobState is how far a command and its process group have got.
type jobState struct {
	exited, bySignal bool // the command itself
	code             int
	gone             bool // the rest of its group as well
}
