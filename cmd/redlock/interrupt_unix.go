//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// A witness is an idle process in the command's group, which Ctrl-C kills. It is the
// only way to learn of a key that the command catches.
type witness struct {
	pid         int // 0 unless it is running
	interrupted bool
}

// join leaves the witness out if it cannot start. Then only the command's death tells of the key.
func (w *witness) join(group int) {
	if w.pid != 0 {
		return
	}
	// The witness inherits this, and so survives every other signal of the group.
	signal.Ignore(syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
		syscall.SIGTSTP, syscall.SIGTTIN)
	cmd := exec.Command("sleep", "2147483647")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	bindToParent(cmd.SysProcAttr)
	if cmd.Start() == nil {
		w.pid = cmd.Process.Pid
	}
}

func (w *witness) record(pid int, status syscall.WaitStatus) {
	if pid == w.pid && !status.Stopped() {
		w.pid, w.interrupted = 0, w.interrupted || status.Signal() == syscall.SIGINT
	}
}

// dismiss reports whether the witness saw Ctrl-C.
func (w *witness) dismiss() bool {
	if w.pid != 0 {
		var status syscall.WaitStatus
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(w.pid, &status, 0, nil)
		w.record(w.pid, status)
	}
	return w.interrupted
}

// passOn ends this process with INT where a shell expects that. A shell stops its script
// only if it gets the signal itself, and bash only if its child dies of it too.
func (i *interruptedError) passOn() {
	group := syscall.Getpgrp()
	inScript := group != os.Getpid() && openTerminal(group).isHome()
	target := os.Getpid()
	switch {
	case os.Getpid() == 1 || signal.Ignored(syscall.SIGINT): // The signal would not end us.
		return
	case inScript && i.unseen:
		target = -group
	case !inScript && exitCode(i.outcome) != signalCode(syscall.SIGINT): // The command chose its own code.
		return
	}
	signal.Reset(syscall.SIGINT)
	_ = syscall.Kill(target, syscall.SIGINT)
	time.Sleep(time.Second) // Another thread may be the one to get the signal.
}
