package redlock

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/sim"
)

const semaphore = "permits"

var stormNames = []string{"a", "b", semaphore}

// A storm is one seeded run: clients compete while faults strike, then the nodes are
// healed and every lock must be granted again.
type storm struct {
	*world
	*climate
	seed    uint64
	dice    dice // the root goroutine's
	began   time.Time
	permits int
	// first is the roster at the start, and lists has each client's nodes.
	first   []*sim.Node
	lists   [][]*sim.Node
	clients []*simClient
	weather [][]sim.Route // by client and node
	saved   []sim.Snapshot
	undoing sync.WaitGroup
	// hasSlowNode means that a round trip to one node takes 200 to 400 ms.
	hasSlowNode bool

	mu      sync.Mutex
	history history.History
	// taken is, by name, until when a lock may be on the nodes with no holder.
	taken map[string]time.Duration
}

func newStorm(t *testing.T, seed uint64, climate *climate, unprotected bool) *storm {
	t.Helper()
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	guard := oneOf(d, climate.guards...)
	// The nodes' clocks stay within G/2 of each other, but may be far from the clients'.
	clocks, skew := make([]sim.Clock, oneOf(d, climate.sizes...)), oneOf(d, 0, 0, guard/2, time.Hour, -time.Hour)
	for i := range clocks {
		clocks[i] = sim.Clock{Offset: skew + d.upTo(guard/16), Gain: oneOf(d, -0.005, 0, 0.01, 0.01)}
	}
	config := Config{TTL: oneOf(d, guard/2, guard, 2*guard), RestartGuard: guard, UnsafeNoRestartGuard: unprotected}
	if climate.benign {
		config.TTL = guard
	}
	s := &storm{world: newWorld(t, config, clocks), climate: climate, seed: seed, dice: d, began: time.Now(), permits: 2 + d.IntN(2)}
	s.first, s.taken = s.nodes, map[string]time.Duration{}
	for range climate.spares {
		s.nodes = append(slices.Clip(s.nodes), s.newNode(clocks[0]))
	}
	if climate.benign || climate.list != nil || !d.oneIn(10) {
		s.initList(s.first)
	}
	for _, n := range s.nodes {
		s.saved = append(s.saved, n.Snapshot())
	}
	weather := sim.Weather{Trouble: oneOf(d, climate.troubles...), Lag: 2 * max(guard, sim.Timeout), Once: climate.tidy}
	slow := d.IntN(2 * len(s.first)) // is no node in half of the storms
	for client := range 2 + d.IntN(2) {
		list := s.first
		if climate.list != nil {
			list = climate.list(s, client)
		}
		routes := make([]sim.Route, len(list))
		for i := range routes {
			if weather.Delay = oneOf(d, hop, 2*ms, 10*ms); i == slow {
				weather.Delay, s.hasSlowNode = 100*ms, true
			}
			routes[i] = weather.Route(d.Uint64())
		}
		s.lists, s.weather = append(s.lists, list), append(s.weather, routes)
		s.clients = append(s.clients, s.dial(list, func(i int) sim.Route { return routes[i] }))
	}
	return s
}

func (s *storm) now() time.Duration {
	return time.Since(s.began)
}

// rage runs the workers and the faults.
func (s *storm) rage() {
	ctx, stop := context.WithTimeout(s.ctx, time.Duration(s.length)*s.config.RestartGuard)
	defer stop()
	// With fewer names there is more contention for each.
	names := oneOf(s.dice, stormNames[:1], stormNames[:2], stormNames[2:], stormNames)
	var workers sync.WaitGroup
	for i := range s.clients {
		for range 1 + s.dice.IntN(2) {
			w := worker{storm: s, dice: s.dice.fork(), client: i, names: names}
			workers.Go(func() { w.work(ctx) })
		}
	}
	s.strike(ctx, s)
	s.undoing.Wait()
	workers.Wait()
}

// A fault is done to a node, or to the link from one client to it.
type fault struct {
	name     string
	do, undo func(i int)
}

// inflict applies f to targets, and has it undone after d or by the end of ctx.
func (s *storm) inflict(ctx context.Context, f fault, targets []int, d time.Duration) {
	record := history.Fault{Kind: f.name, Start: s.now(), End: s.now()}
	for _, i := range targets {
		f.do(i)
		record.Nodes = append(record.Nodes, nodeName(i))
	}
	if f.undo != nil {
		record.End += d
		s.undoing.Go(func() {
			doze(ctx, d)
			for _, i := range targets {
				f.undo(i)
			}
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.Faults = append(s.history.Faults, record)
}

// mayStay records that names can be taken without a holder for d more.
func (s *storm) mayStay(d time.Duration, names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.taken[name] = max(s.taken[name], s.now()+d)
	}
}

// calm heals the links, and requires that each name is granted once all that the storm
// can have left on the nodes has expired.
func (s *storm) calm() {
	for client, c := range s.clients {
		for i := range s.lists[client] {
			c.route(sim.Steady(ms), i)
		}
	}
	if s.tidy {
		s.requireNothingStranded()
	} else if s.list == nil {
		// A bare majority must do.
		for _, i := range s.dice.Perm(len(s.first))[len(s.first)/2+1:] {
			route := oneOf(s.dice, silent, silent, sim.Steady(time.Second))
			for _, c := range s.clients {
				c.route(route, i)
			}
		}
	}
	// A copy of a call may come late, and what it leaves may last 2G; then the roster may change twice.
	limit := 4*sim.Timeout + 7*s.config.RestartGuard + node.PlaceLease
	calm := history.Calm{Names: stormNames, Start: s.now(), End: s.now() + limit}
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	var callers sync.WaitGroup
	for _, name := range stormNames {
		w := worker{storm: s, dice: s.dice.fork()}
		callers.Go(func() {
			call := w.newCall(name)
			lease, err := s.clients[w.client].Lock(ctx, name, call.options...)
			if granted := s.now(); w.expect(err == nil, "no progress on %q: %v", name, err) {
				time.Sleep(ms)
				w.record(call, lease, granted, 0, lease.Unlock(ctx))
			}
		})
	}
	callers.Wait()
	s.history.Calms = append(s.history.Calms, calm)
}

// requireNothingStranded lets every call time out and every release be sent again, and then requires that no
// node has any lock. Some had a TTL of an hour, so they cannot just have expired.
func (s *storm) requireNothingStranded() {
	time.Sleep(3*sim.Timeout + 2*s.config.RestartGuard)
	for _, name := range stormNames {
		s.pass(s.taken[name] - s.now())
		for i, n := range s.nodes {
			if _, ttl := n.Owners(name); ttl > 2*time.Hour {
				// A minimum hold from before the clock was set back is cut to a guard once a take meets it.
				if lease, err := s.clients[0].TryLock(s.ctx, name); err == nil {
					s.NoError(lease.Unlock(s.ctx))
				}
				s.pass(2 * s.config.RestartGuard)
			}
			owners, ttl := n.Owners(name)
			s.Empty(owners, "seed %d: %q is stranded on node %d for %v", s.seed, name, i, ttl)
		}
	}
}
