package timeline

import (
	"cmp"
	_ "embed" // for the template and the style
	"fmt"
	"html/template"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// A picture has no width of its own: x is a percentage. So it fits any screen,
// and a page zooms it with CSS alone. Each label has the class fitN, and the
// style shows it only if the plot is at least widths[N] pixels wide.
var widths = [...]float64{0, 280, 400, 560, 780, 1100, 1600, 2400, 4000, 8000, 16000}

// The geometry of a picture, in pixels.
const (
	axisHeight  = 22
	rowHeight   = 21
	lanePadding = 2
	letterWidth = 6.8
	tickSpacing = 56
)

const colours = 8 // the classes c0 to c7 of the style

var (
	//go:embed timeline.css
	baseStyle string
	//go:embed timeline.html
	source string

	svg = template.Must(template.New("timeline").Parse(source))
)

// Style returns the colours that all pages share, and the style of a timeline.
func Style() template.CSS {
	var style strings.Builder
	style.WriteString(baseStyle)
	for i, width := range widths {
		fmt.Fprintf(&style, "@container plot (width < %gpx) { .fit%d { display: none; } }\n", width, i)
	}
	return template.CSS(style.String())
}

// Colour returns the CSS class that gives the ith client or name its colour.
func Colour(i int) string {
	if i < 0 {
		return "stranger"
	}
	return fmt.Sprint("c", i%colours)
}

type (
	picture struct {
		Height     int
		Ticks      []label
		Lanes      []band
		Violations []shape
		Shapes     []shape
		Labels     []label
		Legend     []shape
	}
	band struct {
		Name      string
		Y, Height int
	}
	shape struct {
		Kind, Class, ID, Title string
		X, Width               percent
		Y                      int // the middle of its row
	}
	label struct {
		Class, Text string
		X           percent
		Y           int
	}
)

type percent float64 // from 0 to 1

func (p percent) String() string { return fmt.Sprintf("%.3f%%", 100*float64(p)) }

// HTML draws the timeline and its legend. The place of the ith violation, from
// 1, has the given id followed by "-v" and i. The marks of the ith name, from 0,
// have the classes "named" and "n" followed by i.
func (t *Timeline) HTML(id string) (template.HTML, error) {
	p := picture{Height: axisHeight, Ticks: t.axis()}
	var used [len(styles)]bool
	for _, l := range t.lanes {
		rowOf, rows := t.arrange(l.marks)
		y := func(m mark) int { return p.Height + lanePadding + rowHeight*rowOf[m.group] + rowHeight/2 }
		byRow := make([][]mark, rows)
		for _, m := range l.marks {
			used[m.class] = true
			byRow[rowOf[m.group]] = append(byRow[rowOf[m.group]], m)
			x, width := t.extent(m.start, m.end)
			p.Shapes = append(p.Shapes, shape{Kind: styles[m.class].name, Class: t.classes(m), Title: m.detail, X: x, Width: width, Y: y(m)})
		}
		for _, row := range byRow {
			p.Labels = append(p.Labels, t.labels(row, y)...)
		}
		height := rows*rowHeight + 2*lanePadding
		p.Lanes, p.Height = append(p.Lanes, band{l.name, p.Height, height}), p.Height+height
	}
	for i, v := range t.violations {
		if v.End >= t.from {
			x, width := t.extent(v.Start, v.End)
			p.Violations = append(p.Violations, shape{ID: fmt.Sprintf("%s-v%d", id, i+1), Title: v.Text, X: x, Width: width})
		}
	}
	for c, style := range styles {
		if used[c] && style.legend != "" {
			entry := shape{Kind: style.name, Class: Colour(0), Title: style.legend, Width: 1, Y: rowHeight / 2}
			if class(c).instant() {
				entry.X = 0.5
			}
			p.Legend = append(p.Legend, entry)
		}
	}
	var html strings.Builder
	err := svg.Execute(&html, p)
	return template.HTML(html.String()), err // which the template has escaped
}

func (t *Timeline) extent(start, end time.Duration) (x, width percent) {
	return percent(t.position(start)), percent(max(t.position(end)-t.position(start), 0.0001))
}

// classes colours a mark by its client, or by its name if there are several.
func (t *Timeline) classes(m mark) string {
	if len(t.names) < 2 {
		return Colour(slices.Index(t.clients, m.client))
	}
	if len(m.names) == 0 {
		return ""
	}
	classes := []string{Colour(slices.Index(t.names, m.names[0])), "named"}
	for _, name := range m.names {
		if i := slices.Index(t.names, name); i >= 0 {
			classes = append(classes, fmt.Sprint("n", i))
		}
	}
	return strings.Join(classes, " ")
}

// fit returns the class of a label that needs so many pixels, and has this share of the plot.
func fit(pixels, share float64) (class string, ok bool) {
	i, _ := slices.BinarySearch(widths[:], pixels/math.Max(share, 1e-9))
	return fmt.Sprint("fit", i), i < len(widths)
}

// axis has coarse ticks, and finer ones between them for a wider plot.
func (t *Timeline) axis() (ticks []label) {
	coarse := t.step(5)
	steps := []time.Duration{coarse, coarse / 2, coarse / 10, coarse / 20}
	if strings.HasPrefix(fmt.Sprint(int64(coarse)), "5") { // half of it is not round
		steps = []time.Duration{coarse, coarse / 5, coarse / 10, coarse / 50}
	}
	for _, at := range t.ticks(steps[len(steps)-1]) {
		step := steps[slices.IndexFunc(steps, func(step time.Duration) bool { return at%step == 0 })]
		room := min(step, 2*(t.to-at)) // The last label must not be cut off.
		if class, ok := fit(tickSpacing, float64(room)/float64(t.to-t.from)); ok {
			ticks = append(ticks, label{Class: class, Text: fmt.Sprintf("%g s", float64(at.Milliseconds())/1000), X: percent(t.position(at))})
		}
	}
	return ticks
}

// labels gives each mark of a row the room up to the next one. The label of a
// lease or a key must also stay inside its bar.
func (t *Timeline) labels(row []mark, y func(mark) int) (labels []label) {
	row = slices.DeleteFunc(row, func(m mark) bool { return m.class == renewal || m.class == waiting })
	slices.SortStableFunc(row, func(a, b mark) int { return cmp.Compare(a.start, b.start) })
	for i, m := range row {
		x, limit := t.position(m.start), 1.0
		if i+1 < len(row) {
			limit = t.position(row[i+1].start)
		}
		if m.class < stall {
			limit = min(limit, t.position(m.end))
		}
		class, ok := fit(12+letterWidth*float64(utf8.RuneCountInString(m.label)), limit-x)
		if ok && m.label != "" {
			class = fmt.Sprintf("on-%s %s %s", styles[m.class].name, class, t.classes(m))
			labels = append(labels, label{Class: class, Text: m.label, X: percent(x), Y: y(m)})
		}
	}
	return labels
}

// arrange puts each group of marks in the first row that is free at its start.
func (t *Timeline) arrange(marks []mark) (rowOf map[int]int, rows int) {
	type span struct{ start, end time.Duration }
	spans := map[int]span{}
	for _, m := range marks {
		end := m.end
		switch m.class {
		case fault, missed, promotion: // They may be brief, but their labels matter.
			end = max(end, m.start+min((t.to-t.from)/8, time.Second))
		case renewal:
			continue
		}
		s, ok := spans[m.group]
		if !ok {
			s.start = m.start
		}
		spans[m.group] = span{min(s.start, m.start), max(s.end, end)}
	}
	delete(spans, 0)
	rowOf = map[int]int{}
	var busyUntil []time.Duration
	for _, group := range slices.SortedFunc(maps.Keys(spans), func(a, b int) int {
		return cmp.Or(cmp.Compare(spans[a].start, spans[b].start), cmp.Compare(a, b))
	}) {
		row := slices.IndexFunc(busyUntil, func(end time.Duration) bool { return end <= spans[group].start })
		if row < 0 {
			row, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		rowOf[group], busyUntil[row] = row, spans[group].end
	}
	return rowOf, max(len(busyUntil), 1)
}
