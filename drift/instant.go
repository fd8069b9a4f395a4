package drift

import "time"

// An Instant is a moment on both of a client's clocks. The monotonic clock stops
// while the machine is suspended and the wall clock can be set back, so elapsed
// time is whichever of the two has moved further.
type Instant struct {
	monotonic time.Time
	wall      time.Duration // since the Unix epoch
}

// Now reads the clocks.
func Now() Instant {
	now := time.Now()
	return Instant{monotonic: now, wall: time.Duration(now.UnixNano())}
}

// Add returns the instant d after i.
func (i Instant) Add(d time.Duration) Instant {
	return Instant{monotonic: i.monotonic.Add(d), wall: i.wall + d}
}

// Since is the time that has elapsed from earlier to i.
func (i Instant) Since(earlier Instant) time.Duration {
	return max(i.monotonic.Sub(earlier.monotonic), i.wall-earlier.wall)
}

// Leap is how much further the wall clock has moved than the monotonic one since
// earlier: the length of a suspend, or of a step forward.
func (i Instant) Leap(earlier Instant) time.Duration {
	return i.Since(earlier) - i.monotonic.Sub(earlier.monotonic)
}

// Until is the time that is left from i to deadline.
func (i Instant) Until(deadline Instant) time.Duration {
	return -i.Since(deadline)
}

// Reached reports whether either clock is at or past deadline.
func (i Instant) Reached(deadline Instant) bool {
	return i.Since(deadline) >= 0
}

// Before orders instants by the monotonic clock, which alone is a total order.
func (i Instant) Before(other Instant) bool {
	return i.monotonic.Before(other.monotonic)
}

// Truncate moves i back to a multiple of grid, so that nearby instants coincide.
func (i Instant) Truncate(grid time.Duration) Instant {
	return i.Add(-(i.wall % grid))
}

// Time returns i as a time with a monotonic reading.
func (i Instant) Time() time.Time {
	return i.monotonic
}

// UnixMicro is the wall clock at i.
func (i Instant) UnixMicro() int64 {
	return i.wall.Microseconds()
}

// Later returns whichever of a and b comes last.
func Later(a, b Instant) Instant {
	if a.Before(b) {
		return b
	}
	return a
}
