package scenario

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
)

// round is one round of the soak, as a pure function of its seed.
type round struct {
	seed      uint64
	length    time.Duration
	nodes     int
	ttl       time.Duration
	fakeClock bool
	blows     []blow
	downAtEnd []int // the largest minority, which stays down while progress is checked
}

// blow is one planned fault.
type blow struct {
	kind       int // an index into faultKinds
	client     int
	nodes      []int
	start, end time.Duration
	delays     [2]time.Duration
}

// aim is what a kind of fault occupies. Nothing takes two faults at a time.
type aim int

const (
	atNodes aim = iota
	atClient
	atLinks
)

// Faults are at least minGap apart. So within the shortest TTL, a clock is
// stepped by less than drift, and since it never goes back, tokens stay ordered.
const (
	minGap    = 100 * time.Millisecond
	clockStep = time.Millisecond
)

const stepClock = 0 // its index in faultKinds

// faultKinds strike, and return what to do at the blow's end, if anything.
var faultKinds = []struct {
	aim    aim
	strike func(*chaos.Stage, *chaos.Client, blow) func()
}{
	stepClock: {atNodes, func(s *chaos.Stage, _ *chaos.Client, b blow) func() { s.StepClock(clockStep, b.nodes...); return nil }},
	{atNodes, func(s *chaos.Stage, _ *chaos.Client, b blow) func() { return s.Kill(b.nodes...) }},
	{atNodes, func(s *chaos.Stage, _ *chaos.Client, b blow) func() { s.Restart(b.nodes...); return nil }},
	{atNodes, func(s *chaos.Stage, _ *chaos.Client, b blow) func() { return s.Snapshot(b.nodes...) }},
	{atNodes, func(s *chaos.Stage, _ *chaos.Client, b blow) func() { s.Flush(b.nodes...); return nil }},
	{atNodes, func(s *chaos.Stage, _ *chaos.Client, b blow) func() { return s.Freeze(b.nodes...) }},
	{atClient, func(_ *chaos.Stage, c *chaos.Client, _ blow) func() { return c.Pause() }},
	{atClient, func(_ *chaos.Stage, c *chaos.Client, _ blow) func() { return c.Kill() }},
	{atLinks, func(_ *chaos.Stage, c *chaos.Client, b blow) func() { return c.Cut(b.nodes...) }},
	{atLinks, func(_ *chaos.Stage, c *chaos.Client, b blow) func() { return c.Refuse(b.nodes...) }},
	{atLinks, func(_ *chaos.Stage, c *chaos.Client, b blow) func() { return c.DropReplies(b.nodes...) }},
	{atLinks, func(_ *chaos.Stage, c *chaos.Client, b blow) func() { c.Reset(b.nodes...); return nil }},
	{atLinks, func(_ *chaos.Stage, c *chaos.Client, b blow) func() {
		return c.Delay(b.delays[0], b.delays[1], b.nodes...)
	}},
}

func newRound(seed uint64, length time.Duration, canStepClocks bool) round {
	random := rand.New(rand.NewPCG(seed, 0))
	r := round{
		seed: seed, length: length,
		nodes:     []int{3, 4, 5, 5, 5}[random.IntN(5)],
		ttl:       []time.Duration{600 * time.Millisecond, time.Second}[random.IntN(2)],
		fakeClock: random.IntN(3) == 0, // not always, since it slows the nodes
	}
	r.downAtEnd = random.Perm(r.nodes)[:(r.nodes-1)/2]
	// The first fault waits, so that there are holders for it to strike.
	for at := r.ttl / 2; at < length; at += between(random, minGap, 5*minGap) {
		b := r.draw(random, at)
		if !slices.ContainsFunc(r.blows, b.collides) {
			r.blows = append(r.blows, b)
		}
	}
	// Dropped last, so that the other faults are the same on every machine.
	if r.fakeClock = r.fakeClock && canStepClocks; !r.fakeClock {
		r.blows = slices.DeleteFunc(r.blows, func(b blow) bool { return b.kind == stepClock })
	}
	return r
}

func (r round) draw(random *rand.Rand, at time.Duration) blow {
	minority, majority := (r.nodes-1)/2, r.nodes/2+1
	b := blow{
		kind:   random.IntN(len(faultKinds)),
		client: random.IntN(soakClients),
		start:  at,
		end:    min(at+between(random, r.ttl/20, 2*r.ttl), r.length),
		delays: [2]time.Duration{between(random, 0, r.ttl/3), between(random, 0, r.ttl/3)},
	}
	sizes := []int{1, 1, 1, 1, minority, minority, majority, r.nodes}
	if faultKinds[b.kind].aim == atLinks { // these hurt one client only, so they can be wider
		sizes = sizes[3:]
	}
	b.nodes = slices.Sorted(slices.Values(random.Perm(r.nodes)[:sizes[random.IntN(len(sizes))]]))
	return b
}

func (b blow) collides(earlier blow) bool {
	aim := faultKinds[b.kind].aim
	if earlier.end < b.start || faultKinds[earlier.kind].aim != aim {
		return false
	}
	sameClient := b.client == earlier.client
	sameNode := slices.ContainsFunc(b.nodes, func(node int) bool { return slices.Contains(earlier.nodes, node) })
	return (sameClient || aim == atNodes) && (sameNode || aim == atClient)
}

// strike plays the blows and their undos. If one runs late the rest of the plan
// moves with it, so that their order and their gaps hold on a slow machine.
func (r round) strike(s *chaos.Stage) {
	type step struct {
		at  time.Duration
		run func()
	}
	var steps []step
	for _, b := range r.blows {
		var finish func()
		steps = append(steps,
			step{b.start, func() { finish = faultKinds[b.kind].strike(s, s.Clients[b.client], b) }},
			step{b.end, func() {
				if finish != nil {
					finish()
				}
			}})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	previous, began := time.Duration(0), time.Now()
	for _, next := range steps {
		s.Sleep(next.at - previous - time.Since(began))
		previous, began = next.at, time.Now()
		next.run()
	}
}
