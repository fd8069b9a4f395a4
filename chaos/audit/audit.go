// Package audit answers whether a lock is safe: it plays every scenario and a short
// soak on it, and gives a table of faults against locks.
//
// A lock is a [chaos.Driver], or a program in any language; see [Exec]. The clients
// are copies of the running program, so main must call [Serve] first. From a test,
// use package audittest.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

const (
	// DefaultSoak is how long the soak's faults strike.
	DefaultSoak = 10 * time.Second
	// shrinkLimit is how long a failing soak is played again with fewer faults.
	shrinkLimit = 25 * time.Second
	// atOnce is how many runs share the machine. They sleep for most of the time.
	atOnce = 4
	// maxLag is how long the machine may keep the harness waiting before a run is in doubt.
	maxLag = 100 * time.Millisecond
)

// Audit says which locks to try, and how.
type Audit struct {
	Locks []Lock
	Plan
	Backend cluster.Backend // nil means local processes
	Args    []string        // of the client processes; see [chaos.Config]

	// Repeat, if set, returns the command that repeats one cell.
	Repeat func(lock Lock, row string) string
	// Progress, if set, is told of each cell as it is decided, one call at a time.
	Progress func(done, total int, lock Lock, cell Cell)
}

// Plan is what an audit plays on each lock.
type Plan struct {
	scenario.Options
	// Only names the scenarios to play, the soak among them. The default is all that Options allow.
	Only []string      `json:"only,omitempty"`
	Seed uint64        `json:"seed"`           // of the soak
	Soak time.Duration `json:"soak,omitempty"` // the default is DefaultSoak
}

// row is one line of the table.
type row struct {
	name, summary string
	trial         scenario.Trial // zero for the soak
}

func (p Plan) rows() ([]row, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	rows := []row{{name: DriverCheck, summary: "With no faults, the lock must exclude a rival and do all that it says it can."}}
	known := []string{DriverCheck, scenario.SoakName}
	chosen := func(name string) bool { return len(p.Only) == 0 || slices.Contains(p.Only, name) }
	for _, s := range p.Scenarios() {
		if s.Trial.Script == nil {
			continue
		}
		if known = append(known, s.Name); chosen(s.Name) && p.Allows(s) {
			rows = append(rows, row{s.Name, s.Trial.Summary, s.Trial})
		}
	}
	if chosen(scenario.SoakName) {
		rows = append(rows, row{name: scenario.SoakName, summary: "Clients contend for locks under seeded random faults."})
	}
	for _, name := range p.Only {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no scenario %q; choose from %v", name, known)
		}
	}
	if len(rows) == 1 && !slices.Contains(p.Only, DriverCheck) {
		return nil, fmt.Errorf("none of the scenarios %v is about the faults %v", p.Only, p.Faults)
	}
	return rows, nil
}

// Run plays the audit. Its error is for settings that are wrong: whatever goes wrong
// in a run, an interruption too, is in that run's cell.
func (a Audit) Run(ctx context.Context) (Table, error) { return a.play(ctx, nil) }

// Replay plays a saved audit again, whose locks a.Locks must be. A soak follows its
// saved schedule, or the shrunk one if it has that.
func (a Audit) Replay(ctx context.Context, saved Table) (Table, error) {
	if len(a.Locks) != len(saved.Columns) {
		return Table{}, fmt.Errorf("the saved audit has %d locks, not %d", len(saved.Columns), len(a.Locks))
	}
	a.Plan = saved.Plan
	rounds := map[int]*scenario.Round{}
	for i, column := range saved.Columns {
		for _, cell := range column.Cells {
			for _, run := range cell.Runs {
				rounds[i] = cmp.Or(run.Round, rounds[i])
			}
		}
		if round := rounds[i]; round != nil {
			if err := round.Validate(); err != nil {
				return Table{}, err
			}
		}
	}
	return a.play(ctx, rounds)
}

