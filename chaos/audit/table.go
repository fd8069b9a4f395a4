package audit

import (
	"errors"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// Table is the result of an audit: a column for each lock, with the same rows in each.
type Table struct {
	Plan    Plan     `json:"plan"`
	Columns []Column `json:"columns"`
}

// Column is how one lock fared.
type Column struct {
	Lock  Lock   `json:"lock"`
	Nodes int    `json:"nodes"`
	Cells []Cell `json:"cells"`
}

// Cell is how one lock met one scenario.
type Cell struct {
	Scenario string  `json:"scenario"`
	Summary  string  `json:"summary"`
	Outcome  Outcome `json:"outcome"`
	Why      string  `json:"why"`              // one sentence
	Repeat   string  `json:"repeat,omitempty"` // a command
	// Unavoidable says that no lock which rests on expiry is sure to hold here. The outcome
	// is shown like any other, but does not make the lock unsafe.
	Unavoidable bool `json:"unavoidable,omitempty"`
	// Runs has the run that decided the cell, if one was played. A failing soak's is
	// followed by the shrunk one.
	Runs []scenario.Run `json:"runs,omitempty"`
}

// Outcome is what a [Cell] says.
type Outcome string

// The outcomes.
const (
	Held          Outcome = "held"           // one holder at a time, and the work went on
	TwoHolders    Outcome = "two holders"    // two leases were valid at once
	BadTokens     Outcome = "bad tokens"     // a token repeated or fell
	NeedsFencing  Outcome = "needs fencing"  // a holder wrote after its lease, which only the store can refuse
	Unavailable   Outcome = "unavailable"    // safe, but nobody was granted the lock
	NotApplicable Outcome = "not applicable" // the lock lacks what the scenario needs
	Inconclusive  Outcome = "inconclusive"   // too little was seen
	Broken        Outcome = "broken"         // the driver or the harness failed, or was interrupted
	NotRun        Outcome = "not run"
)

func (o Outcome) unsafe() bool { return o == TwoHolders || o == BadTokens }

// Verdict sums up cells. The greater of two verdicts is that of both together.
type Verdict int

// The verdicts.
const (
	Safe       Verdict = iota // exclusion held wherever a lock can hold
	Incomplete                // something was not run
	InDoubt                   // something was broken or inconclusive
	Unsafe
)

func (v Verdict) String() string {
	return [...]string{Safe: "safe", Incomplete: "incomplete", InDoubt: "in doubt", Unsafe: "unsafe"}[v]
}

// Verdict returns what the cell means for its lock.
func (c Cell) Verdict() Verdict {
	switch {
	case c.Outcome == Broken || c.Outcome == Inconclusive:
		return InDoubt
	case c.Unavoidable:
		return Safe
	case c.Outcome.unsafe():
		return Unsafe
	case c.Outcome == NotRun:
		return Incomplete
	}
	return Safe
}

// Verdict returns the worst of the column's cells.
func (c Column) Verdict() (worst Verdict) {
	for _, cell := range c.Cells {
		worst = max(worst, cell.Verdict())
	}
	return worst
}

// Verdict returns the worst of the table's cells.
func (t Table) Verdict() (worst Verdict) {
	for _, column := range t.Columns {
		worst = max(worst, column.Verdict())
	}
	return worst
}

// Rejudge decides again each cell of a saved table that has a history, from that
// history alone. Its error is for a table that no audit can have made.
func (t Table) Rejudge() error {
	if len(t.Columns) == 0 {
		return errors.New("the audit has no lock")
	}
	for _, column := range t.Columns {
		if len(column.Cells) == 0 || len(column.Cells) != len(t.Columns[0].Cells) {
			return errors.New("the audit's locks do not all have the same rows")
		}
		for i := range column.Cells {
			column.Cells[i].rejudge(column.Lock)
		}
	}
	return nil
}

func (c *Cell) rejudge(l Lock) {
	for i, run := range c.Runs {
		c.Runs[i].Result = nil
		if run.History != nil {
			c.Runs[i].Result = new(check.History(*run.History, run.Minimum))
		}
	}
	switch {
	case len(c.Runs) > 0 && c.Runs[0].History != nil:
		c.judge(l)
	case c.Outcome != NotApplicable && c.Outcome != NotRun && c.Outcome != Broken:
		c.Outcome, c.Why = Broken, "The file has no history of this run."
	}
}
