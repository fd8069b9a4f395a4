// Package report shows the outcomes of scenarios: as text for a terminal, as
// JSON, and as one self-contained HTML page.
package report

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// Tally counts runs by their status.
type Tally struct {
	AsPredicted int `json:"asPredicted"`
	Failed      int `json:"failed"`
	NotRun      int `json:"notRun"`
}

// Count tallies the runs of outcomes.
func Count(outcomes []scenario.Outcome) (tally Tally) {
	for _, outcome := range outcomes {
		for _, run := range outcome.Runs {
			switch run.Status {
			case scenario.AsPredicted:
				tally.AsPredicted++
			case scenario.NotRun:
				tally.NotRun++
			case "": // Free play has no prediction.
			default:
				tally.Failed++
			}
		}
	}
	return tally
}

func (t Tally) String() string {
	return fmt.Sprintf("Runs: %d as predicted, %d failed, %d not run.", t.AsPredicted, t.Failed, t.NotRun)
}

// JSON writes the outcomes, with their histories, as one JSON object.
func JSON(w io.Writer, outcomes []scenario.Outcome) error {
	return json.NewEncoder(w).Encode(struct {
		Tally
		Scenarios []scenario.Outcome `json:"scenarios"`
	}{Count(outcomes), outcomes})
}
