package scenario

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

// SoakName and SoakSummary describe the soak, as a [Scenario]'s Name and Summary do.
const (
	SoakName    = "soak"
	SoakSummary = "Clients contend for every kind of lock under seeded random faults."
)

const (
	// MinSoak is the shortest soak: in less, too little happens for a verdict.
	MinSoak = 5 * time.Second

	// RoundLength is the longest round.
	RoundLength = 30 * time.Second
)

// Soak is a long run of random faults. It is played in rounds of at most 30 s,
// each with new nodes and a history of its own, so its length costs no memory.
// Round i has the seed Seed + i, which fixes its nodes, TTL and faults, though
// not how the clients interleave.
type Soak struct {
	Options
	Seed     uint64
	Duration time.Duration   // spent under faults; at least MinSoak
	Backend  cluster.Backend // nil means local processes
	Subject  *Subject        // nil means the quorum lock
	// Shrink is how long a failing round may be played again with fewer faults.
	Shrink time.Duration
	// Progress, if set, is called after each round.
	Progress func(SoakProgress)

	cannotReplicate bool // this machine or backend runs no Sentinel set or no Cluster
}

// Subject is the lock that a [Soak] tries, and what it is asked for.
type Subject struct {
	Stage    func(ttl time.Duration) chaos.Config
	Nodes    int // unless the soak may choose
	Clients  int
	Workload chaos.Workload
	Calm     time.Duration // see [Round]
	// Failure returns the violation that is held against the lock, if a run has one.
	Failure func(Run) (check.Violation, bool)
}

// Requests returns what a soak's clients ask for: every kind of lock and every way
// to wait, on few enough names that they meet.
func Requests() []chaos.Request {
	return []chaos.Request{
		{Names: []string{"a"}},
		{Names: []string{"b"}},
		{Names: []string{"a"}, Fixed: true},
		{Names: []string{"b"}, Spin: true},
		{Names: []string{"c"}, MaxHold: 300 * time.Millisecond},
		{Names: []string{"a", "b"}},
		{Names: []string{"c", "b", "c"}},
		{Names: []string{"queue"}, Fair: true},
		{Names: []string{"queue"}, Fair: true, Fixed: true},
		{Names: []string{"document"}},
		{Names: []string{"document"}, Shared: true},
		{Names: []string{"document"}, Shared: true, Fixed: true},
		{Names: []string{"pool"}, Permits: 2},
		{Names: []string{"pool"}, Permits: 2, Fixed: true},
		{Names: []string{"leader"}, Lead: true},
	}
}

func (s Soak) subject() *Subject {
	if s.Subject != nil {
		return s.Subject
	}
	return &Subject{
		Stage:    func(ttl time.Duration) chaos.Config { return fenced(QuorumStage(ttl)) },
		Clients:  4,
		Workload: chaos.Workload{Requests: Requests(), Workers: 3, Careless: true, Probing: true, Handovers: true},
		Calm:     20 * time.Second, // This is many times what a guard, an expiry and a reconnect take together.
		Failure:  firstViolation,
	}
}

func firstViolation(run Run) (check.Violation, bool) {
	if run.Result == nil || len(run.Result.Violations) == 0 {
		return check.Violation{}, false
	}
	return run.Result.Violations[0], true
}

// SoakProgress is the sum of the rounds so far.
type SoakProgress struct {
	Round, Rounds                     int
	Grants, Faults, Accepted, Refused int
	Last                              Run
}

// Play stops at the first round that fails. The outcome has the last round, and
// after it the shrunk one, if fewer faults were found to fail too.
func (s Soak) Play(ctx context.Context) Outcome {
	length := max(s.Duration, MinSoak)
	total := SoakProgress{Rounds: int((length-1)/RoundLength) + 1}
	length /= time.Duration(total.Rounds)
	canStepClocks := false
	if s.Backend == nil { // An image may hold another server than the one that is tried here.
		_, err := cluster.FindFaketime(ctx)
		canStepClocks = err == nil
	}

	s.cannotReplicate = s.Backend != nil || runtime.GOOS != "linux"

	for failed := false; total.Round < total.Rounds && !failed; {
		round := s.draw(s.Seed+uint64(total.Round), length, canStepClocks)
		run := s.playRound(ctx, round)
		if round.Replicated && run.Status == NotRun {
			s.cannotReplicate = true
			continue
		}
		total.add(run)
		if s.Progress != nil {
			s.Progress(total)
		}
		failed = s.fails(total.Last)
	}
	total.Last.Finding = fmt.Sprintf("From seed %d, %d of %d rounds had %d grants, %d faults, %d writes accepted and %d refused.",
		s.Seed, total.Round, total.Rounds, total.Grants, total.Faults, total.Accepted, total.Refused)
	if !canStepClocks {
		total.Last.Finding += " No clock was stepped: that needs libfaketime and local processes."
	}
	if s.cannotReplicate && s.Subject == nil {
		total.Last.Finding += " No node was a Sentinel set or a Cluster: that needs Linux, local processes and Redis 7.0."
	}
	outcome := s.outcome(total.Last)
	if violation, ok := s.subject().Failure(total.Last); ok && s.Shrink > 0 {
		if shrunk, ok := s.shrink(ctx, total.Last, violation); ok {
			outcome.Runs = append(outcome.Runs, shrunk)
		}
	}
	return outcome
}

// fails reports whether a round ends the soak. A later round must not hide a stall or a doubt.
func (s Soak) fails(run Run) bool {
	_, failed := s.subject().Failure(run)
	return failed || run.Error != "" || len(run.History.Doubts) > 0 ||
		run.Result.Verdict == check.Inconclusive || slices.Contains(run.Result.Kinds(), check.Stall)
}

// Replay plays one saved round again.
func (s Soak) Replay(ctx context.Context, round Round) Outcome {
	return s.outcome(s.playRound(ctx, round))
}

func (s Soak) playRound(ctx context.Context, round Round) Run {
	setup := round.Setup(s.subject().Stage(round.TTL))
	if len(round.Schedule) == 0 && len(s.Faults) > 0 {
		return Run{Name: setup.Name, Status: NotRun, Error: fmt.Sprintf("none of the faults %v can strike these nodes", s.Faults)}
	}
	return setup.play(ctx, s.Backend)
}

func (s Soak) outcome(run Run) Outcome {
	return Outcome{Scenario: SoakName, Summary: SoakSummary, Options: s.Options, Runs: []Run{run}}
}

func (p *SoakProgress) add(run Run) {
	p.Round++
	p.Last = run
	if r := run.Result; r != nil {
		p.Grants, p.Faults, p.Accepted, p.Refused = p.Grants+r.Grants, p.Faults+r.Faults, p.Accepted+r.Accepted, p.Refused+r.Refused
	}
}
