//go:build unix && !linux

package main

import (
	"os"
	"syscall"
)

// bindToParent leaves it to the warden.
func bindToParent(*syscall.SysProcAttr) {}

func ownProgram() (string, error) {
	return os.Executable()
}
