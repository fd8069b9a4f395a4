package chaos_test

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

func TestMain(m *testing.M) {
	chaos.Serve(map[string]chaos.Driver{"open": open, "counter": counter, "sentinel": viaSentinel, "parent": parent})
	goleak.VerifyTestMain(m)
}

type lease struct {
	token int64
	until time.Time
	lies  bool // stays valid after until
}

func (l lease) Token() int64     { return l.token }
func (l lease) Until() time.Time { return l.until }

func (l lease) Err() error {
	if l.lies || time.Now().Before(l.until) {
		return nil
	}
	return errors.New("expired")
}

// open is no lock at all. The name chooses how else it misbehaves.
func open(target chaos.Target) (chaos.Lock, error) {
	return func(_ context.Context, request chaos.Request, work func(chaos.Lease)) error {
		switch request.Names[0] {
		case "panic":
			panic("the driver's last words")
		case "give up":
			return errors.New("no patience")
		case "stillborn":
			work(stillborn{lease{until: time.Now().Add(time.Hour)}})
			return nil
		}
		work(lease{until: time.Now().Add(target.TTL), lies: request.Names[0] == "lie"})
		return nil
	}, nil
}

// counter grants whenever node 0 answers, with a count kept there as the token.
func counter(target chaos.Target) (chaos.Lock, error) {
	redis, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: target.Nodes[:1], ForceSingleClient: true, DisableCache: true,
		Dialer: net.Dialer{Timeout: time.Second}, // a handshake ignores the context
	})
	if redis == nil {
		return nil, err
	}
	return countOn(redis), nil
}

func countOn(redis rueidis.Client) chaos.Lock {
	return func(ctx context.Context, _ chaos.Request, work func(chaos.Lease)) error {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if token, err := redis.Do(ctx, redis.B().Incr().Key("count").Build()).AsInt64(); err == nil {
				work(lease{token: token, until: time.Now().Add(time.Hour)})
				break
			}
		}
		return nil
	}
}

func named(name string) chaos.Request { return chaos.Request{Names: []string{name}} }

func run(t *testing.T, driver string, ttl time.Duration, script func(*chaos.Stage)) (history.History, error) {
	t.Helper()
	chaostest.Need(t, chaostest.Redis)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return chaos.Run(ctx, chaos.Config{Driver: driver, TTL: ttl, Nodes: 1}, script)
}

func TestLeasesEndAsTheirHoldersSawThem(t *testing.T) {
	t.Parallel()
	const ttl = time.Second
	h, err := run(t, "open", ttl, func(s *chaos.Stage) {
		a, b := s.Clients[0], s.Clients[1]
		a.Lock(named("released")).Unlock()

		expiring, lying := a.Lock(named("expiring")), a.Lock(named("lie"))
		resume := a.Pause()
		s.Sleep(2 * ttl)
		resume()
		require.False(t, expiring.Valid())
		expiring.Unlock()
		lying.Unlock()

		killed := b.Lock(named("killed"))
		revive := b.Kill()
		require.False(t, killed.Read())
		revive()
		b.Lock(named("open"))
	})
	require.NoError(t, err)

	var endings []history.Ending
	for _, lease := range h.Leases {
		endings = append(endings, lease.Ending)
	}
	require.Equal(t, []history.Ending{history.Released, history.Lost, history.Released, history.Crashed, history.Open}, endings)
	expiring, lying, killed, pause := h.Leases[1], h.Leases[2], h.Leases[3], h.Faults[0]
	require.LessOrEqual(t, expiring.End, expiring.Granted+ttl)
	require.GreaterOrEqual(t, expiring.End, expiring.Requested+ttl, "it was valid into the pause")
	require.Greater(t, expiring.Done, pause.End)
	require.Greater(t, lying.End, pause.End, "a lease is valid for as long as it says so")
	require.Less(t, killed.End, h.Faults[1].End)
}

func TestNoLockIsCaught(t *testing.T) {
	t.Parallel()
	h, err := run(t, "open", time.Hour, func(s *chaos.Stage) {
		first := s.Clients[0].Lock(named("x"))
		first.Read()
		require.True(t, s.Clients[1].Lock(named("x")).Sell())
		first.Write()
		s.Calm("nobody asks")()
	})
	require.NoError(t, err)
	require.Equal(t, []check.Kind{check.LostUpdate, check.Overlap, check.Stall}, check.History(h, check.Minimum{}).Kinds())
}

func TestFaultsBiteUntilUndone(t *testing.T) {
	t.Parallel()
	h, err := run(t, "counter", 0, func(s *chaos.Stage) {
		a, b := s.Clients[0], s.Clients[1]
		for name, strike := range map[string]func(...int) chaos.Undo{
			"kill": s.Kill, "freeze": s.Freeze, "cut": a.Cut, "refuse": a.Refuse, "drop": a.DropReplies,
			"delay": func(nodes ...int) chaos.Undo { return a.Delay(300*time.Millisecond, 0, nodes...) },
		} {
			undo := strike(0)
			require.False(t, a.Ask(chaos.Request{Names: []string{name}, Wait: 100 * time.Millisecond}).Granted(), name)
			if name != "kill" && name != "freeze" {
				b.Lock(named("links are per client")).Unlock()
			}
			undo()
			a.Lock(named(name)).Unlock()
		}
	})
	require.NoError(t, err)
	require.Len(t, h.Faults, 6)
	require.Len(t, h.Waits, 6)
	for _, fault := range h.Faults {
		require.GreaterOrEqual(t, fault.End-fault.Start, 100*time.Millisecond)
		require.Equal(t, []string{"node 0"}, fault.Nodes)
	}
}

func TestFaultsThatLoseData(t *testing.T) {
	t.Parallel()
	h, err := run(t, "counter", 0, func(s *chaos.Stage) {
		next := func() { s.Clients[0].Lock(named("x")).Unlock() }
		next()
		rollBack := s.Snapshot(0)
		next()
		rollBack()
		next()
		s.Flush(0)
		next()
		s.Restart(0)
		next()
	})
	require.NoError(t, err)
	var tokens []int64
	for _, lease := range h.Leases {
		tokens = append(tokens, lease.Token)
	}
	require.Equal(t, []int64{1, 2, 2, 1, 1}, tokens)
}

func TestAFailedRunSaysWhyAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	for want, script := range map[string]func(*chaos.Stage){
		"the driver's last words": func(s *chaos.Stage) { s.Clients[0].Lock(named("panic")) },
		"no patience":             func(s *chaos.Stage) { s.Clients[0].Lock(named("give up")) },
		"there is no node 1":      func(s *chaos.Stage) { s.Clients[0].Pause(); s.Kill(1); s.Sleep(time.Hour) },
		"aimed at no node":        func(s *chaos.Stage) { s.Clients[0].Cut() },
	} {
		_, err := run(t, "open", time.Hour, script)
		require.ErrorContains(t, err, want)
	}
	_, err := run(t, "unknown", time.Hour, nil)
	require.ErrorContains(t, err, "chaos.Serve")
	require.Panics(t, func() { _, _ = run(t, "open", time.Hour, func(*chaos.Stage) { panic("in the script") }) })

	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
