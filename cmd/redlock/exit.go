package main

import (
	"errors"
	"syscall"

	"github.com/quorumlock/quorumlock/redlock"
)

// The exit codes follow flock(1), sysexits.h, timeout(1) and the shell.
const (
	exitNo        = 1 // busy, not held, refused or not ready
	exitUsage     = 64
	exitNoQuorum  = 69
	exitOutput    = 74
	exitLost      = 75
	exitMaxHold   = 124
	exitCannotRun = 126
	exitNotFound  = 127
)

func signalCode(signal syscall.Signal) int {
	return 128 + int(signal)
}

// An exitError chooses the exit code. With no cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

// An interruptedError is the outcome of a run that got INT.
type interruptedError struct {
	outcome error
	// unseen means that only the command got it, since that had the terminal.
	unseen bool
}

func (i *interruptedError) Error() string { return i.outcome.Error() }
func (i *interruptedError) Unwrap() error { return i.outcome }

func exitCode(err error) int {
	if chosen, ok := errors.AsType[*exitError](err); ok {
		return chosen.code
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, redlock.ErrLost):
		return exitLost
	case errors.Is(err, redlock.ErrNoQuorum):
		return exitNoQuorum
	case errors.Is(err, redlock.ErrNotHeld):
		return exitNo
	default:
		return exitUsage
	}
}
