// Package drift is the time arithmetic of a lease: how much of a TTL a holder
// may rely on when clocks run at different rates, and how long a node that may
// have forgotten its locks must stay out of the vote.
package drift

import "time"

const (
	// rateDivisor allows a node's clock to gain 1% on a client's.
	rateDivisor = 100
	// rounding covers the millisecond resolution of Redis expiry, at both ends.
	rounding = 2 * time.Millisecond
)

// Margin is the most that a node's clock is assumed to gain on a client's over d.
func Margin(d time.Duration) time.Duration {
	return d/rateDivisor + rounding
}

// Outlast is how long a node must wait, by its own clock, to be sure that d has
// passed on every client's. For the restart guard, it is the node's voting age.
func Outlast(d time.Duration) time.Duration {
	return d + Margin(d)
}

// Window is how long a round that stored keys for ttl makes a lease valid,
// counted from before the round was sent. It never reaches guard, since a node
// that forgets the keys votes again after that long.
func Window(ttl, guard time.Duration) time.Duration {
	d := min(ttl, guard)
	return d - Margin(d)
}

// Cover is a TTL that still leaves d once its margin is taken off.
func Cover(d time.Duration) time.Duration {
	padded := d + rounding
	return padded + padded/(rateDivisor-1) + 1
}

// Interval is the time between renewals, which leaves two more chances before
// the window closes.
func Interval(ttl, guard time.Duration) time.Duration {
	return min(ttl, guard) / 3
}

// Milliseconds converts d for a node. It rounds up, so that a key never lasts
// less than was asked.
func Milliseconds(d time.Duration) int64 {
	return (d + time.Millisecond - 1).Milliseconds()
}
