package scenario

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
)

const (
	// Faults are at least minGap apart, and a clock is stepped forward by a hundredth of
	// that. So within a TTL it gains less than the drift allowance.
	minGap    = 100 * time.Millisecond
	clockStep = time.Millisecond
	// maxJitter is far below any TTL, so that a lock must work through it.
	maxJitter = 20 * time.Millisecond
	// A long fault outlasts a connection's timeout, and may outlast a place in a queue.
	minLong, maxLong = 2200 * time.Millisecond, 5500 * time.Millisecond
	// spares is the most nodes that a round has besides its members.
	spares = 2
	// replicatedNodes is how many of a Replicated round's nodes are not plain ones.
	replicatedNodes = 2
)

var (
	// commonFaults are those that any lock is tried with.
	commonFaults = []chaos.FaultKind{
		chaos.StepClock, chaos.Kill, chaos.Restart, chaos.RollBack, chaos.Flush, chaos.Freeze, chaos.Pause, chaos.Crash,
		chaos.Cut, chaos.Refuse, chaos.DropReplies, chaos.Reset, chaos.Delay,
	}
	// subtleFaults matter most to a lock that is judged on more than exclusion.
	subtleFaults = []chaos.FaultKind{chaos.Linger, chaos.Jitter, chaos.Slow, chaos.Starve}
	// rosterFaults need a lock that keeps a roster.
	rosterFaults = []chaos.FaultKind{chaos.Relist, chaos.Resize, chaos.Split, chaos.SentinelFailover, chaos.ClusterFailover}
	// failovers need the nodes of a Replicated stage.
	failovers = []chaos.FaultKind{chaos.SentinelFailover, chaos.ClusterFailover}

	// forgetting are the faults that cost a node its data.
	forgetting = []chaos.FaultKind{chaos.Kill, chaos.Restart, chaos.RollBack, chaos.Flush}
	// masterOnly are the faults that a replica or a Sentinel cannot take.
	masterOnly = []chaos.FaultKind{chaos.RollBack, chaos.Flush, chaos.StepClock}
)

// SoakFaults returns the kinds of fault that a soak draws from.
func SoakFaults() []chaos.FaultKind { return slices.Concat(commonFaults, subtleFaults, rosterFaults) }

