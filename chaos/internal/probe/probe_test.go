package probe_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/probe"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newLog() *probe.Log {
	return &probe.Log{Client: func(pid int) string { return map[int]string{os.Getpid(): "A"}[pid] }}
}

func TestProbeFollowsARealNode(t *testing.T) {
	nodes, log, start := chaostest.Start(t, 1), newLog(), time.Now()
	node := nodes.Nodes[0]
	_, err := node.Do(t.Context(), "EVAL", "for i = 1, 5000 do redis.call('SET', i, 'x', 'EX', 600) end", "0")
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		p := probe.Probe{Node: node, Names: func() []string { return []string{"stock"} }}
		p.Watch(ctx, func(r probe.Reading) { log.Add("node", time.Since(start), r) })
	})
	await := func(want history.Standing, stored func(history.Key) bool) {
		t.Helper()
		require.Eventually(t, func() bool {
			h := history.History{Length: time.Since(start)}
			log.Fill(&h)
			return len(h.States) > 0 && h.States[len(h.States)-1].Standing == want && (stored == nil || slices.ContainsFunc(h.Keys, stored))
		}, 20*time.Second, 10*time.Millisecond, "%+v", want)
	}

	client, err := redlock.New(redlock.Config{Nodes: nodes.Addrs(), TTL: 2 * time.Second, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, client.Init(ctx))
	_, err = client.Lock(ctx, "stock", redlock.WithLabel("night shift"))
	require.NoError(t, err)
	await(history.Standing{Role: history.Master}, func(k history.Key) bool {
		return k.Name == "stock" && k.Client == "A" && k.Label == "night shift" && len(k.Renewals) > 0
	})

	require.NoError(t, node.Freeze())
	await(history.Standing{Role: history.Silent}, nil)
	require.NoError(t, node.Kill())
	await(history.Standing{Role: history.Down}, nil)
	require.NoError(t, node.Start(ctx))
	await(history.Standing{Role: history.Master, Guarded: true}, nil)
}

func TestANodeVotesOnceItHasASettledSeat(t *testing.T) {
	node := chaostest.Start(t, 1).Nodes[0]
	const never, mine, other = "9000000000000000", ` {"seats":[{"id":"me"}]}` + "\n", ` {"seats":[{"id":"other"}]}` + "\n"
	for name, c := range map[string]struct {
		youngUntil, rosters string
		votes               bool
	}{
		"seated":         {"1", "1 1" + mine, true},
		"seated again":   {"1", "1 1" + mine + "2 " + never + mine, true},
		"young":          {never, "1 1" + mine, false},
		"with no roster": {"1", "", false},
		"proposed":       {"1", "1 0" + mine, false},
		"unsettled":      {"1", "1 1" + other + "2 " + never + mine, false},
		"retired":        {"1", "1 1" + mine + "2 1" + other, false},
	} {
		_, err := node.Do(t.Context(), "HSET", "__redlock__:node", "id", "me", "votes_from_us", never, "young_until_us", c.youngUntil, "rosters", c.rosters)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		var state history.State
		p := probe.Probe{Node: node, Names: func() []string { return nil }}
		p.Watch(ctx, func(r probe.Reading) {
			if state, _ = newLog().Add("node", 0, r); r.Role == history.Master {
				cancel()
			}
		})
		cancel()
		require.Equal(t, history.Standing{Role: history.Master, Guarded: !c.votes}, state.Standing, name)
	}
}

func TestEachReaderHasItsOwnExpiry(t *testing.T) {
	node := chaostest.Start(t, 1).Nodes[0]
	reader := func(left time.Duration) string {
		return "holds=1 h0=1 at=1 until=" + strconv.FormatInt(time.Now().Add(left).UnixMilli(), 10)
	}
	chaostest.Do(t, node, "HSET", "report", "expired", reader(-time.Second), "live", reader(time.Hour))
	chaostest.Do(t, node, "EXPIRE", "report", "36000")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	var entries []probe.Entry
	p := probe.Probe{Node: node, Names: func() []string { return nil }}
	p.Watch(ctx, func(r probe.Reading) {
		if entries = r.Entries; r.Role == history.Master {
			cancel()
		}
	})
	require.Len(t, entries, 1)
	require.Equal(t, "live", entries[0].Owner)
	require.Equal(t, time.Hour, entries[0].TTL.Round(time.Hour))
}

func TestLogJoinsReadingsIntoSpans(t *testing.T) {
	const s = time.Second
	log := newLog()
	holding := func(expiry time.Duration, at time.Duration) probe.Reading {
		entry := probe.Entry{Name: "stock", Owner: fmt.Sprintf("host:%d:x", os.Getpid()), TTL: expiry - at, Expiry: time.Time{}.Add(expiry)}
		return probe.Reading{Role: history.Master, Entries: []probe.Entry{entry}}
	}
	silent := probe.Reading{Role: history.Silent}
	for i, reading := range []probe.Reading{holding(3*s, 0), holding(3*s, s), holding(5*s, 2*s), silent, silent, silent, silent} {
		_, changed := log.Add("node", time.Duration(i)*s, reading)
		require.Equal(t, i == 3, changed)
	}
	h := history.History{Length: 7 * s}
	log.Fill(&h)
	quiet := history.State{Node: "node", Role: history.Silent, Start: 3 * s, End: 7 * s}
	require.Equal(t, []history.State{{Node: "node", Role: history.Master, End: 3 * s}, quiet}, h.States)
	require.Equal(t, []history.Key{{Node: "node", Name: "stock", Client: "A", End: 5 * s, Until: 5 * s, Renewals: []time.Duration{2 * s}}}, h.Keys)

	log.Forget(6 * s)
	log.Fill(&h)
	require.Equal(t, []history.State{quiet}, h.States)
	require.Empty(t, h.Keys)
}
