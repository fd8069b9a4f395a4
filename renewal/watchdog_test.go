package renewal_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/renewal"
)

func TestWatchCountsTheTimeThatTheGrantTook(t *testing.T) {
	inBubble(t, func(b *bubble) {
		start := drift.Now()
		slow, late := &holder{began: b.began, answer: ignore}, &holder{}
		b.reach(window - 1)
		require.True(b, b.dog.Watch(&slow.Lease, slow, renewed, start))
		require.Equal(b, window-1, slow.Granted().Since(start))
		b.reach(window)
		b.requireEnded(slow, window, renewal.ErrLost)
		require.False(b, b.dog.Watch(&late.Lease, late, renewed, start))
		require.Equal(b, []renewal.Holder{slow}, b.stop())
	})
}

func TestStopReturnsTheLocksThatMayBeOnTheNodes(t *testing.T) {
	inBubble(t, func(b *bubble) {
		valid := b.grant(renewed, confirm)
		ended := b.grant(renewal.Terms{TTL: ttl, MaxHold: time.Second}, confirm)
		b.grant(renewal.Terms{TTL: time.Second}, ignore) // expires
		released := b.grant(renewed, confirm)
		require.Error(b, released.End(errUnlocked))
		released.Forget()

		b.reach(15 * time.Second)
		require.ElementsMatch(b, []renewal.Holder{valid, ended}, b.stop())
		b.reach(time.Minute)
		require.Len(b, valid.called("Confirm"), 1, "nothing is renewed after Stop")
	})
}

func TestIdleWatchdogWakesForANewLease(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.reach(time.Hour)
		h := b.grant(renewal.Terms{TTL: time.Second}, ignore)
		b.reach(2 * time.Hour)
		b.requireEnded(h, time.Hour+988*time.Millisecond, renewal.ErrLost)
	})
}

func TestNearbyLeasesAreRenewedTogether(t *testing.T) {
	inBubble(t, func(b *bubble) {
		var holders []*holder
		for i := range 90 {
			b.reach(time.Duration(i) * time.Millisecond)
			holders = append(holders, b.grant(renewed, confirm))
		}
		b.reach(5*interval + time.Second)
		moments := map[time.Duration]bool{}
		for _, h := range holders {
			moments[h.called("Confirm")[4].at] = true
		}
		require.LessOrEqual(b, len(moments), 2)
	})
}

func TestEachOfManyLeasesEndsOnTime(t *testing.T) {
	inBubble(t, func(b *bubble) {
		random := rand.New(rand.NewPCG(1, 2))
		within := func(d time.Duration) time.Duration {
			return 100*time.Millisecond + time.Duration(random.Int64N(int64(d)))
		}
		ends := map[*holder]time.Duration{}
		for i := range 1000 {
			now := time.Duration(i) * 7 * time.Millisecond
			b.reach(now)
			switch terms := (renewal.Terms{TTL: within(time.Minute)}); i % 3 {
			case 0:
				terms.MaxHold = within(time.Minute)
				ends[b.grant(terms, confirm)] = now + terms.MaxHold
			case 1:
				ends[b.grant(terms, refuse)] = now + drift.Window(terms.TTL, guard)
			case 2:
				h := b.grant(terms, confirm)
				ends[h] = now + 100*time.Millisecond
				time.AfterFunc(100*time.Millisecond, func() {
					_ = h.End(renewal.ErrLost)
					h.Forget()
				})
			}
		}
		b.reach(3 * time.Minute)
		for h, at := range ends {
			b.requireEnded(h, at, renewal.ErrLost)
		}
		require.Empty(b, b.stop())
	})
}
