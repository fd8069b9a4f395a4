package renewal_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/renewal"
)

func TestValidityCountsFromBeforeTheRoundAndNeverShrinks(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, ignore)
		b.reach(15 * time.Second)
		rounds := h.called("Confirm")
		require.NoError(b, rounds[1].round.Won())
		require.Equal(b, rounds[1].at+window, h.until())
		require.NoError(b, rounds[0].round.Won())
		require.Equal(b, rounds[1].at+window, h.until())
	})
}

func TestErrReadsTheClock(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, confirm)
		b.stop()
		b.reach(window - 1)
		require.NoError(b, h.Err())
		b.reach(window)
		require.Empty(b, h.called("Ended"))
		require.ErrorContains(b, h.Err(), "may have been paused")
		b.requireEnded(h, window, renewal.ErrLost)
	})
}

func TestLateAnswersNeverRevive(t *testing.T) {
	for name, watched := range map[string]bool{"lapse seen by the watchdog": true, "lapse seen by nobody": false} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(b *bubble) {
				h := b.grant(renewed, ignore)
				b.reach(interval)
				if !watched {
					b.stop()
				}
				b.reach(window)
				late, repairs, warnings := h.called("Confirm")[0].round, h.called("Repair"), h.called("Warn")
				require.ErrorIs(b, late.Won(), renewal.ErrLost)
				late.Failed(errDown)
				_, err := h.Begin(time.Hour)
				require.ErrorIs(b, err, renewal.ErrLost)

				b.reach(time.Minute)
				b.requireEnded(h, window, renewal.ErrLost)
				require.Equal(b, repairs, h.called("Repair"))
				require.Equal(b, warnings, h.called("Warn"))
			})
		})
	}
}

func TestFirstCauseStands(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, confirm)
		b.reach(time.Millisecond)
		require.Equal(b, errUnlocked, h.End(errUnlocked))
		require.Equal(b, errUnlocked, h.End(errDown))
		b.reach(time.Minute)
		b.requireEnded(h, time.Millisecond, errUnlocked)
		require.Empty(b, h.called("Confirm"))
		require.Empty(b, h.called("Repair"))
	})
}

func TestEndAfterAnUnseenLapseReportsTheLoss(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, confirm)
		b.stop()
		b.reach(time.Minute)
		require.ErrorIs(b, h.End(errUnlocked), renewal.ErrLost)
		require.Equal(b, window, h.until())
	})
}

func TestRacingEndsAgreeOnOneCause(t *testing.T) {
	inBubble(t, func(b *bubble) {
		for range 100 {
			h := b.grant(renewed, confirm)
			causes := []error{errUnlocked, errDown}
			var wg sync.WaitGroup
			for i, cause := range causes {
				wg.Go(func() { causes[i] = h.End(cause) })
			}
			wg.Wait()
			require.Equal(b, causes[0], causes[1])
			b.requireEnded(h, 0, causes[0])
		}
	})
}

func TestMaxHold(t *testing.T) {
	for _, limit := range []time.Duration{time.Second, 75 * time.Second} {
		inBubble(t, func(b *bubble) {
			h := b.grant(renewal.Terms{TTL: ttl, MaxHold: limit}, confirm)
			b.extend(h, time.Hour)
			require.Equal(b, min(limit, window), h.until())
			b.reach(limit)
			rounds := h.called("Confirm")
			b.reach(time.Hour)
			b.requireEnded(h, limit, renewal.ErrMaxHold)
			require.ErrorIs(b, h.Err(), renewal.ErrLost)
			require.Len(b, h.called("Confirm"), len(rounds))
		})
	}
}

func TestUnseenEndIsBlamedOnWhatCameFirst(t *testing.T) {
	inBubble(t, func(b *bubble) {
		limited := b.grant(renewal.Terms{TTL: ttl, MaxHold: time.Second}, confirm)
		lapsed := b.grant(renewal.Terms{TTL: ttl, MaxHold: time.Minute}, confirm)
		b.stop()
		b.reach(time.Hour)
		require.ErrorIs(b, limited.Err(), renewal.ErrMaxHold)
		require.Equal(b, time.Second, limited.until())
		require.ErrorIs(b, lapsed.Err(), renewal.ErrLost)
		require.NotErrorIs(b, lapsed.Err(), renewal.ErrMaxHold)
		require.Equal(b, window, lapsed.until())
	})
}

// extend wins a round that was begun for atLeast.
func (b *bubble) extend(h *holder, atLeast time.Duration) renewal.Round {
	round, err := h.Begin(atLeast)
	require.NoError(b, err)
	require.NoError(b, round.Won())
	return round
}

func TestBeginOnARenewedLease(t *testing.T) {
	inBubble(t, func(b *bubble) {
		h := b.grant(renewal.Terms{TTL: 6 * time.Second}, ignore)
		b.reach(time.Second)
		require.Equal(b, 6*time.Second, b.extend(h, time.Millisecond).TTL, "never less than the TTL")
		require.Equal(b, time.Second+drift.Window(6*time.Second, guard), h.until())

		b.extend(h, 20*time.Second)
		b.requireBetween(21*time.Second, h.until(), 21*time.Second+time.Microsecond)

		require.Greater(b, b.extend(h, time.Hour).TTL, time.Hour)
		require.Equal(b, time.Second+window, h.until(), "validity stays within the guard")
	})
}

func TestBeginProlongsAFixedLeaseOnlyIfAskedAndWon(t *testing.T) {
	const d = 10 * time.Second
	inBubble(t, func(b *bubble) {
		h := b.grant(renewal.Terms{TTL: d, Fixed: true}, confirm)
		b.reach(time.Second)
		require.Equal(b, d-time.Second, b.extend(h, 0).TTL)
		require.Equal(b, d-time.Second, b.extend(h, time.Second).TTL)
		failed, err := h.Begin(time.Hour)
		require.NoError(b, err)
		failed.Failed(errDown)
		require.Less(b, h.until(), d)

		const atLeast = 100 * time.Second
		expires := time.Second + b.extend(h, atLeast).TTL
		b.reach(time.Hour)
		b.requireBetween(time.Second+atLeast, h.until(), expires)
		b.requireEnded(h, h.until(), renewal.ErrLost)
	})
}
