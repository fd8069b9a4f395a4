//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// A terminal is the controlling terminal, which only the process group in its
// foreground may read. Without one fd is -1, and no group is in the foreground.
type terminal struct {
	fd   int
	lent bool
}

func openTerminal() terminal {
	fd, _ := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	return terminal{fd: fd}
}

func (t *terminal) isOurs() bool {
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && foreground == syscall.Getpgrp()
}

// lendAtStart starts an interactive command in the foreground. In a pipeline
// another program may need the terminal, so the command gets it only if it asks.
func (t *terminal) lendAtStart(attributes *syscall.SysProcAttr) {
	if t.lent = isTerminal(os.Stdin) && isTerminal(os.Stdout) && t.isOurs(); t.lent {
		attributes.Foreground, attributes.Ctty = true, t.fd
	}
}

// lend reports whether it could put group in the foreground.
func (t *terminal) lend(group int) bool {
	if !t.isOurs() {
		return false
	}
	t.lent = true
	return unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
}

func (t *terminal) reclaim() {
	if t.lent {
		t.lent = false
		signal.Ignore(syscall.SIGTTOU) // or asking from the background would stop us
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, syscall.Getpgrp())
	}
}
