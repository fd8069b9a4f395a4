package report

import (
	"cmp"
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/scenario"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"draw":    draw,
	"seconds": seconds,
	"passed":  func(run scenario.Run) bool { return run.Status == scenario.AsPredicted },
}).Parse(pageSource))

// HTML writes one page with a timeline of each run. It has no script, and loads nothing.
func HTML(w io.Writer, outcomes []scenario.Outcome) error {
	return page.Execute(w, struct {
		Tally    Tally
		Outcomes []scenario.Outcome
	}{Count(outcomes), outcomes})
}

// The geometry of a picture, in pixels.
const (
	gutter      = 70 // for the names of lanes
	plotWidth   = 940
	rightMargin = 50
	axisHeight  = 22
	rowHeight   = 20
	lanePadding = 3
	letterWidth = 6.2

	// A long run is drawn wider, and scrolls.
	minPixelsPerSecond = 90
)

// picture is a timeline laid out in pixels.
type picture struct {
	Width, Height int
	Ticks         []label
	Lanes         []band
	Shapes        []shape
	Labels        []label
	Legend        []legendEntry
}

type (
	label struct {
		X, Y float64
		Text string
	}
	band struct {
		Name      string
		Y, Height float64
	}
	shape struct {
		Class, Title string
		X, Y, Width  float64 // Y is the middle of its row
		Point        bool
	}
	legendEntry struct {
		Shape shape
		Text  string
	}
)

// painter lays a timeline out.
type painter struct {
	picture
	timeline timeline
	width    float64
	used     [len(styles)]bool
}

func draw(run scenario.Run) picture {
	p := painter{timeline: newTimeline(run.History, run.Result)}
	p.width = max(plotWidth, math.Round(p.timeline.length.Seconds()*minPixelsPerSecond))
	for _, at := range p.timeline.ticks() {
		p.Ticks = append(p.Ticks, label{X: p.x(at), Text: fmt.Sprintf("%g s", at.Seconds())})
	}
	y := float64(axisHeight)
	for _, l := range p.timeline.lanes {
		height := p.paint(l, y)
		p.Lanes = append(p.Lanes, band{l.name, y, height})
		y += height
	}
	for c, style := range styles {
		if p.used[c] {
			p.Legend = append(p.Legend, legendEntry{shape{Class: style.name, X: 7, Y: 8, Width: 18, Point: class(c) >= accepted}, style.legend})
		}
	}
	p.Width, p.Height = gutter+int(p.width)+rightMargin, int(y)
	return p.picture
}

func (p *painter) x(at time.Duration) float64 {
	return gutter + math.Round(p.timeline.position(at)*p.width*10)/10
}

// paint draws a lane from top down, and returns its height.
func (p *painter) paint(l *lane, top float64) float64 {
	rowOf, rows := arrange(l.marks)
	marks := make([]int, len(l.marks))
	for i, m := range l.marks {
		marks[i], p.used[m.class] = i, true
		p.Shapes = append(p.Shapes, shape{
			Class: styles[m.class].name, Title: m.detail, Point: m.class >= accepted,
			X: p.x(m.start), Y: top + lanePadding + rowHeight*(float64(rowOf[i])+0.5), Width: max(math.Round(p.x(m.end)-p.x(m.start)), 2),
		})
	}
	shapes := p.Shapes[len(p.Shapes)-len(marks):]
	slices.SortStableFunc(marks, func(a, b int) int {
		return cmp.Or(cmp.Compare(rowOf[a], rowOf[b]), cmp.Compare(shapes[a].X, shapes[b].X))
	})
	// A label starts at its mark, and is left out if the next mark is in its way.
	for order, i := range marks {
		text, s := l.marks[i].label, shapes[i]
		end := s.X + 8 + letterWidth*float64(len(text))
		blocked := order+1 < len(marks) && rowOf[marks[order+1]] == rowOf[i] && shapes[marks[order+1]].X < end+4
		if text != "" && !blocked && end < gutter+p.width+rightMargin {
			p.Labels = append(p.Labels, label{X: s.X + 8, Y: s.Y, Text: text})
		}
	}
	return float64(max(rows, 1)*rowHeight + 2*lanePadding)
}

// arrange gives each mark a row: first the jobs, then the faults, each in as
// few rows as keep them apart. Writes are points, and all share the first row.
func arrange(marks []mark) (rowOf []int, rows int) {
	jobs, faults := map[int][]int{}, [][]int{}
	for i, m := range marks {
		switch {
		case m.job != 0:
			jobs[m.job] = append(jobs[m.job], i)
		case m.class == fault:
			faults = append(faults, []int{i})
		}
	}
	rowOf = make([]int, len(marks))
	rows = pack(marks, slices.Collect(maps.Values(jobs)), rowOf, 0)
	return rowOf, pack(marks, faults, rowOf, rows)
}

// pack puts each group of marks, whose first is the earliest, in the first free
// row from firstRow on. It returns the row after the last that it used.
func pack(marks []mark, groups [][]int, rowOf []int, firstRow int) int {
	slices.SortFunc(groups, func(a, b []int) int {
		return cmp.Or(cmp.Compare(marks[a[0]].start, marks[b[0]].start), cmp.Compare(a[0], b[0]))
	})
	var busyUntil []time.Duration
	for _, group := range groups {
		row := slices.IndexFunc(busyUntil, func(end time.Duration) bool { return end <= marks[group[0]].start })
		if row < 0 {
			row, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		for _, i := range group {
			rowOf[i], busyUntil[row] = firstRow+row, max(busyUntil[row], marks[i].end)
		}
	}
	return firstRow + len(busyUntil)
}