func (a Audit) play(ctx context.Context, rounds map[int]*scenario.Round) (Table, error) {
	rows, err := a.rows()
	if len(a.Locks) == 0 {
		err = errors.New("an audit needs a lock")
	}
	table := Table{Plan: a.Plan}
	for _, l := range a.Locks {
		err = cmp.Or(err, l.validate())
		table.Columns = append(table.Columns, Column{Lock: l, Nodes: l.nodeCount(a.Options), Cells: make([]Cell, len(rows))})
	}
	if err != nil {
		return Table{}, err
	}

	var mu sync.Mutex
	done := 0
	var group errgroup.Group
	group.SetLimit(atOnce)
	fill := func(r int) {
		for i, column := range table.Columns {
			group.Go(func() error {
				cell := a.cell(ctx, column, rows[r], rounds[i])
				mu.Lock()
				defer mu.Unlock()
				column.Cells[r] = cell
				if done++; a.Progress != nil {
					a.Progress(done, len(rows)*len(a.Locks), column.Lock, cell)
				}
				return nil
			})
		}
	}
	fill(0)
	_ = group.Wait() // No cell returns an error.
	// The soak is the last row and the longest, so the rows go from the bottom up.
	for r := len(rows) - 1; r > 0; r-- {
		fill(r)
	}
	return table, group.Wait()
}

// cell decides one cell. For any but the driver check, that of the column is decided already.
func (a Audit) cell(ctx context.Context, column Column, r row, saved *scenario.Round) Cell {
	l := column.Lock
	cell := Cell{Scenario: r.name, Summary: r.summary, Unavoidable: r.trial.Unavoidable}
	if a.Repeat != nil {
		cell.Repeat = a.Repeat(l, r.name)
	}
	switch {
	case ctx.Err() != nil:
		cell.Outcome, cell.Why = NotRun, "The audit was stopped before this began."
	case r.name != DriverCheck && column.Cells[0].Outcome != Held:
		cell.Outcome, cell.Why = NotRun, "The driver did not pass the run with no faults."
	case r.trial.NeedsRenewal && !l.has(Renewal):
		cell.Outcome, cell.Why = NotApplicable, "The lock has no renewal, so no job may outlast its TTL."
	case r.name == scenario.SoakName:
		cell.Runs = a.soak(ctx, l, saved).Runs
		cell.judge(l)
	default:
		// A busy machine can cost a holder its lease or a rival its turn, but it never
		// excuses an unsafe lock.
		for try := range 2 {
			cell.Runs = scenario.Scenario{Setups: []scenario.Setup{a.setup(l, r)}}.Play(ctx, a.Backend).Runs
			cell.Runs[0].Replays = try
			if cell.judge(l); cell.Outcome == Held || cell.Outcome.unsafe() || cell.Runs[0].Lag <= maxLag || ctx.Err() != nil {
				break
			}
		}
	}
	for i := range cell.Runs {
		cell.Runs[i].Prediction, cell.Runs[i].Status = "", "" // An audit predicts nothing.
	}
	return cell
}

func (a Audit) setup(l Lock, r row) scenario.Setup {
	trial := r.trial
	if r.name == DriverCheck {
		trial = scenario.Trial{Script: l.checkDriver, TTL: cmp.Or(a.TTL, time.Second)}
	}
	if l.Topology == Sentinel {
		trial.TTL = cmp.Or(trial.SentinelTTL, trial.TTL)
	}
	stage := a.stage(l, trial.TTL)
	stage.Clients, stage.Cluster.FakeClock = trial.Clients, trial.FakeClock
	timeout := 40*time.Second + 5*trial.TTL + 10*a.TTL
	for _, pause := range a.Pauses {
		timeout += pause + 2*trial.TTL
	}
	return scenario.Setup{Name: r.name, Stage: stage, Script: trial.Script, Minimum: trial.Minimum, Timeout: timeout, Unpredicted: true}
}

func (a Audit) soak(ctx context.Context, l Lock, saved *scenario.Round) scenario.Outcome {
	requests := slices.DeleteFunc(scenario.Requests(), func(r chaos.Request) bool { return !l.serves(r) })
	soak := scenario.Soak{
		Options: a.Options, Seed: a.Seed, Duration: cmp.Or(a.Soak, DefaultSoak), Backend: a.Backend, Shrink: shrinkLimit,
		Subject: &scenario.Subject{
			Stage: func(ttl time.Duration) chaos.Config { return a.stage(l, ttl) },
			Nodes: l.nodeCount(a.Options), Clients: 3, Calm: 12 * time.Second,
			Workload: chaos.Workload{Requests: requests, Workers: 2},
			Failure:  func(run scenario.Run) (check.Violation, bool) { return breach(l, run) },
		},
	}
	if saved != nil {
		return soak.Replay(ctx, *saved)
	}
	return soak.Play(ctx)
}
