package audit

import (
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"style":  timeline.Style,
	"class":  func(o Outcome) string { return strings.ReplaceAll(string(o), " ", "-") },
	"anchor": func(column, row int) string { return fmt.Sprintf("cell-%d-%d", column+1, row+1) },
	"draw": func(run scenario.Run, anchor string, i int) (template.HTML, error) {
		h := run.History
		return timeline.New(h, run.Result.Violations, 0, h.Length+h.Length/16).HTML(fmt.Sprintf("%s-%d", anchor, i+1))
	},
}).Parse(pageSource))

// WriteHTML writes one page: the table, and under it each cell with its timeline and the
// command that repeats it. It has no script, and loads nothing.
func (t Table) WriteHTML(w io.Writer) error { return page.Execute(w, t) }
