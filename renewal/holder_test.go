package renewal_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/renewal"
)

const (
	guard    = 30 * time.Second
	ttl      = 30 * time.Second
	interval = 10 * time.Second
	window   = 29_698 * time.Millisecond
	longHold = 10 * time.Minute
	// early is how far a renewal may be brought forward.
	early = 101 * time.Millisecond
)

var (
	renewed = renewal.Terms{TTL: ttl}

	errDown     = errors.New("nodes down")
	errUnlocked = errors.New("unlocked")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The ways in which the nodes answer a round.
func confirm(r renewal.Round) { _ = r.Won() }
func refuse(r renewal.Round)  { r.Failed(errDown) }
func ignore(renewal.Round)    {}

// A bubble is a watchdog in virtual time.
type bubble struct {
	*testing.T
	dog   *renewal.Watchdog
	stop  func() []renewal.Holder
	began time.Time
}

func inBubble(t *testing.T, test func(*bubble)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		dog := renewal.NewWatchdog(guard, longHold, func() {})
		b := &bubble{T: t, dog: dog, stop: sync.OnceValue(dog.Stop), began: time.Now()}
		defer b.stop()
		test(b)
	})
}

// reach moves time to at, from the start of the test, and lets the watchdog finish.
func (b *bubble) reach(at time.Duration) {
	time.Sleep(at - time.Since(b.began))
	synctest.Wait()
}

func (b *bubble) grant(terms renewal.Terms, answer func(renewal.Round)) *holder {
	h := &holder{began: b.began, answer: answer}
	require.True(b, b.dog.Watch(&h.Lease, h, terms, drift.Now()))
	return h
}

// A holder records what the watchdog asks of it.
type holder struct {
	renewal.Lease
	began time.Time

	mu     sync.Mutex
	answer func(renewal.Round)
	calls  []call
}

type call struct {
	method  string
	at, ttl time.Duration
	round   renewal.Round
	warning renewal.Warning
	err     error
}

func (h *holder) Confirm(r renewal.Round) {
	h.record(call{method: "Confirm", round: r, ttl: r.TTL})
	h.mu.Lock()
	answer := h.answer
	h.mu.Unlock()
	answer(r)
}

func (h *holder) Repair(ttl time.Duration) { h.record(call{method: "Repair", ttl: ttl}) }
func (h *holder) Ended(cause error)        { h.record(call{method: "Ended", err: cause}) }
func (h *holder) Trouble() error           { return nil }
func (h *holder) Warn(w renewal.Warning, err error) {
	h.record(call{method: "Warn", warning: w, err: err})
}

func (h *holder) record(c call) {
	c.at = time.Since(h.began)
	_ = h.Until() // would deadlock if the caller held the lease's lock
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, c)
}

func (h *holder) answerWith(answer func(renewal.Round)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answer = answer
}

func (h *holder) called(method string) []call {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.calls), func(c call) bool { return c.method != method })
}

func (h *holder) warned(w renewal.Warning) []call {
	return slices.DeleteFunc(h.called("Warn"), func(c call) bool { return c.warning != w })
}

func (h *holder) until() time.Duration {
	return h.Until().Sub(h.began)
}

// requireEnded checks that the holder was told once, at the given time, without asking.
func (b *bubble) requireEnded(h *holder, at time.Duration, cause error) {
	b.Helper()
	ends := h.called("Ended")
	require.Len(b, ends, 1)
	require.Equal(b, at, ends[0].at)
	require.ErrorIs(b, ends[0].err, cause)
	require.Equal(b, ends[0].err, h.Err())
	require.Equal(b, at, h.until())
}

func (b *bubble) requireBetween(low, d, high time.Duration) {
	b.Helper()
	require.GreaterOrEqual(b, d, low)
	require.LessOrEqual(b, d, high)
}

// gaps are the times from each call to the next.
func gaps(calls []call) (gaps []time.Duration) {
	for i, c := range calls[1:] {
		gaps = append(gaps, c.at-calls[i].at)
	}
	return gaps
}
