package integration_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestObserverHearsOfAWaitAGrantAndARelease(t *testing.T) {
	t.Parallel()
	type key struct{}
	var events journal
	b := start(t, 3)
	client, first := b.client(events.attach), lock(t, b.client(), name)
	ctx, token := context.WithValue(bounded(t), key{}, "trace"), int64(0)
	done := background(func() error {
		return client.Do(ctx, name, func(ctx context.Context, lease *redlock.Lease) error {
			token = lease.Token()
			time.Sleep(tick)
			return client.Do(ctx, name, nothing)
		}, redlock.WithLabel("export"))
	})
	require.ErrorIs(t, events.await(t, redlock.EventWaiting, 1).Err, redlock.ErrLocked)
	outlive(t, first, moment)
	unlock(t, first)
	require.NoError(t, receive(t, done))
	require.NoError(t, client.Close())

	require.Equal(t, []redlock.EventKind{redlock.EventWaiting, redlock.EventGranted, redlock.EventReleased}, events.story())
	for kind, least := range map[redlock.EventKind]time.Duration{redlock.EventGranted: moment, redlock.EventReleased: tick} {
		event := events.of(kind)[0]
		require.GreaterOrEqual(t, event.Duration, least)
		require.Equal(t, []string{name}, event.Names)
		require.Equal(t, redlock.Exclusive, event.Mode)
		require.Equal(t, "export", event.Label)
		require.Equal(t, token, event.Token)
		require.Equal(t, "trace", event.Context.Value(key{}))
	}
}

func TestObserverHearsOfACallThatGivesUp(t *testing.T) {
	t.Parallel()
	var events journal
	b := start(t, 1)
	lock(t, b.client(), name)
	require.Error(t, incurable(t, b.client(events.attach), name, redlock.WithWait(moment), redlock.WithShared()))
	event := events.await(t, redlock.EventGaveUp, 1)
	require.ErrorIs(t, event.Err, redlock.ErrLocked)
	require.GreaterOrEqual(t, event.Duration, moment)
	require.Equal(t, redlock.Shared, event.Mode)
}

func TestObserverIsWarnedBeforeALoss(t *testing.T) {
	t.Parallel()
	var events journal
	client, links := start(t, 3, timing(brief)).linked(events.attach)
	lease := lock(t, client, name)
	links.Refuse()
	require.ErrorIs(t, events.await(t, redlock.EventLost, 1).Err, redlock.ErrLost)
	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
	require.NoError(t, client.Close())

	story := events.story()
	require.Equal(t, []redlock.EventKind{redlock.EventGranted, redlock.EventRenewalFailed}, story[:2])
	require.Equal(t, redlock.EventLost, story[len(story)-1])
	require.Len(t, events.of(redlock.EventValidityLow), 1)
	require.Empty(t, events.of(redlock.EventReleased))
	require.ErrorIs(t, events.of(redlock.EventRenewalFailed)[0].Err, redlock.ErrNoQuorum)
	require.Contains(t, events.logged(), "lock lost")
}

func TestEveryGrantEndsInOneReleaseOrLoss(t *testing.T) {
	t.Parallel()
	var events journal
	client := start(t, 1).client(events.attach)
	cycle(t, client, "unlocked", redlock.WithPermits(2))
	lock(t, client, "closed")
	require.ErrorIs(t, ending(t, lock(t, client, "capped", redlock.WithMaxHold(tick))), redlock.ErrMaxHold)
	require.NoError(t, client.Close())
	require.Len(t, events.of(redlock.EventGranted), 3)
	require.Len(t, events.of(redlock.EventReleased), 2)
	require.Len(t, events.of(redlock.EventLost), 1)
}

func TestObserverFollowsAnIdleNodeThroughARestart(t *testing.T) {
	t.Parallel()
	var events journal
	b := start(t, 1, timing(time.Second))
	b.client(events.attach)
	awaitState := func(state redlock.NodeState) {
		eventually(t, "the node is "+string(state), func() bool {
			changes := events.of(redlock.EventNodeChanged)
			return len(changes) > 0 && changes[len(changes)-1].NodeState == state
		})
	}
	awaitState(redlock.NodeVoting)
	require.NoError(t, b.Nodes[0].Kill())
	awaitState(redlock.NodeDown)
	require.NoError(t, restart(b.Nodes[0]))
	awaitState(redlock.NodeVoting)

	var states []redlock.NodeState
	for _, event := range events.of(redlock.EventNodeChanged) {
		require.Equal(t, b.Addrs()[0], event.Node)
		require.Equal(t, event.NodeState != redlock.NodeVoting, event.Err != nil)
		states = append(states, event.NodeState)
	}
	require.Equal(t, []redlock.NodeState{redlock.NodeVoting, redlock.NodeDown, redlock.NodeYoung, redlock.NodeVoting}, states)
}

// stuck is an Observer and a log destination that does not return until it is closed.
type stuck chan struct{}

func (s stuck) Observe(redlock.Event) { <-s }

func (s stuck) Write(line []byte) (int, error) {
	<-s
	return len(line), nil
}

func TestStuckObserverAndLoggerDelayNothing(t *testing.T) {
	t.Parallel()
	blocked := make(stuck)
	defer close(blocked)
	client := start(t, 3, timing(brief)).client(func(c *redlock.Config) {
		c.Observer, c.Logger, c.LongHold = blocked, slog.New(slog.NewTextHandler(blocked, nil)), tick
	})
	outlive(t, lock(t, client, "held"), brief+moment)
	cycle(t, client, name)
	require.NoError(t, receive(t, background(client.Close)))
}
