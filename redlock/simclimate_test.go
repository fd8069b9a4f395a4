package redlock

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/internal/sim"
)

// A climate is a family of storms. Every storm must keep exclusion and token order, have
// its calls return in time, and make progress afterwards. Milder ones must do more.
type climate struct {
	name     string
	guards   []time.Duration
	sizes    []int
	troubles []float64
	// spares are nodes outside the first roster, and length is the storm's, in guards.
	spares, length int
	// list returns a client's nodes, if those are not the first roster.
	list   func(s *storm, client int) []*sim.Node
	strike func(ctx context.Context, s *storm)

	// tidy means that no node brings back old data and no message comes twice, so that no
	// name may stay taken without a holder.
	tidy bool
	// benign means that a majority stays within every client's reach, so that no lease may
	// be lost, no call may blame the nodes, and no waiter may starve.
	benign bool
}

var (
	shortGuards = []time.Duration{time.Second, 2 * time.Second}
	anyTrouble  = []float64{0, 0.01, 0.03, 0.1}

	wild = climate{
		name: "wild", guards: shortGuards, sizes: []int{3, 4, 5}, troubles: anyTrouble, length: 4,
		strike: func(ctx context.Context, s *storm) { s.atRandom(ctx, s.dataFaults, s.linkFaults, s.nodeFaults) },
	}
	outages = climate{
		name: "outages", guards: shortGuards, sizes: []int{1, 3, 5}, troubles: anyTrouble, length: 5, tidy: true,
		strike: func(ctx context.Context, s *storm) { s.atRandom(ctx, s.linkFaults, s.nodeFaults) },
	}
	minority = climate{
		name: "minority", guards: []time.Duration{30 * time.Second}, sizes: []int{3, 3, 5}, troubles: []float64{0}, length: 2, tidy: true, benign: true,
		strike: func(ctx context.Context, s *storm) { s.oneAtATime(ctx) },
	}
	lists = climate{
		name: "lists", guards: shortGuards, sizes: []int{3}, spares: 2, troubles: anyTrouble, length: 4,
		list: func(s *storm, client int) []*sim.Node {
			n := s.nodes
			if client == 0 {
				return s.first
			}
			return oneOf(s.dice, n[:1], []*sim.Node{n[0], n[1], n[3]}, n, []*sim.Node{n[2], n[1], n[0]})
		},
		strike: func(ctx context.Context, s *storm) { s.atRandom(ctx, s.linkFaults) },
	}
	splitMaster = climate{
		name: "split master", guards: shortGuards, sizes: []int{3}, troubles: anyTrouble[:2], length: 5,
		list:   func(s *storm, _ int) []*sim.Node { return s.first },
		strike: func(ctx context.Context, s *storm) { s.split(ctx) },
	}
	resizing = climate{
		name: "resizing", guards: []time.Duration{6 * time.Second}, sizes: []int{3}, spares: 2, troubles: []float64{0}, length: 5, tidy: true, benign: true,
		list:   func(s *storm, client int) []*sim.Node { return [][]*sim.Node{s.first, s.nodes}[client%2] },
		strike: func(ctx context.Context, s *storm) { s.growAndShrink(ctx) },
	}

	climates = []*climate{&wild, &outages, &lists, &wild, &splitMaster, &outages, &minority, &wild, &lists, &resizing}
)

func (s *storm) dataFaults(int) []fault {
	name := oneOf(s.dice, stormNames...)
	return []fault{
		{"restart", func(i int) { s.nodes[i].Restart() }, nil},
		{"flush", func(i int) { s.nodes[i].Flush() }, nil},
		{"snapshot", func(i int) { s.saved[i] = s.nodes[i].Snapshot() }, nil},
		{"stale restart", func(i int) { s.nodes[i].RestartFrom(s.saved[i]) }, nil},
		{"kill", func(i int) { s.nodes[i].Kill() }, func(i int) { s.nodes[i].Restart() }},
		{"revoke", func(i int) { s.undoing.Go(func() { _ = s.nodes[i].Revoke(s.config.policy(), name) }) }, nil},
	}
}

func (s *storm) nodeFaults(int) []fault {
	back := s.dice.upTo(s.config.RestartGuard / 16)
	return []fault{
		{"freeze", func(i int) { s.nodes[i].Freeze() }, func(i int) { s.nodes[i].Thaw() }},
		{"clock back", func(i int) { s.nodes[i].StepClock(-back) }, nil},
	}
}

