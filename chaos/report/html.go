package report

import (
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"time"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"style":   timeline.Style,
	"colour":  timeline.Colour,
	"seconds": timeline.Seconds,
	"next":    func(i int) int { return i + 1 },
}).Parse(pageSource))

// labelShare is the part of a run's length that is added after it, for the last label.
const labelShare = 16

type section struct {
	scenario.Outcome
	Articles []article
}

type article struct {
	scenario.Run
	ID       string
	Failed   bool
	Timeline *timeline.Timeline // nil without a history
	Names    []string           // to filter by; nil if there is just one
}

// HTML writes one page with a timeline of each run. It has no script, and loads nothing.
// A scenario's name is its anchor, and NAME-1 is that of its first run.
func HTML(w io.Writer, outcomes []scenario.Outcome) error {
	var sections []section
	mostNames := 0
	for _, outcome := range outcomes {
		s := section{Outcome: outcome}
		for i, run := range outcome.Runs {
			a := article{Run: run, ID: fmt.Sprintf("%s-%d", outcome.Scenario, i+1), Failed: run.Status != scenario.AsPredicted && run.Status != ""}
			if run.History != nil {
				a.Timeline = draw(run, (run.History.Length-run.History.From)/labelShare)
				if names := a.Timeline.Names(); len(names) > 1 {
					a.Names, mostNames = names, max(mostNames, len(names))
				}
			}
			s.Articles = append(s.Articles, a)
		}
		sections = append(sections, s)
	}
	return page.Execute(w, struct {
		Tally     Tally
		Sections  []section
		MostNames int
	}{Count(outcomes), sections, mostNames})
}

// draw arranges a run that has a history, with a margin after its end.
func draw(run scenario.Run, margin time.Duration) *timeline.Timeline {
	var violations []check.Violation
	if run.Result != nil {
		violations = run.Result.Violations
	}
	return timeline.New(run.History, violations, run.History.From, run.History.Length+margin)
}
