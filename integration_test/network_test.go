package integration_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/link"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestLostRepliesLeaveNoKeys(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, links := b.linked()
	cycle(t, client, "warm-up")
	b.awaitClean()
	links.DropReplies()
	w := await(t, client, name, redlock.WithWait(0))
	// On some node the take may be stuck behind an earlier call, whose reply was dropped too.
	eventually(t, "a node has the take", func() bool { return b.copies(name) > 0 })
	require.ErrorIs(t, w.result(), redlock.ErrNoQuorum)
	links.Heal()
	b.awaitClean()
}

func TestAttemptCancelledInFlightLeavesNoKeys(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, links := b.linked()
	links.Delay(0, time.Second)
	w := await(t, client, name)
	// On some node the take may wait behind another call, until the others have granted it.
	eventually(t, "a node has the take", func() bool { return b.copies(name) > 0 })
	w.cancel()
	require.ErrorIs(t, w.result(), context.Canceled)
	b.awaitClean()
}

func TestAttemptsCancelledAtAnyPointLeaveNoKeys(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, links := b.linked()
	links.Delay(time.Millisecond, time.Millisecond)
	var interrupted atomic.Int64
	forEach(t, numbered("job:", 1000), func(i int, name string) error {
		err := client.Do(within(t, time.Duration(i*i)*time.Microsecond/10), name, nothing)
		if errors.Is(err, context.DeadlineExceeded) {
			interrupted.Add(1)
			return nil
		}
		return err
	})
	require.Positive(t, interrupted.Load())
	b.awaitClean()
}

func TestTakeThatArrivesAfterUnlockIsReleased(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, links := b.linked()
	cycle(t, client, "warm-up")
	links[0].Cut()
	cycle(t, client, name)
	links.Heal()
	lease := lock(t, client, "proof that the link works")
	b.awaitCopies(lease.Names()[0], 3)
	unlock(t, lease)
	b.awaitClean()
}

func TestRefusedAttemptGivesBackTheNodesThatItGot(t *testing.T) {
	t.Parallel()
	b := start(t, 5)
	lock(t, b.reaching(0, 1, 2), name)
	requireLocked(t, b.client(), name)
	b.awaitCopies(name, 3)
}

func TestScriptFlushAndConnectionResetsGoUnnoticed(t *testing.T) {
	t.Parallel()
	for disturbance, disturb := range map[string]func(*bed, link.Group){
		"SCRIPT FLUSH": func(b *bed, _ link.Group) { b.each("SCRIPT", "FLUSH") },
		"CLIENT KILL":  func(b *bed, _ link.Group) { b.each("CLIENT", "KILL", "USER", "default") },
		"reset":        func(_ *bed, links link.Group) { links.Reset() },
	} {
		t.Run(disturbance, func(t *testing.T) {
			t.Parallel()
			b := start(t, 3, timing(brief))
			client, links := b.linked()
			held := lock(t, client, "held")
			for until := time.Now().Add(brief + moment); time.Now().Before(until); time.Sleep(5 * tick) {
				disturb(b, links)
				lease := lockNow(t, client, name)
				disturb(b, links)
				unlock(t, lease)
			}
			require.NoError(t, held.Verify(bounded(t)))
			require.Equal(t, 3, status(t, client).Voting)
		})
	}
}

func TestResetsUnderContentionKeepExclusion(t *testing.T) {
	b, contest := start(t, 3), newContest(t)
	contest.excused = redlock.ErrNoQuorum // a release may meet a reset each time that it is sent
	var all link.Group
	for range 3 {
		client, links := b.linked()
		all = append(all, links...)
		contest.enter(client, 25, claim{})
		contest.enter(client, 25, claim{})
	}
	finished := background(contest.players.Wait)
	for i := 0; len(finished) == 0; i++ {
		all[i%len(all)].Reset()
		time.Sleep(2 * tick)
	}
	contest.judgeSafety()
}
