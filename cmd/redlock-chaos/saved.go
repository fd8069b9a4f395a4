package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

const (
	// savedVersion is that of the files that are written. Version 1 had no number,
	// no schedules, and did not say what each run should show.
	savedVersion = 2
	maxSavedSize = 256 << 20
)

// saved is what --json prints: either scenarios, or an audit.
type saved struct {
	Version int `json:"version"`
	*report.Tally
	Scenarios []scenario.Outcome `json:"scenarios,omitempty"`
	Audit     *audit.Table       `json:"audit,omitempty"`
}

func (s saved) writeJSON(w io.Writer) error {
	s.Version, s.Tally = savedVersion, nil
	if s.Audit == nil {
		s.Tally = new(report.Count(s.Scenarios))
	}
	return json.NewEncoder(w).Encode(s)
}

func (s saved) writeHTML(w io.Writer) error {
	if s.Audit != nil {
		return s.Audit.WriteHTML(w)
	}
	return report.HTML(w, s.Scenarios)
}

func (s saved) exitCode() int {
	if s.Audit != nil {
		return [...]int{audit.Safe: 0, audit.Incomplete: exitNotRun, audit.InDoubt: exitBroken, audit.Unsafe: exitFailed}[s.Audit.Verdict()]
	}
	switch tally := report.Count(s.Scenarios); {
	case tally.Failed > 0:
		return exitFailed
	case tally.NotRun > 0:
		return exitNotRun
	}
	return 0
}

// load reads a saved run, from standard input for "-", and judges its histories
// anew. So no verdict in the file is taken on trust.
func load(path string) (saved, error) {
	input := os.Stdin
	if path != "-" {
		var err error
		if input, err = os.Open(path); err != nil {
			return saved{}, err
		}
		defer input.Close()
	}
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(input, maxSavedSize+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return saved{}, err
	}
	file, err := parseSaved(text)
	if err != nil {
		return file, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func parseSaved(text []byte) (saved, error) {
	if len(text) > maxSavedSize {
		return saved{}, fmt.Errorf("it is over the limit of %d MiB", maxSavedSize>>20)
	}
	// The version is read alone, since the rest of a later one may not fit.
	var head struct{ Version int }
	if err := json.Unmarshal(text, &head); err == nil && (head.Version < 0 || head.Version > savedVersion) {
		return saved{}, fmt.Errorf("it has version %d, and this redlock-chaos reads up to %d", head.Version, savedVersion)
	}
	var file struct {
		saved
		history.History // as a Go test saves what chaos.Run returned
	}
	if err := json.Unmarshal(text, &file); err != nil {
		return saved{}, fmt.Errorf("it is not the JSON of a run: %w", err)
	}
	switch {
	case file.Audit != nil:
		return saved{Audit: file.Audit}, file.Audit.Rejudge()
	case file.Length > 0:
		run := scenario.Setup{Name: "saved history", Prediction: "No rule is broken."}.Judge(file.History)
		return saved{Scenarios: []scenario.Outcome{{Scenario: "history", Runs: []scenario.Run{run}}}}, nil
	case !slices.ContainsFunc(file.Scenarios, func(o scenario.Outcome) bool { return len(o.Runs) > 0 }):
		return saved{}, errors.New("it has no run; save one with --json or --save")
	}
	for _, outcome := range file.Scenarios {
		for i := range outcome.Runs {
			rejudge(&outcome.Runs[i], file.Version)
		}
	}
	return file.saved, nil
}

// rejudge can take a pass away but not give one, since a run may have failed for a
// measurement that is not in the file.
func rejudge(run *scenario.Run, version int) {
	before := run.Result
	if version < 2 && run.Status == scenario.AsPredicted && before != nil {
		run.Expect = before.Kinds()
	}
	if run.History == nil {
		if run.Result = nil; run.Status == scenario.AsPredicted {
			run.Status, run.Error = scenario.Broken, "the file has no history of this run"
		}
		return
	}
	judged := scenario.Setup{Expect: run.Expect, Minimum: run.Minimum}.Judge(*run.History)
	if run.Status == scenario.AsPredicted {
		run.Status = judged.Status
	}
	// Version 1 did not save the minimum that a run fell short of.
	if run.Result = judged.Result; before != nil && before.Verdict == check.Inconclusive && run.Result.Verdict == check.Safe {
		run.Result.Verdict, run.Result.Why = before.Verdict, before.Why
	}
}
