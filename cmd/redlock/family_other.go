//go:build unix && !linux

package main

import (
	"errors"
	"os"
	"syscall"
)

// These systems hand orphans to init, so a family is only the command's process group.
func adoptOrphans()                     {}
func bindToParent(*syscall.SysProcAttr) {}

func ownProgram() (string, error) {
	return os.Executable()
}

func (f family) outlivesChildren() bool { return f.signal(0) }

// signal sends s to the group, and reports whether that has any member.
func (f family) signal(s syscall.Signal) bool {
	return f.group > 1 && !errors.Is(syscall.Kill(-f.group, s), syscall.ESRCH)
}
