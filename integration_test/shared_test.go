package integration_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestManyReadersOrOneWriter(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client, other, writer := b.client(), b.client(), b.client()
	readers := []*redlock.Lease{
		lockNow(t, client, name, redlock.WithShared()), lockNow(t, client, name, redlock.WithShared()), lockNow(t, other, name, redlock.WithShared()),
	}
	require.Len(t, inspect(t, writer).Holders, 3)
	requireLocked(t, writer, name)
	next := await(t, writer, name)
	for _, reader := range readers {
		next.requirePending()
		unlock(t, reader)
	}
	for _, reader := range readers {
		requireSuccession(t, reader, next)
	}
	requireLocked(t, client, name, redlock.WithShared())
	requireLocked(t, writer, name, redlock.WithShared())
}

func TestWritersReleaseAdmitsEveryWaitingReader(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	lease := lock(t, b.client(), name)
	var waits []*wait
	for _, client := range b.clients(3) {
		waits = append(waits, await(t, client, name, redlock.WithShared()), await(t, client, name, redlock.WithShared()))
	}
	b.awaitWaiters(name, 3)
	unlock(t, lease)
	for _, reader := range waits {
		requireSuccession(t, lease, reader)
	}
}

func TestDeadReaderExpiresWhileAnotherKeepsTheKeyAlive(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	doomed, links := b.linked()
	dead := lock(t, doomed, name, redlock.WithShared())
	links.Refuse()
	alive := lock(t, b.client(), name, redlock.WithShared())
	require.ErrorIs(t, ending(t, dead), redlock.ErrLost)
	outlive(t, alive, brief/2)
	writer := b.client()
	requireLocked(t, writer, name)
	unlock(t, alive)
	lockNow(t, writer, name)
}

func TestShortReaderDoesNotCutALongOneShort(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	long := lock(t, client, name, redlock.WithShared())
	require.ErrorIs(t, ending(t, lock(t, client, name, redlock.WithShared(), redlock.WithFixedLease(time.Second))), redlock.ErrLost)
	outlive(t, long, moment)
	requireLocked(t, b.client(), name)
	require.NoError(t, long.Verify(bounded(t)))
}

func TestStreamOfReadersDoesNotStarveAWriter(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	readers := b.client()
	hog(t, readers, 4, redlock.WithShared())
	hog(t, b.client(), 4, redlock.WithShared())
	cycle(t, b.client(), name)
	cycle(t, readers, name)
}

func TestNewReaderWaitsBehindAWriter(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	reader := lock(t, client, name, redlock.WithShared())
	writer := await(t, b.client(), name)
	b.awaitWaiters(name, 1)
	requireLocked(t, client, name, redlock.WithShared())
	unlock(t, reenter(t, client, reader, name, redlock.WithShared()))

	late := await(t, b.client(), name, redlock.WithShared())
	late.requirePending()
	writer.cancel()
	late.granted()
}

func TestWriterMayReenterAsAReaderButNotTheReverse(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	reenter(t, client, lock(t, client, "written"), "written", redlock.WithShared())
	requireLocked(t, b.client(), "written", redlock.WithShared())

	reader := lock(t, client, "read", redlock.WithShared())
	err := receive(t, background(func() error { return client.Do(reader.Context(), "read", nothing) }))
	require.ErrorIs(t, err, redlock.ErrInvalid)
	require.ErrorContains(t, err, "reader cannot become a writer")
	require.NoError(t, reader.Verify(bounded(t)))
}

func TestReadersAndWritersNeverOverlapNorSleepOnAFreeLock(t *testing.T) {
	withAndWithoutTwoNodes(t, func(t *testing.T, b *bed) {
		t.Helper()
		contest := newContest(t)
		for _, client := range b.clients(3) {
			for _, shared := range []bool{true, true, false} {
				contest.enter(client, 25, claim{shared: shared})
			}
		}
		contest.judge()
	})
}