// draw returns a round as a pure function of the soak's settings and a seed.
func (s Soak) draw(seed uint64, length time.Duration, canStepClocks bool) Round {
	random := rand.New(rand.NewPCG(seed, 0))
	subject := s.subject()
	r := Round{
		Seed: seed, Length: length, Clients: subject.Clients, Workload: subject.Workload, Calm: subject.Calm,
		Nodes:     cmp.Or(subject.Nodes, s.Nodes, []int{3, 4, 5, 5, 5}[random.IntN(5)]),
		TTL:       cmp.Or(s.TTL, []time.Duration{600 * time.Millisecond, time.Second}[random.IntN(2)]),
		FakeClock: random.IntN(3) == 0 || slices.Contains(s.Faults, chaos.StepClock), // It slows the nodes, so not always.
		Timely:    s.Subject == nil,
	}
	r.Workload.Seed, r.Calm = seed, max(r.Calm, 5*r.TTL)
	r.DownAtEnd = random.Perm(r.Nodes)[:(r.Nodes-1)/2]
	kinds, maxGap := commonFaults, 5*minGap
	if len(s.Faults) > 0 {
		kinds = without(s.Faults, rosterFaults)
	}
	if r.Timely {
		kinds = r.drawTheme(random, s.allowed())
		maxGap *= time.Duration(1 + random.IntN(2)) // Only between faults can a lock be held to its terms.
	}
	// The first fault waits, so that there are holders for it to strike.
	for at := min(r.TTL/2, time.Second); at < length && len(kinds) > 0; at += between(random, minGap, maxGap) {
		p := r.drawFault(random, kinds[random.IntN(len(kinds))], at)
		if r.Timely {
			r.sharpen(random, &p)
		}
		if p.Kind == chaos.Pause && len(s.Pauses) > 0 {
			p.End = at + s.Pauses[random.IntN(len(s.Pauses))]
		}
		if p.Validate(r.Nodes+r.Spares, r.Clients) == nil && !slices.ContainsFunc(r.Schedule, func(earlier chaos.Planned) bool { return collide(earlier, p) }) {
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

func (s Soak) allowed() []chaos.FaultKind {
	allowed := s.Faults
	if len(allowed) == 0 {
		allowed = SoakFaults()
	}
	if s.cannotReplicate {
		return without(allowed, failovers)
	}
	return allowed
}

// drawTheme decides what a round of the quorum lock is about, and returns its kinds of
// fault. The roster excludes only while it is remembered, so a round in which lists differ
// or an address is split loses no data.
func (r *Round) drawTheme(random *rand.Rand, allowed []chaos.FaultKind) []chaos.FaultKind {
	plain, themes := without(allowed, rosterFaults), [][]chaos.FaultKind{}
	if len(plain) > 0 {
		themes = append(themes, nil, nil, nil, nil)
	}
	for _, theme := range [][]chaos.FaultKind{{chaos.Relist, chaos.Resize}, {chaos.Split}, failovers} {
		if theme = without(theme, without(theme, allowed)); len(theme) > 0 && r.Nodes+spares <= MaxNodes {
			themes = append(themes, theme)
		}
	}
	if len(themes) == 0 {
		return nil
	}
	theme := themes[random.IntN(len(themes))]
	if r.Init = theme != nil || random.IntN(2) == 0; theme == nil {
		return plain
	}
	// With a member down, the nodes may rightly wait for it before they change a seat.
	r.DownAtEnd = nil
	switch {
	case theme[0] == chaos.Split:
		r.Replica, r.Spares = true, 1
	case theme[0].Aim() == chaos.AtMaster:
		r.Replicated, r.Nodes = true, r.Nodes-replicatedNodes
		return slices.Concat(without(plain, forgetting), theme)
	default:
		r.Spares = spares
	}
	return slices.Concat(without(plain, forgetting), theme, theme, theme)
}

// drawFault draws every parameter, needed or not, so that each kind uses up the same random numbers.
func (r Round) drawFault(random *rand.Rand, kind chaos.FaultKind, at time.Duration) chaos.Planned {
	client := chaos.ClientName(random.IntN(r.Clients))
	p := chaos.Planned{Kind: kind, Start: at, End: min(at+between(random, r.TTL/20, 2*r.TTL), r.Length)}
	requests, replies := between(random, 0, r.TTL/3), between(random, 0, r.TTL/3)

	minority := max(1, (r.Nodes-1)/2)
	sizes := []int{1, 1, 1, 1, minority, minority, majority(r.Nodes), r.Nodes}
	if kind.Aim() == chaos.AtLinks { // These hurt one client only, so they can be wider.
		sizes = sizes[3:]
	}
	nodes := random.Perm(r.Nodes)[:sizes[random.IntN(len(sizes))]]

	switch kind {
	case chaos.StepClock:
		p.By = clockStep
	case chaos.Delay:
		p.By, p.Replies = requests, replies
	case chaos.Starve:
		p.By = requests
	case chaos.Jitter:
		p.By, nodes = min(maxJitter, r.TTL/30), span(0, r.Nodes)
	case chaos.Slow:
		p.By, nodes = r.TTL/5, nodes[:1]
	case chaos.Split:
		nodes = []int{0}
	case chaos.Resize:
		nodes = span(0, r.Nodes+r.Spares)
	case chaos.Relist: // Every majority of each of these has a member, which remembers the roster.
		replaced := append(slices.Delete(span(0, r.Nodes), nodes[0], nodes[0]+1), r.Nodes)
		nodes = [][]int{replaced, replaced, span(0, r.Nodes+r.Spares), nodes}[(requests+replies)%4]
	}
	if aim := kind.Aim(); aim == chaos.AtClient || aim == chaos.AtLinks {
		p.Client = client
	}
	if aim := kind.Aim(); aim == chaos.AtNodes || aim == chaos.AtLinks {
		p.Nodes = slices.Sorted(slices.Values(nodes))
	}
	return p
}

// sharpen takes a fault to the edge of what the quorum lock guarantees, and no further.
func (r Round) sharpen(random *rand.Rand, p *chaos.Planned) {
	odds := 10
	if slices.Contains([]chaos.FaultKind{chaos.Linger, chaos.Jitter, chaos.Slow, chaos.Relist, chaos.Resize, chaos.Split}, p.Kind) {
		odds = 2
	} else if p.Kind.Aim() == chaos.AtMaster { // A master that is soon back is not replaced.
		odds = 1
	}
	// A starved client would take its processor from all the others.
	if long := between(random, minLong, maxLong); random.IntN(odds) == 0 && p.Kind != chaos.Starve {
		p.End = min(p.Start+long, r.Length)
	}
	switch {
	case p.Kind == chaos.StepClock && random.IntN(2) == 0:
		// After a loss of data, tokens rest on clocks that are within half a guard of each
		// other. So each goes back only once.
		for _, earlier := range r.Schedule {
			if earlier.Kind == chaos.StepClock && earlier.By < 0 {
				p.Nodes = without(p.Nodes, earlier.Nodes)
			}
		}
		p.By = -r.TTL / 3
	case r.Init && slices.Contains(forgetting, p.Kind):
		// Init is harmless only while some node votes. On nodes that have all forgotten, it
		// is the caller's word that no lease is valid.
		p.Nodes = without(p.Nodes, []int{0})
	}
}

// collide reports whether two faults would be on one node, client or link at one time.
func collide(earlier, later chaos.Planned) bool {
	aim := aimOf(later.Kind)
	switch {
	case earlier.End < later.Start:
		return false
	case earlier.Kind == later.Kind && (later.Kind == chaos.Slow || aim == chaos.AtMaster):
		return true
	case aimOf(earlier.Kind) != aim || earlier.Client != later.Client:
		return false
	case (earlier.Kind == chaos.Resize) != (later.Kind == chaos.Resize) || (earlier.Kind == chaos.Split) != (later.Kind == chaos.Split):
		return false // These two leave the nodes and links free for other faults.
	}
	return aim == chaos.AtClient || slices.ContainsFunc(later.Nodes, func(node int) bool { return slices.Contains(earlier.Nodes, node) })
}

// aimOf counts a new list as a fault of the client, since it replaces its process.
func aimOf(kind chaos.FaultKind) chaos.Aim {
	if kind == chaos.Relist {
		return chaos.AtClient
	}
	return kind.Aim()
}

func without[T comparable](all, unwanted []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return slices.Contains(unwanted, one) })
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
