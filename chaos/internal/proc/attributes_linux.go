package proc

import "syscall"

// A group of its own keeps Ctrl-C from the child, so that the parent ends it in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
