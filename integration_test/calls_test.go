package integration_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/redlock"
)

const (
	// patience bounds every wait. It is below the default TTL, so nothing that a
	// test waits for can come about by that expiring.
	patience = 20 * time.Second
	tick     = 10 * time.Millisecond
	// moment is long enough for a lock that is free to be granted.
	moment = 300 * time.Millisecond
)

func bounded(t *testing.T) context.Context {
	t.Helper()
	return within(t, patience)
}

func within(t *testing.T, d time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// eventually differs from require.Eventually in that condition may fail the test.
func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(tick) {
		require.True(t, time.Now().Before(deadline), "timed out waiting until %s", what)
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.Fail(t, "timed out waiting for a result")
	}
	return value
}

// background runs call on a goroutine of its own.
func background(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func lock(t *testing.T, client *redlock.Client, name string, opts ...redlock.Option) *redlock.Lease {
	t.Helper()
	lease, err := client.Lock(bounded(t), name, opts...)
	require.NoError(t, err)
	return lease
}

// lockNow requires that the lock is free.
func lockNow(t *testing.T, client *redlock.Client, name string, opts ...redlock.Option) *redlock.Lease {
	t.Helper()
	return lock(t, client, name, append(opts, redlock.WithWait(0))...)
}

func unlock(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	require.NoError(t, lease.Unlock(t.Context()))
}

// cycle locks and unlocks, and returns the token.
func cycle(t *testing.T, client *redlock.Client, name string, opts ...redlock.Option) int64 {
	t.Helper()
	lease := lock(t, client, name, opts...)
	unlock(t, lease)
	return lease.Token()
}

// refusal requires that TryLock fails with want, and returns its error.
func refusal(t *testing.T, want error, client *redlock.Client, name string, opts ...redlock.Option) error {
	t.Helper()
	lease, err := client.TryLock(bounded(t), name, opts...)
	require.ErrorIs(t, err, want)
	require.Nil(t, lease)
	return err
}

func requireLocked(t *testing.T, client *redlock.Client, name string, opts ...redlock.Option) {
	t.Helper()
	_ = refusal(t, redlock.ErrLocked, client, name, opts...)
}

// incurable requires that Lock fails without waiting for its context, and returns its error.
func incurable(t *testing.T, client *redlock.Client, name string, opts ...redlock.Option) error {
	t.Helper()
	ctx := bounded(t)
	_, err := client.Lock(ctx, name, opts...)
	require.Error(t, err)
	require.NoError(t, ctx.Err(), "Lock waited: %v", err)
	return err
}

func requireMentions(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		require.ErrorContains(t, err, text)
	}
}

// ending waits for a lease's context to end, and returns the cause.
func ending(t *testing.T, lease *redlock.Lease) error {
	t.Helper()
	receive(t, lease.Context().Done())
	return context.Cause(lease.Context())
}

// outlive requires that the lease is still valid after d.
func outlive(t *testing.T, lease *redlock.Lease, d time.Duration) {
	t.Helper()
	select {
	case <-lease.Context().Done():
	case <-time.After(d):
	}
	require.NoError(t, lease.Err())
}

// A wait is a lock call that runs in the background.
type wait struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{}
	lease  *redlock.Lease
	err    error
	at     time.Time
}

func await(t *testing.T, client *redlock.Client, name string, opts ...redlock.Option) *wait {
	t.Helper()
	return awaitAll(t, client, []string{name}, opts...)
}

func awaitAll(t *testing.T, client *redlock.Client, names []string, opts ...redlock.Option) *wait {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	w := &wait{t: t, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.lease, w.err = client.LockAll(ctx, names, opts...)
		w.at = time.Now()
	}()
	return w
}

func (w *wait) granted() *redlock.Lease {
	w.t.Helper()
	require.NoError(w.t, w.result())
	return w.lease
}

func (w *wait) result() error {
	w.t.Helper()
	receive(w.t, w.done)
	return w.err
}

// requirePending requires that the call does not return in the next moment.
func (w *wait) requirePending() {
	w.t.Helper()
	select {
	case <-w.done:
		require.Fail(w.t, "the call did not wait", "error: %v", w.err)
	case <-time.After(moment):
	}
}

// requireSuccession requires that next is granted after old has ended, with a larger token.
func requireSuccession(t *testing.T, old *redlock.Lease, next *wait) {
	t.Helper()
	lease := next.granted()
	require.Error(t, old.Err(), "two holders")
	require.False(t, next.at.Before(old.Until()), "granted %v before the last lease ended", old.Until().Sub(next.at))
	require.Greater(t, lease.Token(), old.Token())
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("%s%05d", prefix, i)
	}
	return names
}

// forEach calls work for every name, many at a time.
func forEach(t *testing.T, names []string, work func(i int, name string) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(128)
	for i, name := range names {
		group.Go(func() error { return work(i, name) })
	}
	require.NoError(t, group.Wait())
}

// lockEach takes a lease on each name.
func lockEach(t *testing.T, client *redlock.Client, names []string, opts ...redlock.Option) []*redlock.Lease {
	t.Helper()
	ctx, leases := bounded(t), make([]*redlock.Lease, len(names))
	forEach(t, names, func(i int, name string) (err error) {
		leases[i], err = client.Lock(ctx, name, opts...)
		return err
	})
	return leases
}

func nothing(context.Context, *redlock.Lease) error { return nil }
