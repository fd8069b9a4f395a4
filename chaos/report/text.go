package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

const (
	screenWidth = 80
	// A run with more faults than this is only summed up: its timeline would be a smear.
	maxFaults     = 12
	maxViolations = 3
)

// Wrap writes text in lines that fit a terminal, and breaks no word. The first
// line starts with the prefix, and the others are indented as far.
func Wrap(w io.Writer, prefix, text string) {
	for paragraph := range strings.Lines(text) {
		paragraph = timeline.Printable(strings.ReplaceAll(strings.TrimSpace(paragraph), "\t", " "))
		for line := range strings.Lines(wordwrap.WrapString(paragraph, uint(max(screenWidth-1-len(prefix), 1)))) {
			fmt.Fprintln(w, prefix+strings.TrimSpace(line))
			prefix = strings.Repeat(" ", len(prefix))
		}
	}
}

// Predictions writes what should happen in a scenario, to be read while it runs.
func Predictions(w io.Writer, s scenario.Scenario) {
	fmt.Fprintln(w)
	Wrap(w, "=== ", s.Name+": "+s.Summary)
	for i, setup := range s.Setups {
		Wrap(w, number(i), setup.Name+"\nPrediction: "+setup.Prediction)
	}
	fmt.Fprintln(w)
}

// Text writes the timeline of each run, and then the verdicts, so that those stay on the screen.
func Text(w io.Writer, outcome scenario.Outcome) {
	fmt.Fprintln(w)
	var drawn []*timeline.Timeline
	for i, run := range outcome.Runs {
		if run.History != nil && len(run.History.Faults) <= maxFaults {
			Wrap(w, number(i), run.Name)
			t := draw(run, 0)
			t.Text(w)
			drawn = append(drawn, t)
		}
	}
	writeLegend(w, timeline.Legend(drawn...))
	for i, run := range outcome.Runs {
		Wrap(w, number(i), verdict(run))
	}
}

func number(i int) string { return fmt.Sprintf("(%d) ", i+1) }

// writeLegend keeps each symbol on one line with its meaning.
func writeLegend(w io.Writer, entries []string) {
	const glue = "_"
	for i, entry := range entries {
		entries[i] = strings.ReplaceAll(entry, " ", glue)
	}
	var lines strings.Builder
	Wrap(&lines, "    ", strings.Join(entries, "  "))
	fmt.Fprint(w, strings.ReplaceAll(lines.String(), glue, " "))
}

func verdict(run scenario.Run) string {
	if run.Result == nil {
		return fmt.Sprintf("%s: %s\n%s", strings.ToUpper(string(run.Status)), run.Error, run.Finding)
	}
	lines := []string{
		fmt.Sprintf("%s, %s: %s %s %s", strings.ToUpper(string(run.Result.Verdict)), run.Status, run.Result.Why, run.Finding, run.Caveat()),
		run.Error,
	}
	if violations := run.Result.Violations; run.Status != scenario.AsPredicted {
		for _, v := range violations[:min(len(violations), maxViolations)] {
			lines = append(lines, fmt.Sprintf("%s at %s: %s.", v.Kind, timeline.Seconds(v.Start), v.Text))
		}
	}
	return strings.Join(lines, "\n")
}
