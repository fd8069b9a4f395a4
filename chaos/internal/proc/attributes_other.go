//go:build !linux

package proc

import "syscall"

// With no death signal, the child stays in our group so that Ctrl-C reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }
