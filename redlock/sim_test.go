package redlock

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/internal/sim"
)

// TestSimulation runs one storm for each seed. A seed fixes the nodes, the faults
// and the workload, but not the order of goroutines: repeat it with -count.
func TestSimulation(t *testing.T) {
	first, count := simSetting(t, "QUORUMLOCK_SIM_FIRST", "1"), simSetting(t, "QUORUMLOCK_SIM_SEEDS", "200")
	var grants, lost, faults int
	for seed := first; seed < first+count; seed++ {
		h := runStorm(t, seed, false)
		result := check.History(h, check.Minimum{Grants: len(stormNames), Faults: 1})
		require.Equal(t, check.Safe, result.Verdict, "seed %d: %s", seed, result.Why)
		grants, faults = grants+result.Grants, faults+result.Faults
		for _, lease := range h.Leases {
			if lease.Ending == history.Lost {
				lost++
			}
		}
	}
	t.Logf("seeds %d to %d: %d faults, %d grants, %d of them lost", first, first+count-1, faults, grants, lost)
	if count >= 100 {
		require.Greater(t, grants, 10*int(count), "too little happened to prove anything")
		require.Greater(t, lost, int(count)/2, "the faults are too mild to prove anything")
	}
}

func TestSimulationFindsAnOverlapWithoutTheGuard(t *testing.T) {
	for seed := range uint64(2000) {
		if result := check.History(runStorm(t, seed, true), check.Minimum{}); slices.Contains(result.Kinds(), check.Overlap) {
			t.Logf("seed %d: %s", seed, result.Why)
			return
		}
	}
	t.Fatal("the simulation cannot see two holders")
}

func simSetting(t *testing.T, name, fallback string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), fallback), 10, 64)
	require.NoError(t, err, name)
	return n
}

const semaphore = "permits"

var stormNames = []string{"a", "b", semaphore}

// A storm is one seeded run: clients compete while faults strike, then a bare
// majority is healed and every lock must be granted again.
type storm struct {
	*world
	seed    uint64
	dice    dice // the root goroutine's
	began   time.Time
	permits int
	clients []*simClient
	weather [][]sim.Route // by client and node
	saved   []sim.Snapshot
	undoing sync.WaitGroup

	mu      sync.Mutex
	history history.History
}

func runStorm(t *testing.T, seed uint64, noGuard bool) history.History {
	t.Helper()
	var s *storm
	survived := false
	defer func() {
		if !survived {
			fmt.Fprintf(os.Stderr, "repeat with QUORUMLOCK_SIM_FIRST=%d QUORUMLOCK_SIM_SEEDS=1\n", seed)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		s = newStorm(t, seed, noGuard)
		s.rage()
		s.calm()
		for _, n := range s.nodes {
			for _, record := range n.Log() {
				s.NoError(record.Answer.Err)
			}
		}
	})
	survived = true
	return s.history
}

// dice are one goroutine's source of choices.
type dice struct{ *rand.Rand }

func (d dice) fork() dice       { return dice{rand.New(rand.NewPCG(d.Uint64(), 0))} }
func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }
func (d dice) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(limit)))
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func newStorm(t *testing.T, seed uint64, noGuard bool) *storm {
	t.Helper()
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	guard := oneOf(d, time.Second, 2*time.Second)
	// The nodes' clocks stay within G/2 of each other, but may be far from the clients'.
	clocks, skew := make([]sim.Clock, 3+d.IntN(3)), oneOf(d, 0, 0, guard/2, time.Hour, -time.Hour)
	for i := range clocks {
		clocks[i] = sim.Clock{Offset: skew + d.upTo(guard/8), Gain: oneOf(d, -0.01, 0, 0.01, 0.01)}
	}
	config := Config{TTL: oneOf(d, guard/2, guard, 2*guard), RestartGuard: guard, UnsafeNoRestartGuard: noGuard}
	s := &storm{world: newWorld(t, config, clocks), seed: seed, dice: d, began: time.Now(), permits: 2 + d.IntN(2)}
	if !d.oneIn(10) {
		s.initNodes()
	}
	for _, n := range s.nodes {
		s.saved = append(s.saved, n.Snapshot())
	}
	weather := sim.Weather{Trouble: oneOf(d, 0, 0.01, 0.03, 0.1), Lag: 2 * guard}
	for range 2 + d.IntN(2) {
		routes := make([]sim.Route, len(s.nodes))
		for i := range routes {
			weather.Delay = oneOf(d, hop, 2*ms, 10*ms)
			routes[i] = weather.Route(d.Uint64())
		}
		s.weather = append(s.weather, routes)
		s.clients = append(s.clients, s.dial(s.nodes, func(i int) sim.Route { return routes[i] }))
	}
	return s
}

func (s *storm) now() time.Duration {
	return time.Since(s.began)
}

// rage runs the workers and the faults.
func (s *storm) rage() {
	guard := s.config.RestartGuard
	ctx, stop := context.WithTimeout(s.ctx, 4*guard)
	defer stop()
	// With fewer names there is more contention for each.
	names := oneOf(s.dice, stormNames[:1], stormNames[:2], stormNames[2:], stormNames)
	var workers sync.WaitGroup
	for i := range s.clients {
		for range 1 + s.dice.IntN(3) {
			w := worker{storm: s, dice: s.dice.fork(), client: i, names: names}
			workers.Go(func() { w.work(ctx) })
		}
	}
	for pace := oneOf(s.dice, guard/2, guard, 2*guard, 3*guard); doze(ctx, s.dice.upTo(pace)); {
		s.strike(ctx)
	}
	s.undoing.Wait()
	workers.Wait()
}

// strike applies one fault, and has it undone by the end of ctx.
func (s *storm) strike(ctx context.Context) {
	d := s.dice
	client := d.IntN(len(s.clients))
	c, name := s.clients[client], oneOf(d, stormNames...)
	kinds := [...]struct {
		name     string
		do, undo func(i int)
	}{
		{"restart", func(i int) { s.nodes[i].Restart() }, nil},
		{"flush", func(i int) { s.nodes[i].Flush() }, nil},
		{"snapshot", func(i int) { s.saved[i] = s.nodes[i].Snapshot() }, nil},
		{"stale restart", func(i int) { s.nodes[i].RestartFrom(s.saved[i]) }, nil},
		{"kill", func(i int) { s.nodes[i].Kill() }, func(i int) { s.nodes[i].Restart() }},
		{"freeze", func(i int) { s.nodes[i].Freeze() }, func(i int) { s.nodes[i].Thaw() }},
		{"revoke", func(i int) { _ = s.nodes[i].Revoke(s.config.policy(), name) }, nil},
		{"reset", func(i int) { c.links[i].Reset() }, nil},
		{"cut", func(i int) { c.route(silent, i) }, func(i int) { c.route(s.weather[client][i], i) }},
		{"refuse", func(i int) { c.route(refusing, i) }, func(i int) { c.route(s.weather[client][i], i) }},
	}
	kind, n := oneOf(d, kinds[:]...), len(s.nodes)
	targets := d.Perm(n)[:oneOf(d, 1, 1, 1, (n-1)/2, n/2+1, n)]
	fault := history.Fault{Kind: kind.name, Start: s.now(), End: s.now()}
	for _, i := range targets {
		kind.do(i)
		fault.Nodes = append(fault.Nodes, nodeName(i))
	}
	if kind.undo != nil {
		lasts := d.upTo(2 * s.config.RestartGuard)
		fault.End += lasts
		s.undoing.Go(func() {
			doze(ctx, lasts)
			for _, i := range targets {
				kind.undo(i)
			}
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.Faults = append(s.history.Faults, fault)
}

// calm heals a bare majority, and requires that each name is granted once all that
// the storm can have left on the nodes has expired.
func (s *storm) calm() {
	for rank, i := range s.dice.Perm(len(s.nodes)) {
		route := sim.Steady(ms)
		if rank > len(s.nodes)/2 {
			route = oneOf(s.dice, silent, silent, sim.Steady(time.Second))
		}
		for _, c := range s.clients {
			c.route(route, i)
		}
	}
	// A copy of a take may come 2G late and last 2G; so may that of a place.
	limit := sim.Timeout + 5*s.config.RestartGuard + placeLease
	calm := history.Calm{Names: stormNames, Start: s.now(), End: s.now() + limit}
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	var callers sync.WaitGroup
	for turn, i := range s.dice.Perm(len(stormNames)) {
		w, name := worker{storm: s, dice: s.dice.fork(), client: turn % len(s.clients)}, stormNames[i]
		callers.Go(func() {
			call := w.newCall(name)
			lease, err := s.clients[w.client].Lock(ctx, name, call.options...)
			if granted := s.now(); w.expect(err == nil, "no progress on %q: %v", name, err) {
				w.record(call, lease, granted, 0, lease.Unlock(ctx))
			}
		})
	}
	callers.Wait()
	s.history.Calms = append(s.history.Calms, calm)
}

// doze reports whether d passed before ctx ended.
func doze(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
