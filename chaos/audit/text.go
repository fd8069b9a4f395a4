package audit

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
	"github.com/quorumlock/quorumlock/chaos/report"
)

// WriteText writes why each cell is as it is, and then the table, so that it stays on the screen.
func (t Table) WriteText(w io.Writer) error {
	for _, column := range t.Columns {
		fmt.Fprintln(w)
		report.Wrap(w, "=== ", column.Title()+": "+column.Description())
		for _, cell := range column.Cells {
			cell.writeText(w)
		}
	}
	fmt.Fprintln(w)
	grid := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(head string, of func(Column) string) {
		fmt.Fprint(grid, timeline.Printable(head))
		for _, column := range t.Columns {
			fmt.Fprint(grid, "\t", timeline.Printable(of(column)))
		}
		fmt.Fprintln(grid)
	}
	line("", func(c Column) string { return c.Lock.Name })
	excused := false
	for r, cell := range t.Columns[0].Cells {
		if cell.Unavoidable {
			cell.Scenario, excused = cell.Scenario+" *", true
		}
		line(cell.Scenario, func(c Column) string { return string(c.Cells[r].Outcome) })
	}
	line("VERDICT", func(c Column) string { return strings.ToUpper(c.Verdict().String()) })
	if err := grid.Flush(); err != nil || !excused {
		return err
	}
	_, err := fmt.Fprintln(w, "* No lock that rests on expiry is sure to hold here, so the verdict omits it.")
	return err
}

func (c Cell) writeText(w io.Writer) {
	report.Wrap(w, "  ", fmt.Sprintf("%s: %s. %s", c.Scenario, strings.ToUpper(string(c.Outcome)), c.Why))
	if len(c.Runs) == 0 || c.Outcome == Held {
		return
	}
	// The last run is the shrunk one, if there is one. A whole soak would be a smear.
	if run := c.Runs[len(c.Runs)-1]; c.Outcome.unsafe() && run.History != nil && run.Round == nil {
		drawn := timeline.New(run.History, run.Result.Violations, 0, run.History.Length)
		drawn.Text(w)
		report.Wrap(w, "    ", strings.Join(timeline.Legend(drawn), ", "))
	}
	if printed := c.Runs[0].Error; strings.Contains(printed, "\n") {
		report.Wrap(w, "    ", printed)
	}
	if c.Repeat != "" {
		fmt.Fprintln(w, "    $", timeline.Printable(c.Repeat)) // A command is not wrapped, so that it can be copied.
	}
}

// Title returns the lock's name and version.
func (c Column) Title() string { return strings.TrimSpace(c.Lock.Name + " " + c.Lock.Version) }

// Description says where the lock ran, what it has and how it was used.
func (c Column) Description() string {
	where := map[Topology]string{
		Single: "One node", Sentinel: "A master, a replica and a Sentinel", Quorum: fmt.Sprint(c.Nodes, " independent nodes"),
	}[c.Lock.Topology]
	var has []string
	for _, feature := range c.Lock.Has {
		has = append(has, string(feature))
	}
	if len(has) > 0 {
		where += "; it has " + strings.Join(has, ", ")
	}
	return strings.TrimSpace(where + ". " + c.Lock.Settings)
}

var plainWord = regexp.MustCompile(`^[\w./:=,+-]+$`)

// Quote returns text as one word of a shell command.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
