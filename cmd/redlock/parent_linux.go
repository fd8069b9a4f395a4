package main

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// The death signal is tied to threads: the one that starts the launcher, and the
// launcher's first, which must be the one to become the command.
func init() { runtime.LockOSThread() }

// bindToParent has the kernel kill the command with this process, and hand its
// orphans over: in a container nobody else may reap them, and a zombie keeps its
// group alive.
func bindToParent(attributes *syscall.SysProcAttr) {
	attributes.Pdeathsig = syscall.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// ownProgram works even after an upgrade has replaced the file.
func ownProgram() (string, error) {
	return "/proc/self/exe", nil
}
