package integration_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/link"
	"github.com/quorumlock/quorumlock/redlock"
)

// loadTime names the variable that says how long nodes flap, as in QUORUMLOCK_LOAD_TIME=10m.
const loadTime = "QUORUMLOCK_LOAD_TIME"

// A footprint is what a client and its nodes use.
type footprint struct {
	heap, goroutines, connections, keys int
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only moves what is pooled aside
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func measure(t *testing.T, b *bed, links link.Group) footprint {
	t.Helper()
	used := footprint{heap: liveHeap(), goroutines: runtime.NumGoroutine(), connections: openConnections(links)}
	for _, node := range b.Nodes {
		used.keys += int(chaostest.Do(t, node, "DBSIZE").Int)
	}
	return used
}

// A load is goroutines that take locks of every kind as fast as they can.
type load struct {
	grants  atomic.Int64
	cancel  context.CancelFunc
	workers errgroup.Group
}

func startLoad(t *testing.T, clients []*redlock.Client) *load {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	l := &load{cancel: cancel}
	for worker := range 64 {
		client := clients[worker/8%len(clients)]
		l.workers.Go(func() error {
			for round := 0; ctx.Err() == nil; round++ {
				if err := l.step(ctx, client, worker, round); err != nil && ctx.Err() == nil {
					return err
				}
			}
			return nil
		})
	}
	return l
}

func (l *load) step(ctx context.Context, client *redlock.Client, worker, round int) error {
	names, opts := []string{fmt.Sprintf("job:%d:%d", worker, round)}, []redlock.Option(nil)
	switch worker % 8 {
	case 0:
		names = []string{"hot"}
	case 1:
		names, opts = []string{"hot"}, append(opts, redlock.WithShared())
	case 2:
		names, opts = []string{"pool"}, append(opts, redlock.WithPermits(3), redlock.WithFair())
	case 3:
		names = append(names, names[0]+":too")
	}
	lease, err := client.LockAll(ctx, names, opts...)
	if err != nil {
		return err
	}
	l.grants.Add(1)
	// A lock that was granted on a bare majority may lose one of its nodes.
	if err := lease.Unlock(ctx); !errors.Is(err, redlock.ErrLost) && !errors.Is(err, redlock.ErrNoQuorum) {
		return err
	}
	return nil
}

// progress waits until n more locks have been granted.
func (l *load) progress(t *testing.T, n int64) {
	t.Helper()
	goal := l.grants.Load() + n
	eventually(t, "more locks are granted", func() bool { return l.grants.Load() >= goal })
}

func (l *load) stop(t *testing.T) {
	t.Helper()
	l.cancel()
	require.NoError(t, l.workers.Wait())
}

// flap takes one node away for a while, in a way that depends on the turn.
func flap(t *testing.T, b *bed, links link.Group, turn int) {
	t.Helper()
	i := turn % len(b.Nodes)
	node, own := b.Nodes[i], link.Group{links[i], links[i+len(b.Nodes)]}
	switch turn % 4 {
	case 0:
		require.NoError(t, node.Kill())
		defer strike(t, []*cluster.Node{node}, restart)
	case 1:
		require.NoError(t, node.Freeze())
		defer strike(t, []*cluster.Node{node}, (*cluster.Node).Thaw)
	case 2:
		own.Cut()
	case 3:
		own.DropReplies()
	}
	defer own.Heal()
	// Some outages outlast the timeout of a call.
	if turn%7 == 6 {
		time.Sleep(brief)
	}
	time.Sleep(moment)
}

// settle waits until the locks are gone, and measures the idle clients.
func settle(t *testing.T, b *bed, links link.Group) footprint {
	t.Helper()
	eventually(t, "the connections are back", func() bool { return openConnections(links) == connectionsPerNode*len(links) })
	b.awaitClean()
	return measure(t, b, links)
}

func TestFullLoadOnFlappingNodesLeavesAFlatFootprint(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv(loadTime), "3s"))
	require.NoError(t, err, loadTime)
	b := start(t, 5, timing(brief))
	first, firstLinks := b.linked()
	second, secondLinks := b.linked()
	clients, links := []*redlock.Client{first, second}, slices.Concat(firstLinks, secondLinks)
	warmUp := startLoad(t, clients)
	warmUp.progress(t, 1000)
	warmUp.stop(t)
	before := settle(t, b, links)

	full, turns := startLoad(t, clients), 0
	for until := time.Now().Add(length); time.Now().Before(until); turns++ {
		flap(t, b, links, turns)
		full.progress(t, 100)
		used := measure(t, b, links)
		require.Less(t, used.heap, before.heap+32<<20, "turn %d", turns)
		require.Less(t, used.goroutines, before.goroutines+64+64*len(links), "turn %d", turns)
		require.LessOrEqual(t, used.connections, 2*before.connections, "turn %d", turns)
		require.Less(t, used.keys, 5000, "turn %d", turns)
	}
	full.stop(t)

	after := settle(t, b, links)
	t.Logf("%d grants and %d faults in %v; idle before %+v, after %+v", full.grants.Load(), turns, length, before, after)
	require.Less(t, after.heap, before.heap+2<<20)
	require.Equal(t, before.connections, after.connections)
	eventually(t, "the senders that a lagging link needed have ended", func() bool {
		cycle(t, first, name)
		cycle(t, second, name)
		return runtime.NumGoroutine() < before.goroutines+10*len(links)
	})
}

func TestFrozenMinorityCostsBoundedMemory(t *testing.T) {
	b := start(t, 3)
	client, ctx := b.client(untimed), bounded(t)
	cycle(t, client, name)
	require.NoError(t, b.Nodes[0].Freeze())
	names := numbered(strings.Repeat("x", 500), 10_000)
	before := liveHeap()
	forEach(t, names, func(_ int, name string) error { return client.Do(ctx, name+":lock", nothing) })
	// Keeping every operation would take more than its name, so over 5 MB.
	require.Less(t, liveHeap(), before+3<<20)
	runtime.KeepAlive(names)
	require.NoError(t, b.Nodes[0].Thaw())
	b.awaitClean()
}

func TestCallsPastMaxQueuedFailAtOnce(t *testing.T) {
	if os.Getenv("QUORUMLOCK_HEAVY") == "" {
		t.Skip("needs 2 GB for a goroutine per queued operation; set QUORUMLOCK_HEAVY=1 and leave out -race")
	}
	b := start(t, 1)
	client := b.client(untimed)
	held := lock(t, client, "held")
	require.NoError(t, b.Nodes[0].Freeze())

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const calls = redlock.MaxQueued + 20_000
	results := make(chan error, calls)
	for _, name := range numbered("job:", calls) {
		go func() { results <- errorOf(client.Lock(ctx, name)) }()
	}
	err := receive(t, results)
	require.ErrorIs(t, err, redlock.ErrOverloaded)
	require.ErrorContains(t, err, fmt.Sprint(redlock.MaxQueued))

	cancel()
	accepted := 0
	for range calls - 1 {
		if !errors.Is(<-results, redlock.ErrOverloaded) {
			accepted++
		}
	}
	require.GreaterOrEqual(t, accepted, redlock.MaxQueued)
	require.NoError(t, b.Nodes[0].Thaw())
	unlock(t, held) // a release always fits, and is answered once the queue has drained
	cycle(t, client, name)
	b.awaitClean()
}
