package chaos_test

// These tests hold the harness to what it has seen: a fault counts only if it
// struck, a grant only if it was valid, and a doubt is never a pass.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// stillborn is a lease that is never valid, whatever end it names.
type stillborn struct{ lease }

func (stillborn) Err() error { return errors.New("never valid") }

// viaSentinel grants whenever the master answers. It finds that as any Sentinel client does.
func viaSentinel(target chaos.Target) (chaos.Lock, error) {
	redis, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: target.Nodes[cluster.Sentinel:], DisableCache: true, AlwaysPipelining: true,
		Sentinel: rueidis.SentinelOption{MasterSet: cluster.MasterName},
	})
	return countOn(redis), err
}

// parent has a child, and an orphan in a group of its own, which both keep writing to files.
func parent(target chaos.Target) (chaos.Lock, error) {
	const script = `tick() { while echo >>"$0/$1"; do sleep 0.01; done; }; (set -m; tick orphan &); tick child`
	return nil, exec.Command("bash", "-c", script, target.Argument).Start()
}

func TestAHolderThatIsNeverResumedStillOverlaps(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lock   string
		ttl    time.Duration
		killed bool
	}{
		"until the end of the run":  {"x", time.Hour, false},
		"until it is killed":        {"x", time.Hour, true},
		"believing past its expiry": {"lie", time.Nanosecond, false},
	} {
		h, err := run(t, "open", c.ttl, func(s *chaos.Stage) {
			a := s.Clients[0]
			a.Lock(named(c.lock))
			a.Pause()
			s.Clients[1].Lock(named(c.lock)).Sell()
			if c.killed {
				a.Kill()
			}
		})
		require.NoError(t, err)
		require.Equal(t, []check.Kind{check.Overlap}, check.History(h, check.Minimum{}).Kinds(), name)
	}
}

func TestLeasesThatWereNeverValidAreNoGrants(t *testing.T) {
	t.Parallel()
	h, err := run(t, "open", -time.Second, func(s *chaos.Stage) {
		s.Clients[0].Lock(named("expired")).Unlock()
		s.Clients[1].Lock(named("stillborn")).Unlock()
	})
	require.NoError(t, err)
	result := check.History(h, check.Minimum{})
	require.Len(t, h.Leases, 2)
	require.Zero(t, result.Grants)
	require.Equal(t, check.Inconclusive, result.Verdict)
}

func TestASentinelClientStaysOnItsLinks(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	impatient := chaos.Request{Names: []string{"x"}, Wait: 200 * time.Millisecond}
	h, err := chaos.Run(ctx, chaos.Config{Driver: "sentinel", Sentinel: true, Clients: 1}, func(s *chaos.Stage) {
		a := s.Clients[0]
		cutOffFrom := func(node int) {
			a.Lock(named("x")).Unlock()
			defer a.Cut(node)()
			require.False(t, a.Ask(impatient).Granted(), "it went round its link to node %d", node)
		}
		cutOffFrom(cluster.Master)
		s.Kill(cluster.Master)
		cutOffFrom(cluster.Replica)
	})
	require.NoError(t, err)
	require.Equal(t, 3, check.History(h, check.Minimum{}).Faults)
	require.Empty(t, h.Doubts)
}

func TestAFaultThatTouchesNothingDoesNotCount(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	h, err := chaos.Run(t.Context(), chaos.Config{Driver: "counter", Nodes: 2}, func(s *chaos.Stage) {
		s.Clients[0].Cut(1)
		s.Restart(1)
		s.Clients[0].Lock(named("x")).Sell()
	})
	require.NoError(t, err)
	result := check.History(h, check.Minimum{})
	require.Zero(t, result.Faults)
	require.Equal(t, check.Inconclusive, result.Verdict)
	require.Contains(t, result.Why, `"cut" was not seen to strike`)
}

func TestALockThatUsesNoLinkIsInDoubt(t *testing.T) {
	t.Parallel()
	h, err := run(t, "open", time.Hour, func(s *chaos.Stage) { s.Clients[0].Lock(named("x")).Sell() })
	require.NoError(t, err)
	result := check.History(h, check.Minimum{})
	require.Equal(t, check.Inconclusive, result.Verdict)
	require.Contains(t, result.Why, "without using its links")
}

func TestDescendantsArePausedAndKilledToo(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	dir := t.TempDir()
	ticks := func() (n [2]int) {
		for i, name := range []string{"child", "orphan"} {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			n[i] = len(text)
		}
		return n
	}
	requireRunning := func() {
		before := ticks()
		require.Eventually(t, func() bool { now := ticks(); return now[0] > before[0] && now[1] > before[1] }, time.Minute, 10*time.Millisecond)
	}
	requireStill := func() {
		before := ticks()
		time.Sleep(200 * time.Millisecond)
		require.Equal(t, before, ticks())
	}
	_, err := chaos.Run(t.Context(), chaos.Config{Driver: "parent", Argument: dir, Nodes: 1, Clients: 1}, func(s *chaos.Stage) {
		requireRunning()
		resume := s.Clients[0].Pause()
		requireStill()
		resume()
		requireRunning()
		s.Clients[0].Kill()
		requireStill()
	})
	require.NoError(t, err)
}

func TestAnInterruptedRunKeepsItsHistoryAndNamesTheStep(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	h, err := chaos.Run(ctx, chaos.Config{Driver: "counter", Nodes: 1}, func(s *chaos.Stage) {
		holder := s.Clients[0].Lock(named("stock"))
		holder.Read()
		s.Clients[0].Pause()
		defer s.Calm("cut short")()
		defer time.AfterFunc(200*time.Millisecond, interrupt).Stop()
		holder.Write()
	})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, `waiting for A to write "stock"`)
	require.Len(t, h.Leases, 1)
	require.Len(t, h.Accesses, 1)
	require.Equal(t, check.Inconclusive, check.History(h, check.Minimum{}).Verdict)
}

func TestAPlainMutexIsAskedForWhatItLacks(t *testing.T) {
	t.Parallel()
	h, err := run(t, "counter", 0, func(s *chaos.Stage) {
		job := s.Clients[0].Lock(chaos.Request{Names: []string{"pool"}, Permits: 2})
		require.False(t, job.Extend(time.Second))
		require.True(t, job.Sell())
	})
	require.NoError(t, err)
	require.Equal(t, check.Safe, check.History(h, check.Minimum{}).Verdict)
}

func TestHooksFollowTheScript(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	var told []string
	config := chaos.Config{
		Driver: "counter", Nodes: 1,
		Opened:  func(s *chaos.Stage) { s.Note(fmt.Sprint(len(s.Nodes()), " node")) },
		Narrate: func(s *chaos.Stage, sentence string) { s.Note("heard " + sentence) },
		Observe: func(e history.Event) {
			if e.Note != nil {
				told = append(told, e.Note.Text)
			} else if e.Wait != nil || e.Lease != nil || e.Access != nil || e.Fault != nil {
				told = append(told, string(e.Kind))
			}
		},
	}
	_, err := chaos.Run(t.Context(), config, func(s *chaos.Stage) {
		s.Say("hello")
		s.Clients[0].Lock(named("x")).Sell()
		s.Follow(chaos.Schedule{{Kind: chaos.Pause, Client: "B", End: time.Millisecond}})
		_, err := s.TryStrike(chaos.Fault{Kind: chaos.Pause, Client: "C"})
		require.ErrorContains(t, err, `no client "C"`)
	})
	require.NoError(t, err)
	require.Equal(t, []string{"1 node", "hello", "heard hello", "asked", "granted", "accessed", "accessed", "ended", "struck", "undone"}, told)
}
