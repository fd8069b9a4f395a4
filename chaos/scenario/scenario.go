// Package scenario holds the runs of redlock-chaos.
//
// A scenario plays one misfortune against an unprotected and a protected set-up.
// Each set-up states beforehand which violations its history will show, and
// passes only if the checker finds exactly those.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// setupTimeout ends a run that hangs. Those that work take a few seconds.
const setupTimeout = time.Minute

// Scenario is one misfortune, and the set-ups that meet it.
type Scenario struct {
	Name    string
	Summary string
	Setups  []Setup
}

// Setup is one side of a scenario.
type Setup struct {
	Name       string
	Prediction string
	Stage      chaos.Config
	Script     func(*chaos.Stage)

	Expect  []check.Kind // exactly these violations; none means safe
	Minimum check.Minimum
	// Measure, if set, reads the rest of the prediction off the history. It
	// returns what it found, and whether that was predicted.
	Measure func(history.History) (finding string, ok bool)
}

// Status says how a run compares with its prediction.
type Status string

// The statuses. Only AsPredicted is a pass.
const (
	AsPredicted    Status = "as predicted"
	NotAsPredicted Status = "not as predicted"
	NotRun         Status = "not run" // the machine lacks something
	Broken         Status = "broken"  // the harness failed, or was interrupted
)

// Run is the outcome of a [Setup].
type Run struct {
	Name       string           `json:"name"`
	Prediction string           `json:"prediction"`
	Status     Status           `json:"status"`
	Error      string           `json:"error,omitempty"`
	Finding    string           `json:"finding,omitempty"`
	Result     *check.Result    `json:"result,omitempty"`  // nil with an Error
	History    *history.History `json:"history,omitempty"` // likewise

	Lag     time.Duration `json:"lag"`               // the longest that the machine kept the harness waiting
	Replays int           `json:"replays,omitempty"` // earlier tries that such lag spoiled
}

// Caveat says how a busy machine disturbed the run, if it did.
func (r Run) Caveat() string {
	switch {
	case r.Status == NotAsPredicted && r.Lag > maxLag:
		return fmt.Sprintf("The machine was overloaded: it paused the harness for up to %v.", ms(r.Lag))
	case r.Replays > 0:
		return fmt.Sprintf("This is try %d: before it, an overloaded machine added pauses of its own.", 1+r.Replays)
	}
	return ""
}

// Outcome is the outcome of a [Scenario].
type Outcome struct {
	Scenario string `json:"scenario"`
	Summary  string `json:"summary"`
	Runs     []Run  `json:"runs"`
}

// All returns every scenario but the soak.
func All() []Scenario {
	return []Scenario{failover(), gcPause(), longJob(), nodeLoss(), partition(), restart(), clockJump(), stuckHolder()}
}

// Play runs the set-ups at the same time, each on nodes of its own. A nil
// backend means local processes.
func (s Scenario) Play(ctx context.Context, backend cluster.Backend) Outcome {
	outcome := Outcome{Scenario: s.Name, Summary: s.Summary, Runs: make([]Run, len(s.Setups))}
	var playing sync.WaitGroup
	for i, setup := range s.Setups {
		playing.Go(func() { outcome.Runs[i] = setup.play(ctx, backend, setupTimeout) })
	}
	playing.Wait()
	for i, setup := range s.Setups { // one at a time, to spare the machine
		for replays := 1; replays <= maxReplays && setup.spoiled(outcome.Runs[i]); replays++ {
			outcome.Runs[i] = setup.play(ctx, backend, setupTimeout)
			outcome.Runs[i].Replays = replays
		}
	}
	return outcome
}

func (s Setup) play(ctx context.Context, backend cluster.Backend, limit time.Duration) Run {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the run had not ended after %v", limit))
	defer cancel()
	s.Stage.Cluster.Backend = backend
	var lag time.Duration
	h, err := chaos.Run(ctx, s.Stage, func(stage *chaos.Stage) { lag = measureLag(func() { s.Script(stage) }) })
	if err == nil {
		run := s.judge(h)
		run.Lag = lag
		return run
	}
	run := Run{Name: s.Name, Prediction: s.Prediction, Status: Broken, Error: err.Error()}
	if errors.Is(err, cluster.ErrUnavailable) {
		run.Status = NotRun
	}
	return run
}

func (s Setup) judge(h history.History) Run {
	result := check.History(h, s.Minimum)
	run := Run{Name: s.Name, Prediction: s.Prediction, Status: NotAsPredicted, Result: &result, History: &h}
	ok := result.Grants >= max(s.Minimum.Grants, 1) && result.Faults >= s.Minimum.Faults
	if ok && s.Measure != nil { // which may rely on the minimum
		run.Finding, ok = s.Measure(h)
	}
	if ok && slices.Equal(result.Kinds(), slices.Sorted(slices.Values(s.Expect))) {
		run.Status = AsPredicted
	}
	return run
}

// What the scenarios share.

// ttl is short so that runs are, and long enough for a busy machine.
const ttl = time.Second

var (
	stock = chaos.Request{Names: []string{"stock"}}

	// corrupted is what a late write does to a store that checks nothing.
	corrupted = []check.Kind{check.StaleWrite, check.LostUpdate}
	// twoHolders is the same, from a holder whose lease was still valid.
	twoHolders = append([]check.Kind{check.Overlap}, corrupted...)

	// aHandover is the least that shows anything: a holder, a fault and a rival.
	aHandover = check.Minimum{Grants: 2, Faults: 1}
)

func fenced(config chaos.Config) chaos.Config {
	config.Fenced = true
	return config
}

func within(wait time.Duration, request chaos.Request) chaos.Request {
	request.Wait = wait
	return request
}

// settle waits for a renewal, by which time the key is on every node in reach
// and not just on the first majority that answered.
func settle(s *chaos.Stage) { s.Sleep(ttl / 2) }

// sellSlowly is a job that lasts long enough to be seen on a timeline.
func sellSlowly(s *chaos.Stage, job *chaos.Job) {
	job.Read()
	s.Sleep(ttl / 5)
	job.Write()
	job.Unlock()
}

// leasesOf returns a client's leases, in the order of their grants.
func leasesOf(h history.History, client string) []history.Lease {
	return slices.DeleteFunc(slices.Clone(h.Leases), func(lease history.Lease) bool { return lease.Client != client })
}

func count(h history.History, matches func(history.Access) bool) (n int) {
	for _, access := range h.Accesses {
		if matches(access) {
			n++
		}
	}
	return n
}

func refused(access history.Access) bool { return access.Write && access.Refused }

func ms(d time.Duration) time.Duration { return d.Round(time.Millisecond) }
