// Package scenario holds the runs of redlock-chaos.
//
// A scenario plays one misfortune against an unprotected and a protected set-up.
// Each set-up states beforehand which violations its history will show, and
// passes only if the checker finds exactly those.
package scenario

import (
	"cmp"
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

// Scenario is one misfortune, and the set-ups that meet it.
type Scenario struct {
	Name    string
	Summary string
	Fault   chaos.FaultKind // the kind that it is about, if any
	Setups  []Setup
	Trial   Trial // has no Script if the scenario is for the quorum lock alone

	options Options // as given, so that a saved outcome can be played again
}

// Trial is a scenario as an audit plays it: on any lock, and with no prediction.
type Trial struct {
	Summary string // in words that fit every topology
	Script  func(*chaos.Stage)
	Minimum check.Minimum

	TTL         time.Duration
	SentinelTTL time.Duration // if another is needed under a Sentinel
	Clients     int
	FakeClock   bool

	NeedsRenewal bool
	Unavoidable  bool // no lock that rests on expiry can keep a second holder out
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
	// Timeout ends a run that hangs. The default suits the TTL. A run with a narrator has none.
	Timeout time.Duration
	// Unpredicted says that any outcome may be the right one, so none is played again.
	Unpredicted bool

	round *Round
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
	Name       string        `json:"name"`
	Prediction string        `json:"prediction"`
	TTL        time.Duration `json:"ttl,omitempty"`
	Expect     []check.Kind  `json:"expect,omitempty"`
	Minimum    check.Minimum `json:"minimum,omitzero"`
	Round      *Round        `json:"round,omitempty"` // of a soak

	Status  Status           `json:"status"`
	Error   string           `json:"error,omitempty"`
	Finding string           `json:"finding,omitempty"`
	Result  *check.Result    `json:"result,omitempty"`  // nil if the stage was never set
	History *history.History `json:"history,omitempty"` // likewise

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
	Scenario string  `json:"scenario"`
	Summary  string  `json:"summary"`
	Options  Options `json:"options,omitzero"`
	Runs     []Run   `json:"runs"`
}

// Play runs the set-ups at the same time, each on nodes of its own. A nil
// backend means local processes.
func (s Scenario) Play(ctx context.Context, backend cluster.Backend) Outcome {
	outcome := Outcome{Scenario: s.Name, Summary: s.Summary, Options: s.options, Runs: make([]Run, len(s.Setups))}
	var playing sync.WaitGroup
	for i, setup := range s.Setups {
		playing.Go(func() { outcome.Runs[i] = setup.play(ctx, backend) })
	}
	playing.Wait()
	for i, setup := range s.Setups { // One goes at a time, to spare the machine.
		for replays := 1; replays <= maxReplays && ctx.Err() == nil && setup.spoiled(outcome.Runs[i]); replays++ {
			outcome.Runs[i] = setup.play(ctx, backend)
			outcome.Runs[i].Replays = replays
		}
	}
	return outcome
}

// timeoutFor ends a run that hangs. Those that work take about ten TTLs.
func timeoutFor(ttl time.Duration) time.Duration { return time.Minute + 30*ttl }

func (s Setup) play(ctx context.Context, backend cluster.Backend) Run {
	if s.Stage.Narrate == nil { // A presenter may take any time.
		limit := cmp.Or(s.Timeout, timeoutFor(s.Stage.TTL))
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the run had not ended after %v", limit))
		defer cancel()
	}
	s.Stage.Cluster.Backend = backend
	var lag time.Duration
	h, err := chaos.Run(ctx, s.Stage, func(stage *chaos.Stage) { lag = measureLag(func() { s.Script(stage) }) })
	if err != nil {
		s.Measure = nil // It relies on the script's having been played out.
	}
	run := s.Judge(h)
	run.Lag = lag
	if err == nil {
		return run
	}
	run.Status, run.Error = Broken, err.Error()
	if errors.Is(err, cluster.ErrUnavailable) {
		run.Status = NotRun
	}
	if h.Length == 0 {
		run.Result, run.History = nil, nil
	}
	return run
}

// Judge compares a history of the set-up's script with its prediction.
func (s Setup) Judge(h history.History) Run {
	result := check.History(h, s.Minimum)
	run := Run{
		Name: s.Name, Prediction: s.Prediction, TTL: s.Stage.TTL, Expect: s.Expect, Minimum: s.Minimum, Round: s.round,
		Status: NotAsPredicted, Result: &result, History: &h,
	}
	ok := result.Verdict != check.Inconclusive && result.Grants >= max(s.Minimum.Grants, 1) && result.Faults >= s.Minimum.Faults
	if ok && s.Measure != nil { // It may rely on the minimum.
		run.Finding, ok = s.Measure(h)
	}
	if ok && slices.Equal(result.Kinds(), slices.Sorted(slices.Values(s.Expect))) {
		run.Status = AsPredicted
	}
	return run
}
