package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// A candidate campaigns in the background, and leads until its context ends.
type candidate struct {
	terms  chan *redlock.Lease
	resign context.CancelFunc
	result <-chan error
}

func campaign(t *testing.T, client *redlock.Client, label string) *candidate {
	t.Helper()
	ctx, resign := context.WithCancel(t.Context())
	c := &candidate{terms: make(chan *redlock.Lease, 8), resign: resign}
	c.result = background(func() error {
		return client.Lead(ctx, name, func(ctx context.Context, lease *redlock.Lease) error {
			c.terms <- lease
			<-ctx.Done()
			return nil
		}, redlock.WithLabel(label))
	})
	return c
}

func TestLeaderThatShutsDownHandsOverAtOnce(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(lasting))
	clients := b.clients(3)
	first := campaign(t, clients[0], "first")
	term := receive(t, first.terms)
	second := campaign(t, clients[1], "second")
	b.awaitWaiters(name, 1)
	require.Equal(t, "first", inspect(t, clients[1]).Holders[0].Label)
	require.Empty(t, second.terms)

	first.resign()
	require.ErrorIs(t, receive(t, first.result), context.Canceled)
	next := receive(t, second.terms)
	require.Greater(t, next.Token(), term.Token())
	require.Equal(t, "second", inspect(t, clients[0]).Holders[0].Label)

	third := campaign(t, clients[2], "third")
	require.NoError(t, clients[1].Close())
	require.ErrorIs(t, receive(t, second.result), redlock.ErrClosed)
	require.Greater(t, receive(t, third.terms).Token(), next.Token())
}

func TestLeadReturnsWhatItsFunctionReturnsWhileLeader(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	require.NoError(t, client.Lead(bounded(t), name, nothing))
	require.ErrorIs(t, client.Lead(bounded(t), name, func(context.Context, *redlock.Lease) error { return errWork }), errWork)
	lockNow(t, b.client(), name)
}

func TestFollowerStopsCampaigningWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	lock(t, b.client(), name)
	err := b.client().Lead(within(t, time.Second), name, nothing)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, err, redlock.ErrLocked)
}

func TestDeposedLeaderCampaignsAgainOnlyAfterItsFunctionReturns(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	client, links := b.linked()
	terms, proceed, ctx := make(chan *redlock.Lease, 2), make(chan error, 1), bounded(t)
	defer close(proceed)
	result := background(func() error {
		return client.Lead(ctx, name, func(_ context.Context, lease *redlock.Lease) error {
			terms <- lease
			return <-proceed
		})
	})
	first := receive(t, terms)
	links.Refuse()
	between := cycle(t, b.client(), name)
	require.ErrorIs(t, first.Err(), redlock.ErrLost)
	links.Heal()
	unlock(t, lock(t, client, name))
	require.Empty(t, terms)

	proceed <- errWork
	require.Greater(t, receive(t, terms).Token(), between)
	proceed <- nil
	require.NoError(t, receive(t, result))
}
