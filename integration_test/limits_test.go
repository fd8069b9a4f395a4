package integration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

func requireOverLimit(t *testing.T, err error, limit string) {
	t.Helper()
	require.ErrorIs(t, err, redlock.ErrInvalid)
	require.ErrorContains(t, err, limit)
	require.Less(t, len(err.Error()), 300, "the error repeats the input")
}

func TestLockCallWorksAtEachLimitAndFailsAtOncePastIt(t *testing.T) {
	t.Parallel()
	type call struct {
		names []string
		opt   redlock.Option
	}
	one, plain := []string{name}, redlock.WithWait(0)
	text := func(n int) string { return strings.Repeat("x", n) }
	for title, c := range map[string]struct {
		limit int
		call  func(n int) call
	}{
		"name":    {redlock.MaxNameLength, func(n int) call { return call{[]string{text(n)}, plain} }},
		"label":   {redlock.MaxLabelLength, func(n int) call { return call{one, redlock.WithLabel(text(n))} }},
		"names":   {redlock.MaxNames, func(n int) call { return call{numbered(text(1000), n), plain} }},
		"permits": {redlock.MaxPermits, func(n int) call { return call{one, redlock.WithPermits(n)} }},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			b := start(t, 1)
			client, at, past := b.client(), c.call(c.limit), c.call(c.limit+1)
			lease := awaitAll(t, client, at.names, at.opt).granted()
			require.NoError(t, lease.Verify(bounded(t)))
			unlock(t, lease)
			b.awaitClean()

			require.NoError(t, b.Nodes[0].Freeze())
			requireOverLimit(t, awaitAll(t, client, past.names, past.opt).result(), fmt.Sprint(c.limit))
		})
	}
}

func TestLongestTTLWorksAndDurationsOutOfRangeAreRefused(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	lease := lock(t, client, name, redlock.WithTTL(redlock.MaxTTL))
	require.InDelta(t, redlock.MaxTTL, ttlOf(t, b.Nodes[0]), float64(patience))
	require.NoError(t, lease.Extend(bounded(t), redlock.MaxTTL))
	requireOverLimit(t, lease.Extend(bounded(t), redlock.MaxTTL+1), redlock.MaxTTL.String())
	requireOverLimit(t, incurable(t, client, name, redlock.WithMinHold(redlock.MaxTTL+1)), redlock.MaxTTL.String())

	for d, limit := range map[time.Duration]time.Duration{
		redlock.MaxTTL + 1: redlock.MaxTTL, redlock.MinTTL - 1: redlock.MinTTL, -time.Second: redlock.MinTTL,
	} {
		requireOverLimit(t, incurable(t, client, name, redlock.WithTTL(d)), limit.String())
		requireOverLimit(t, incurable(t, client, name, redlock.WithFixedLease(d)), limit.String())
		requireOverLimit(t, errorOf(redlock.New(redlock.Config{Nodes: b.Addrs(), TTL: d})), limit.String())
		requireOverLimit(t, errorOf(redlock.New(redlock.Config{Nodes: b.Addrs(), RestartGuard: d})), limit.String())
	}
	require.Positive(t, lock(t, client, "shortest", redlock.WithFixedLease(redlock.MinTTL)).Token())
}

func TestEmptyAndReservedInputIsRefused(t *testing.T) {
	t.Parallel()
	client, ctx := start(t, 1).client(), bounded(t)
	for _, bad := range []string{"", "__redlock__:fence"} {
		require.ErrorIs(t, incurable(t, client, bad), redlock.ErrInvalid)
		require.ErrorIs(t, errorOf(client.Inspect(ctx, bad)), redlock.ErrInvalid)
		require.ErrorIs(t, client.Revoke(ctx, bad), redlock.ErrInvalid)
	}
	require.ErrorIs(t, errorOf(client.LockAll(ctx, nil)), redlock.ErrInvalid)
	require.ErrorIs(t, incurable(t, client, name, redlock.WithPermits(0)), redlock.ErrInvalid)
	require.ErrorIs(t, incurable(t, client, name, redlock.WithLabel("\xff")), redlock.ErrInvalid)
}

func TestLargestConfigurationWorksAndALargerOneIsRefused(t *testing.T) {
	prefix := strings.Repeat("p", redlock.MaxNameLength)
	b := start(t, redlock.MaxNodes, prefixed(prefix))
	lease := lock(t, b.client(), name)
	b.awaitCopies(prefix+name, redlock.MaxNodes)
	unlock(t, lease)
	b.awaitClean()

	tooMany := append(b.Addrs(), chaostest.Port(t).Addr())
	requireOverLimit(t, errorOf(redlock.New(redlock.Config{Nodes: tooMany})), fmt.Sprint(redlock.MaxNodes))
	requireOverLimit(t, errorOf(redlock.New(redlock.Config{Nodes: b.Addrs(), Prefix: prefix + "p"})), fmt.Sprint(redlock.MaxNameLength))
}
