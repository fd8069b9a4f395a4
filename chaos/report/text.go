package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos/scenario"
)

const (
	columns = 68 // of a lane, so that a line fits in 80
	// A run with more faults than this is only summed up: its timeline would be a smear.
	maxFaults     = 12
	maxViolations = 4
)

// Predictions writes what should happen in a scenario, to be read while it runs.
func Predictions(w io.Writer, s scenario.Scenario) {
	fmt.Fprintf(w, "\n=== %s: %s\n", s.Name, s.Summary)
	for i, setup := range s.Setups {
		fmt.Fprintf(w, "\n(%d) %s\n    Prediction: %s\n", i+1, setup.Name, setup.Prediction)
	}
}

// Text writes the timeline and the verdict of each run.
func Text(w io.Writer, outcome scenario.Outcome) {
	for i, run := range outcome.Runs {
		fmt.Fprintf(w, "\n--- (%d) %s\n", i+1, run.Name)
		if run.Result == nil {
			fmt.Fprintf(w, "%s: %s\n", strings.ToUpper(string(run.Status)), run.Error)
		} else {
			writeRun(w, run)
		}
		for _, note := range []string{run.Finding, run.Caveat()} {
			if note != "" {
				fmt.Fprintln(w, note)
			}
		}
	}
}

func writeRun(w io.Writer, run scenario.Run) {
	if faults := run.History.Faults; len(faults) <= maxFaults {
		t := newTimeline(run.History, run.Result)
		t.write(w)
		for _, f := range faults {
			fmt.Fprintf(w, "%10s%s\n", "", describe(f))
		}
	}
	fmt.Fprintf(w, "%s, %s: %s\n", strings.ToUpper(string(run.Result.Verdict)), run.Status, run.Result.Why)
	if run.Status == scenario.AsPredicted {
		return
	}
	violations := run.Result.Violations
	for _, v := range violations[:min(len(violations), maxViolations)] {
		fmt.Fprintf(w, "  %s at %s: %s\n", v.Kind, seconds(v.Start), v.Text)
	}
}

func (t *timeline) write(w io.Writer) {
	line := func(name string, cells []rune) {
		fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%9s %s", name, string(cells)), " "))
	}
	axis := blankRow()
	for _, at := range t.ticks() {
		if label := fmt.Sprintf("|%gs", at.Seconds()); t.column(at)+len(label) <= columns {
			copy(axis[t.column(at):], []rune(label))
		}
	}
	line("", axis)

	var used [len(styles)]bool
	for _, l := range t.lanes {
		if len(l.marks) == 0 {
			continue
		}
		// A client's faults go under its leases, so that neither hides the other.
		own, faults := blankRow(), blankRow()
		if !slices.ContainsFunc(l.marks, func(m mark) bool { return m.class != fault }) {
			faults = own
		}
		for _, m := range l.marks {
			row := own
			if m.class == fault {
				row = faults
			}
			for i := t.column(m.start); i <= t.column(m.end); i++ {
				row[i], used[m.class] = styles[m.class].symbol, true
			}
		}
		line(l.name, own)
		if !slices.Equal(faults, own) && !slices.Equal(faults, blankRow()) {
			line("", faults)
		}
	}
	var legend []string
	for class, style := range styles {
		if used[class] {
			legend = append(legend, fmt.Sprintf("%c %s", style.symbol, style.legend))
		}
	}
	line("", []rune("("+strings.Join(legend, ", ")+")"))
}

func (t *timeline) column(at time.Duration) int { return min(int(t.position(at)*columns), columns-1) }

func blankRow() []rune { return slices.Repeat([]rune{' '}, columns) }