func (s *storm) linkFaults(client int) []fault {
	c := s.clients[client]
	reroute := func(name string, route sim.Route) fault {
		return fault{name, func(i int) { c.route(route, i) }, func(i int) { c.route(s.weather[client][i], i) }}
	}
	held := sim.Timeout + s.dice.upTo(2*sim.Timeout)
	return []fault{
		{"reset", func(i int) { c.links[i].Reset() }, nil},
		reroute("cut", silent),
		reroute("refuse", refusing),
		reroute("drop replies", oneWay(sim.Fate{Request: hop, Reply: sim.Lost})),
		// The requests arrive long after their connection was closed, or soon after it was reset.
		reroute("hold requests", oneWay(sim.Fate{Request: held, Reply: hop})),
		reroute("reset under requests", oneWay(sim.Fate{Request: held / 8, Reply: hop, Reset: ms})),
		// A client that is starved of CPU hears everything late.
		reroute("starve", oneWay(sim.Fate{Request: hop, Reply: s.dice.upTo(sim.Timeout * 9 / 10)})),
	}
}

// atRandom strikes any number of nodes, some for longer than every timeout.
func (s *storm) atRandom(ctx context.Context, families ...func(client int) []fault) {
	d, guard := s.dice, s.config.RestartGuard
	for pace := oneOf(d, guard/2, guard, 2*guard); doze(ctx, d.upTo(pace)); {
		client := d.IntN(len(s.clients))
		n := len(s.lists[client])
		targets := d.Perm(n)[:oneOf(d, 1, 1, 1, max((n-1)/2, 1), n/2+1, n)]
		s.inflict(ctx, oneOf(d, oneOf(d, families...)(client)...), targets, d.upTo(oneOf(d, 2*guard, 3*sim.Timeout)))
	}
}

// oneAtATime strikes a minority, and lets it recover before it strikes again. Meanwhile
// new programs start, each with a call of Init.
func (s *storm) oneAtATime(ctx context.Context) {
	d, guard := s.dice, s.config.RestartGuard
	for doze(ctx, d.upTo(time.Second)) {
		// To recover, a client waits out a call, and then connects to what may be its slowest node.
		targets, lasts, recovery := d.Perm(len(s.nodes))[:len(s.nodes)/2], d.upTo(3*sim.Timeout), sim.Timeout+2*time.Second
		f := oneOf(d, append(s.linkFaults(d.IntN(len(s.clients))), s.nodeFaults(0)[0])...)
		if d.oneIn(4) {
			recovery += guard + guard/8
			f = oneOf(d, append(s.dataFaults(0)[:2], fault{"boot hours fast", func(i int) {
				s.nodes[i].StepClock(8 * time.Hour)
				s.nodes[i].Restart()
			}, func(i int) { s.nodes[i].StepClock(-8 * time.Hour) }})...)
		}
		s.inflict(ctx, f, targets, lasts)
		starter := s.dial(s.nodes, func(int) sim.Route { return sim.Steady(ms) })
		_ = starter.Init(ctx) // It may refuse, but must do no harm.
		s.NoError(starter.Close())
		doze(ctx, lasts+recovery)
	}
}

// split has one address lead to two masters, while links fail.
func (s *storm) split(ctx context.Context) {
	d, i := s.dice, s.dice.IntN(len(s.first))
	behind := s.nodes[i].Snapshot()
	doze(ctx, d.upTo(s.config.RestartGuard))
	promoted := s.nodes[i].Promote(behind)
	s.inflict(ctx, fault{"split", func(i int) {
		s.clients[0].links[i].Retarget(promoted)
		s.clients[0].links[i].Reset()
	}, nil}, []int{i}, 0)
	if d.oneIn(2) {
		// Each side has one other node to make a majority with.
		for client := range 2 {
			s.inflict(ctx, s.linkFaults(client)[2], []int{(i + 1 + client) % 3}, time.Hour)
		}
	}
	s.atRandom(ctx, s.linkFaults)
	for _, c := range s.clients {
		c.links[i].Retarget(promoted)
	}
}

// growAndShrink goes from three nodes to five and back, under clients with both lists.
func (s *storm) growAndShrink(ctx context.Context) {
	guard := s.config.RestartGuard
	for _, size := range []int{5, 3} {
		doze(ctx, guard+guard/4+s.dice.upTo(guard/2))
		s.inflict(ctx, fault{"resize", func(int) {
			_, members := s.members(s.nodes, func(int) sim.Route { return sim.Steady(2 * ms) })
			s.NoError(s.clients[0].resize(s.ctx, members, size, false), "seed %d", s.seed)
		}, nil}, []int{0}, 0)
	}
}
