package renewal_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/renewal"
)

// notice is how long after a suspend the watchdog may take to wake.
const notice = 250 * time.Millisecond

func TestSuspendPastTheWindowLosesTheLease(t *testing.T) {
	inBubble(t, func(b *bubble) {
		asked, told := b.grant(renewed, confirm), b.grant(renewed, confirm)
		b.reach(time.Second)
		b.dog.Suspend(time.Hour)
		require.ErrorIs(b, asked.Err(), renewal.ErrLost)
		b.reach(time.Second + notice)
		require.Len(b, told.called("Ended"), 1)
		require.Empty(b, told.called("Confirm"))
	})
}

func TestEveryLeaseIsRenewedOrEndedOnTimeAfterASuspend(t *testing.T) {
	const asleep = 25 * time.Second
	inBubble(t, func(b *bubble) {
		var answered, unanswered []*holder
		for range 3 {
			answered, unanswered = append(answered, b.grant(renewed, confirm)), append(unanswered, b.grant(renewed, ignore))
		}
		b.reach(time.Second)
		b.dog.Suspend(asleep)
		b.reach(time.Minute)
		for _, h := range answered {
			require.NoError(b, h.Err())
			require.LessOrEqual(b, h.called("Confirm")[0].at, time.Second+notice)
		}
		for _, h := range unanswered {
			b.requireEnded(h, window-asleep, renewal.ErrLost)
		}
	})
}

func TestMaxHoldCountsASuspend(t *testing.T) {
	const asleep, maxHold = 15 * time.Second, 40 * time.Second
	inBubble(t, func(b *bubble) {
		h := b.grant(renewal.Terms{TTL: renewed.TTL, MaxHold: maxHold}, confirm)
		b.reach(time.Second)
		b.dog.Suspend(asleep)
		b.reach(time.Minute)
		b.requireEnded(h, maxHold-asleep, renewal.ErrMaxHold)
	})
}

func TestUntilCountsASuspend(t *testing.T) {
	const asleep = 20 * time.Second
	inBubble(t, func(b *bubble) {
		h := b.grant(renewed, ignore)
		b.dog.Suspend(asleep)
		require.Equal(b, window-asleep, time.Until(h.Until()))
	})
}
