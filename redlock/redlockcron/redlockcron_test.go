package redlockcron_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlockcron"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

const (
	skew     = 200 * time.Millisecond
	patience = 30 * time.Second
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// A distribution is how the scheduler of one client shares its jobs.
type distribution func(*redlock.Client) gocron.SchedulerOption

// schedule runs job on three schedulers with real nodes, whose ticks are skew apart.
// It returns the time of the first tick.
func schedule(t *testing.T, ttl, period time.Duration, distribute distribution, job func(context.Context)) time.Time {
	t.Helper()
	nodes := chaostest.Start(t, 3)
	var clients []*redlock.Client
	for range 3 {
		client, err := redlock.New(redlock.Config{Nodes: nodes.Addrs(), TTL: ttl, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		require.NoError(t, client.Init(t.Context()))
		clients = append(clients, client)
	}
	first := time.Now().Add(500 * time.Millisecond)
	for i, client := range clients {
		scheduler, err := gocron.NewScheduler(distribute(client))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, scheduler.Shutdown()) })
		_, err = scheduler.NewJob(gocron.DurationJob(period), gocron.NewTask(job), gocron.WithName("report"),
			gocron.WithStartAt(gocron.WithStartDateTime(first.Add(time.Duration(i)*skew))))
		require.NoError(t, err)
		scheduler.Start()
	}
	return first
}

func locking(minHold time.Duration) distribution {
	return func(client *redlock.Client) gocron.SchedulerOption {
		return gocron.WithDistributedLocker(redlockcron.NewLocker(client, minHold))
	}
}

func electing(client *redlock.Client) gocron.SchedulerOption {
	return gocron.WithDistributedElector(redlockcron.NewElector(client, "scheduler"))
}

func TestThreeSchedulersRunAShortJobOncePerTick(t *testing.T) {
	t.Parallel()
	const period, ticks = 2 * time.Second, 3
	var mu sync.Mutex
	runs, firsts := map[string][]time.Time{}, map[string]time.Time{}
	for name, distribute := range map[string]distribution{"locker": locking(period / 2), "elector": electing, "no minimum hold": locking(0)} {
		firsts[name] = schedule(t, 0, period, distribute, func(context.Context) {
			mu.Lock()
			runs[name] = append(runs[name], time.Now())
			mu.Unlock()
			time.Sleep(5 * time.Millisecond)
		})
	}
	perTick := func(name string) (counts [ticks]int) {
		time.Sleep(time.Until(firsts[name].Add(ticks*period - period/4)))
		mu.Lock()
		defer mu.Unlock()
		for _, at := range runs[name] {
			if tick := at.Sub(firsts[name]) / period; tick < ticks {
				counts[tick]++
			}
		}
		return counts
	}
	require.Equal(t, [ticks]int{1, 1, 1}, perTick("locker"))
	require.Equal(t, [ticks]int{1, 1, 1}, perTick("elector"))
	repeated := perTick("no minimum hold")
	require.Greater(t, repeated[0]+repeated[1]+repeated[2], ticks, "the test must be able to see a repeat")
}

func TestThreeSchedulersNeverOverlapAJobOfThreeTTLs(t *testing.T) {
	t.Parallel()
	const ttl = 1500 * time.Millisecond
	var running, started, overlaps atomic.Int32
	schedule(t, ttl, skew, locking(skew/2), func(ctx context.Context) {
		if running.Add(1) > 1 {
			overlaps.Add(1)
		}
		defer running.Add(-1)
		started.Add(1)
		select {
		case <-time.After(3 * ttl):
		case <-ctx.Done():
		}
	})
	require.Eventually(t, func() bool { return started.Load() >= 2 }, patience, 10*time.Millisecond)
	require.Zero(t, overlaps.Load())
}

func TestALockerGivesTheJobItsLeaseAndNeverOverlapsItself(t *testing.T) {
	nodes, ctx := redlocktest.Start(t), t.Context()
	locker := redlockcron.NewLocker(nodes.Client(), 0)
	lock, err := locker.Lock(ctx, "report")
	require.NoError(t, err)
	require.Equal(t, []string{"cron:report"}, locker.Lease("report").Names())

	nodes.Lose(locker.Lease("report"))
	_, err = locker.Lock(ctx, "report")
	require.ErrorIs(t, err, redlock.ErrLocked)
	require.ErrorIs(t, lock.Unlock(ctx), redlock.ErrLost)
	require.Nil(t, locker.Lease("report"))
	_, err = locker.Lock(ctx, "report")
	require.NoError(t, err)
}

func TestOnlyATickThatAnOutageCostIsLogged(t *testing.T) {
	nodes, ctx := redlocktest.Start(t), t.Context()
	var log strings.Builder
	locker, elector := redlockcron.NewLocker(nodes.Client(), 0), redlockcron.NewElector(nodes.Client(), "lead")
	locker.Logger = slog.New(slog.NewTextHandler(&log, nil))
	elector.Logger = locker.Logger
	_, err := nodes.Client().Lock(ctx, "cron:busy")
	require.NoError(t, err)
	_, err = locker.Lock(ctx, "busy")
	require.ErrorIs(t, err, redlock.ErrLocked)
	require.Empty(t, log.String())

	nodes.StopNode(0)
	nodes.StopNode(1)
	_, err = locker.Lock(ctx, "report")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.ErrorIs(t, elector.IsLeader(ctx), redlock.ErrNoQuorum)
	require.Regexp(t, `tick skipped" job=report .*no quorum.*\n.*tick skipped" elector=lead `, log.String())
	nodes.StartNode(0)
	nodes.StartNode(1)
	_, err = locker.Lock(ctx, "report")
	require.NoError(t, err)
}

func TestTheLeadPassesOnAtALossAndAtClose(t *testing.T) {
	nodes, ctx := redlocktest.Start(t), t.Context()
	a, b := redlockcron.NewElector(nodes.Client(), "lead"), redlockcron.NewElector(nodes.Client(), "lead")
	require.NoError(t, a.IsLeader(ctx))
	require.ErrorIs(t, b.IsLeader(ctx), redlock.ErrLocked)
	require.Nil(t, b.Lease())
	term := a.Lease().Token()
	require.NoError(t, a.IsLeader(ctx))
	require.Equal(t, term, a.Lease().Token())

	nodes.Lose(a.Lease())
	require.NoError(t, b.IsLeader(ctx))
	require.ErrorIs(t, a.IsLeader(ctx), redlock.ErrLocked)
	require.Greater(t, b.Lease().Token(), term)

	require.NoError(t, b.Close())
	require.ErrorIs(t, b.IsLeader(ctx), redlock.ErrReleased)
	require.NoError(t, a.IsLeader(ctx))
	require.NoError(t, b.Close())
}
