package scenario

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
)

// Faults are at least minGap apart, and a clock is stepped by a hundredth of that.
// So within a TTL it moves by less than the drift allowance, and since it never goes
// back, tokens stay ordered.
const (
	minGap    = 100 * time.Millisecond
	clockStep = time.Millisecond
)

// SoakFaults returns the kinds of fault that a soak draws from.
func SoakFaults() []chaos.FaultKind {
	return []chaos.FaultKind{
		chaos.StepClock, chaos.Kill, chaos.Restart, chaos.RollBack, chaos.Flush, chaos.Freeze, chaos.Pause, chaos.Crash,
		chaos.Cut, chaos.Refuse, chaos.DropReplies, chaos.Reset, chaos.Delay,
	}
}

// masterOnly are the faults that a replica or a Sentinel cannot take.
var masterOnly = []chaos.FaultKind{chaos.RollBack, chaos.Flush, chaos.StepClock}

// draw returns a round as a pure function of the soak's settings and a seed.
func (s Soak) draw(seed uint64, length time.Duration, canStepClocks bool) Round {
	random := rand.New(rand.NewPCG(seed, 0))
	subject := s.subject()
	r := Round{
		Seed: seed, Length: length, Clients: subject.Clients, Workload: subject.Workload, Calm: subject.Calm,
		Nodes:     cmp.Or(subject.Nodes, s.Nodes, []int{3, 4, 5, 5, 5}[random.IntN(5)]),
		TTL:       cmp.Or(s.TTL, []time.Duration{600 * time.Millisecond, time.Second}[random.IntN(2)]),
		FakeClock: random.IntN(3) == 0 || slices.Contains(s.Faults, chaos.StepClock), // It slows the nodes, so not always.
	}
	r.Workload.Seed, r.Calm = seed, max(r.Calm, 5*r.TTL)
	r.DownAtEnd = random.Perm(r.Nodes)[:(r.Nodes-1)/2]
	kinds := SoakFaults()
	if len(s.Faults) > 0 {
		kinds = s.Faults
	}
	// The first fault waits, so that there are holders for it to strike.
	for at := min(r.TTL/2, time.Second); at < length; at += between(random, minGap, 5*minGap) {
		p := r.drawFault(random, kinds[random.IntN(len(kinds))], at)
		if p.Kind == chaos.Pause && len(s.Pauses) > 0 {
			p.End = at + s.Pauses[random.IntN(len(s.Pauses))]
		}
		if !slices.ContainsFunc(r.Schedule, func(earlier chaos.Planned) bool { return collide(earlier, p) }) {
			r.Schedule = append(r.Schedule, p)
		}
	}
	// What cannot strike is dropped last, so that the other faults are the same on every machine.
	sentinel := subject.Stage(r.TTL).Sentinel
	if sentinel {
		r.DownAtEnd = nil
	}
	r.FakeClock = r.FakeClock && canStepClocks && !sentinel
	r.Schedule = slices.DeleteFunc(r.Schedule, func(p chaos.Planned) bool {
		return p.Kind == chaos.StepClock && !r.FakeClock || sentinel && slices.Contains(masterOnly, p.Kind)
	})
	return r
}

// drawFault draws every parameter, needed or not, so that each kind uses up the same random numbers.
func (r Round) drawFault(random *rand.Rand, kind chaos.FaultKind, at time.Duration) chaos.Planned {
	client := chaos.ClientName(random.IntN(r.Clients))
	p := chaos.Planned{Fault: chaos.Fault{Kind: kind}, Start: at, End: min(at+between(random, r.TTL/20, 2*r.TTL), r.Length)}
	requests, replies := between(random, 0, r.TTL/3), between(random, 0, r.TTL/3)

	minority := max(1, (r.Nodes-1)/2)
	sizes := []int{1, 1, 1, 1, minority, minority, majority(r.Nodes), r.Nodes}
	if kind.Aim() == chaos.AtLinks { // These hurt one client only, so they can be wider.
		sizes = sizes[3:]
	}
	nodes := slices.Sorted(slices.Values(random.Perm(r.Nodes)[:sizes[random.IntN(len(sizes))]]))

	if kind.Aim() != chaos.AtNodes {
		p.Client = client
	}
	if kind.Aim() != chaos.AtClient {
		p.Nodes = nodes
	}
	switch kind {
	case chaos.StepClock:
		p.By = clockStep
	case chaos.Delay:
		p.By, p.Replies = requests, replies
	}
	return p
}

// collide reports whether two faults would be on one node, client or link at one time.
func collide(earlier, later chaos.Planned) bool {
	aim := later.Kind.Aim()
	if earlier.End < later.Start || earlier.Kind.Aim() != aim || earlier.Client != later.Client {
		return false
	}
	return aim == chaos.AtClient || slices.ContainsFunc(later.Nodes, func(node int) bool { return slices.Contains(earlier.Nodes, node) })
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
