package node

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Each callSpacing of the round trip allows a call under way. For a shorter time, it is
	// cheaper to wait for the next batch than to make a call of one's own.
	callSpacing = 250 * time.Microsecond
	maxCalls    = 64
	// minSamples keeps a slow first call from passing for a slow link.
	minSamples = 4
	// A near node whose calls keep taking as long as lagging has become either far or busy.
	// Many small calls would keep it busy, so it gets more than laggingCalls only for work that presses.
	lagging      = 10 * time.Millisecond
	laggingCalls = 4
)

// timing is what the calls so far say of a node's distance and clock.
type timing struct {
	mu      sync.Mutex
	samples int
	lagged  int           // calls in a row
	fastest time.Duration // on this connection; load cannot inflate it

	calls, usual, latest, offset atomic.Int64
	heard                        atomic.Bool // offset has been measured
	lags                         atomic.Bool
}

func (t *timing) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.samples, t.lagged = 0, 0
	t.calls.Store(0)
	t.lags.Store(false)
	t.usual.Store(0)
	t.latest.Store(0)
}

func (t *timing) record(sent, clock, received time.Time) {
	took := received.Sub(sent)
	t.mu.Lock()
	defer t.mu.Unlock()
	usual := time.Duration(t.usual.Load())
	if t.samples++; t.samples == 1 {
		t.fastest, usual = took, took
	}
	t.fastest = min(t.fastest, took)
	t.latest.Store(int64(took))
	t.usual.Store(int64(usual + (min(took, 4*usual+time.Millisecond)-usual)/4))
	if t.lagged++; took < lagging {
		t.lagged = 0
	}
	t.lags.Store(t.lagged >= minSamples)
	if t.samples >= minSamples {
		t.calls.Store(min(int64(t.fastest/callSpacing), maxCalls))
	}
	// The node read its clock between sent and received. The offset moves only as
	// far as that forces it, so it stays zero while the clocks agree.
	offset := time.Duration(t.offset.Load())
	t.offset.Store(int64(min(max(offset, clock.Sub(received)), clock.Sub(sent)+time.Microsecond)))
	t.heard.Store(true)
}

// clock returns the node's time at now, or zero if that is not known.
func (t *timing) clock(now time.Time) time.Time {
	if !t.heard.Load() {
		return time.Time{}
	}
	return now.Add(time.Duration(t.offset.Load()))
}

// window is how many calls may be under way at once, with or without work that presses.
func (t *timing) window(pressed bool) int {
	switch {
	case !t.lags.Load():
		return max(int(t.calls.Load()), 1)
	case !pressed:
		return max(int(t.calls.Load()), laggingCalls)
	default:
		return maxCalls
	}
}

// RoundTrip is how long the node's calls have lately taken, or zero if it is down.
func (n *Node) RoundTrip() time.Duration {
	return time.Duration(n.timing.usual.Load())
}

// LongestTrip is RoundTrip, or the latest call's time if that was longer. The average
// is slow to follow a link that has become slower.
func (n *Node) LongestTrip() time.Duration {
	return max(n.RoundTrip(), time.Duration(n.timing.latest.Load()))
}

// ClockOffset is how far the node's clock is known to be ahead of the client's. It
// reports false if the node has never answered.
func (n *Node) ClockOffset() (time.Duration, bool) {
	return time.Duration(n.timing.offset.Load()), n.timing.heard.Load()
}
