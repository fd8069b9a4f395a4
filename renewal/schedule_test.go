package renewal_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/renewal"
)

func TestRenewsThreeTimesInTheTTLOrTheGuard(t *testing.T) {
	for _, ttl := range []time.Duration{10 * time.Millisecond, 6 * time.Second, guard, time.Hour} {
		t.Run(ttl.String(), func(t *testing.T) {
			inBubble(t, func(b *bubble) {
				interval := min(ttl, guard) / 3
				h := b.grant(renewal.Terms{TTL: ttl}, confirm)
				b.reach(30 * interval)
				rounds := h.called("Confirm")
				require.GreaterOrEqual(b, len(rounds), 30)
				for _, gap := range append(gaps(rounds), rounds[0].at) {
					b.requireBetween(interval*9/10, gap, interval)
				}
				last := rounds[len(rounds)-1]
				require.Equal(b, ttl, last.ttl)
				require.Equal(b, last.at+drift.Window(ttl, guard), h.until())
				require.NoError(b, h.Err())
				require.Empty(b, h.called("Warn"))
			})
		})
	}
}

func TestFailedRoundsBackOffUntilTheLeaseLapses(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, refuse)
		b.reach(time.Minute)
		b.requireEnded(h, window, renewal.ErrLost)
		require.ErrorContains(b, h.Err(), errDown.Error())
		require.NotErrorIs(b, h.Err(), errDown, "a loss is not a failure to try again after")

		rounds := h.called("Confirm")
		delays := gaps(rounds)
		b.requireBetween(50*time.Millisecond, delays[0], 151*time.Millisecond)
		b.requireBetween(500*time.Millisecond, delays[len(delays)-1], 1501*time.Millisecond)
		require.LessOrEqual(b, slices.Max(delays), 1501*time.Millisecond)
		b.requireBetween(window-1501*time.Millisecond, rounds[len(rounds)-1].at, window)

		failures := h.warned(renewal.RenewalFailed)
		require.Len(b, failures, len(rounds))
		require.ErrorIs(b, failures[0].err, errDown)
	})
}

func TestWonRetryResetsTheBackoffAndTheWarning(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, refuse)
		b.reach(25 * time.Second)
		failed := len(h.called("Confirm"))
		h.answerWith(confirm)
		b.reach(27 * time.Second)
		h.answerWith(refuse)
		b.reach(2 * time.Minute)

		rounds := h.called("Confirm")[failed:]
		won := rounds[0].at
		b.requireBetween(interval-early, gaps(rounds)[0], interval)
		require.LessOrEqual(b, gaps(rounds)[1], 151*time.Millisecond)
		b.requireEnded(h, won+window, renewal.ErrLost)

		low := h.warned(renewal.ValidityLow)
		require.Len(b, low, 2)
		require.Equal(b, []time.Duration{window - interval, won + window - interval}, []time.Duration{low[0].at, low[1].at})
	})
}

func TestUnansweredRoundsAreSentAgain(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, ignore)
		b.reach(time.Minute)
		rounds := h.called("Confirm")
		require.Equal(b, slices.Repeat([]time.Duration{2 * time.Second}, 9), gaps(rounds))
		require.Len(b, h.warned(renewal.RenewalFailed), 9)
		b.requireEnded(h, window, renewal.ErrLost)
		require.ErrorContains(b, h.Err(), "no majority has answered")
	})
}

func TestRepairFollowsTheGrantAndTheReturnOfANode(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, confirm)
		b.reach(time.Second)
		b.dog.RepairAll()
		b.reach(time.Minute)
		repairs := h.called("Repair")
		require.Len(b, repairs, 2)
		b.requireBetween(49*time.Millisecond, repairs[0].at, 100*time.Millisecond)
		b.requireBetween(time.Second, repairs[1].at, 1100*time.Millisecond)
		require.Equal(b, []time.Duration{ttl, ttl}, []time.Duration{repairs[0].ttl, repairs[1].ttl})
	})
}

func TestARepairThatIsDueWithARoundIsLeftToIt(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, ignore)
		b.reach(interval + time.Second)
		h.RepairIn(h.called("Confirm")[0].at + 2*time.Second - (interval + time.Second))
		b.reach(interval + 3*time.Second)
		require.Len(b, h.called("Confirm"), 2)
		require.Len(b, h.called("Repair"), 1, "only the one after the grant")
	})
}

func TestLongHoldIsReportedOnce(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, confirm)
		b.reach(3 * longHold)
		require.Equal(b, []call{{method: "Warn", warning: renewal.LongHold, at: longHold}}, h.called("Warn"))
		require.NoError(b, h.Err())
	})
}

func TestFixedLeaseWithinTheGuardIsLeftAlone(t *testing.T) {
	for _, d := range []time.Duration{time.Second, guard} {
		inBubble(t, func(b *bubble) {
			h := b.grant(renewal.Terms{TTL: d, Fixed: true}, confirm)
			b.reach(time.Minute)
			require.Empty(b, h.called("Confirm"))
			require.Empty(b, h.called("Warn"))
			repair := h.called("Repair")[0]
			require.Equal(b, d, repair.at+repair.ttl)
			b.requireEnded(h, drift.Window(d, guard), renewal.ErrLost)
			require.ErrorContains(b, h.Err(), "fixed lease ran out")
		})
	}
}

func TestFixedLeaseBeyondTheGuardIsConfirmedButNotProlonged(t *testing.T) {
	const d = 95 * time.Second
	inBubble(t, func(b *bubble) {
		h := b.grant(renewal.Terms{TTL: d, Fixed: true}, confirm)
		require.Equal(b, window, h.until())
		b.reach(2 * d)
		rounds := h.called("Confirm")
		require.Len(b, rounds, 7, "the seventh is the first within a guard of the end")
		for _, c := range slices.Concat(rounds, h.called("Repair")) {
			require.Equal(b, d, c.at+c.ttl)
		}
		require.Empty(b, h.called("Warn"))
		b.requireEnded(h, d-drift.Margin(rounds[6].ttl), renewal.ErrLost)
		require.ErrorContains(b, h.Err(), "fixed lease ran out")
	})
}

func TestUnconfirmedFixedLeaseEndsWithinTheGuard(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewal.Terms{TTL: time.Hour, Fixed: true}, refuse)
		b.reach(time.Minute)
		b.requireEnded(h, window, renewal.ErrLost)
	})
}

func TestAProvisionalLeaseIsRenewedAtOnce(t *testing.T) {
	inBubble(t, func(b *bubble) {
		provisional := renewal.Terms{TTL: ttl, Provisional: 2 * time.Second}
		good, cutOff := b.grant(provisional, confirm), b.grant(provisional, refuse)
		require.Equal(b, b.began.Add(1978*time.Millisecond), good.Until())
		b.reach(10 * time.Millisecond)
		require.Equal(b, time.Now().Add(window), good.Until())
		b.reach(time.Minute)
		require.Empty(b, good.called("Warn"))
		b.requireEnded(cutOff, 1978*time.Millisecond, renewal.ErrLost)
	})
}
