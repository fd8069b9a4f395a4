//go:build !darwin

package chaos

import "golang.org/x/sys/unix"

// runtimeClock is the clock behind Go's monotonic time.
const runtimeClock = unix.CLOCK_MONOTONIC
