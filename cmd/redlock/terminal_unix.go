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
	home int // the process group of `run`
}

func openTerminal(home int) terminal {
	fd, _ := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	return terminal{fd, home}
}

func (t terminal) isHome() bool {
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && foreground == t.home
}

// lendAtStart reports whether the command will start in the foreground. In a pipeline
// another program may need the terminal, so the command gets it only if it asks.
func (t terminal) lendAtStart(attributes *syscall.SysProcAttr) bool {
	if isTerminal(os.Stdin) && isTerminal(os.Stdout) && t.isHome() {
		attributes.Foreground, attributes.Ctty = true, t.fd
	}
	return attributes.Foreground
}

// lend reports whether it could put group in the foreground.
func (t terminal) lend(group int) bool {
	return t.isHome() && t.giveTo(group)
}

func (t terminal) reclaim() { t.giveTo(t.home) }

func (t terminal) giveTo(group int) bool {
	signal.Ignore(syscall.SIGTTOU) // Asking from the background would stop us.
	return unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
}
