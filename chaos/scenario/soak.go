package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

// SoakSummary describes the soak, as a [Scenario]'s Summary does.
const SoakSummary = "Clients contend for every kind of lock under seeded random faults, all inside the guarantees."

const (
	// MinSoak is the shortest soak: in less, too little happens for a verdict.
	MinSoak = 5 * time.Second

	roundLength      = 30 * time.Second
	soakClients      = 4
	workersPerClient = 3
	// calmLimit is many times what a guard, an expiry and a reconnect take together.
	calmLimit = 20 * time.Second
)

// Soak is a long run of random faults. It is played in rounds of at most 30 s,
// each with new nodes and a history of its own, so its length costs no memory.
// Round i has the seed Seed + i, which fixes its nodes, TTL and faults, though
// not how the clients interleave.
type Soak struct {
	Seed     uint64
	Duration time.Duration   // spent under faults; at least MinSoak
	Backend  cluster.Backend // nil means local processes
	// Progress, if set, is called after each round.
	Progress func(SoakProgress)
}

// SoakProgress is the sum of the rounds so far.
type SoakProgress struct {
	Round, Rounds                     int
	Grants, Faults, Accepted, Refused int
	Last                              Run
}

// Play stops at the first round that is not safe. The outcome has the last round only.
func (s Soak) Play(ctx context.Context) Outcome {
	length := max(s.Duration, MinSoak)
	total := SoakProgress{Rounds: int((length-1)/roundLength) + 1}
	length /= time.Duration(total.Rounds)
	canStepClocks := false
	if s.Backend == nil { // an image may hold another server than the one that is tried here
		_, err := cluster.FindFaketime(ctx)
		canStepClocks = err == nil
	}

	for total.Round < total.Rounds {
		total.add(newRound(s.Seed+uint64(total.Round), length, canStepClocks).play(ctx, s.Backend))
		if s.Progress != nil {
			s.Progress(total)
		}
		if total.Last.Status != AsPredicted {
			break
		}
	}
	total.Last.Finding = fmt.Sprintf("From seed %d, %d of %d rounds had %d grants, %d faults, %d writes accepted and %d refused.",
		s.Seed, total.Round, total.Rounds, total.Grants, total.Faults, total.Accepted, total.Refused)
	if !canStepClocks {
		total.Last.Finding += " No clock was stepped: that needs libfaketime and local processes."
	}
	return Outcome{Scenario: "soak", Summary: SoakSummary, Runs: []Run{total.Last}}
}

func (p *SoakProgress) add(run Run) {
	p.Round++
	p.Last = run
	if r := run.Result; r != nil {
		p.Grants, p.Faults, p.Accepted, p.Refused = p.Grants+r.Grants, p.Faults+r.Faults, p.Accepted+r.Accepted, p.Refused+r.Refused
	}
}

func (r round) play(ctx context.Context, backend cluster.Backend) Run {
	limit := 10*r.length + calmLimit + setupTimeout // containers restart slowly, and hold the plan up
	stage := fenced(quorumStage(r.ttl))
	stage.Nodes, stage.Clients, stage.Stock, stage.Cluster.FakeClock = r.nodes, soakClients, 1_000_000, r.fakeClock
	return Setup{
		Name:       fmt.Sprintf("seed %d: %d nodes, TTL %v", r.seed, r.nodes, r.ttl),
		Prediction: "No violation, and every client and every kind of lock makes progress once a majority has healed.",
		Stage:      stage,
		Script:     r.script,
		Minimum:    r.minimum(),
	}.play(ctx, backend, limit)
}

func (r round) minimum() check.Minimum {
	seconds := int(r.length / time.Second)
	return check.Minimum{Grants: 4 * seconds, Faults: seconds}
}

func (r round) script(s *chaos.Stage) {
	var over atomic.Bool
	defer over.Store(true)
	for i := range soakClients * workersPerClient {
		w := worker{s, s.Clients[i%soakClients], rand.New(rand.NewPCG(r.seed, uint64(1+i))), r.ttl}
		s.Go(func() {
			for !over.Load() && !s.Stopped() {
				w.work()
			}
		})
	}
	r.strike(s)
	s.Kill(r.downAtEnd...)
	demandProgress(s)
}

// demandProgress has each client get a lock of its own, and somebody each of the contended ones.
func demandProgress(s *chaos.Stage) {
	probe := func(client *chaos.Client, request chaos.Request) func() {
		return s.Go(func() {
			defer s.Calm(request.Names...)()
			client.Ask(within(calmLimit, request)).Unlock()
		})
	}
	var probes []func()
	for _, client := range s.Clients {
		probes = append(probes, probe(client, chaos.Request{Names: []string{"own:" + client.Name()}}))
	}
	for i, request := range workload {
		probes = append(probes, probe(s.Clients[i%soakClients], request))
	}
	for _, wait := range probes {
		wait()
	}
}
