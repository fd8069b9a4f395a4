package timeline

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	nameWidth = 9
	columns   = 69 // of a lane, so that a line fits in 80
)

// Text draws the timeline for a terminal.
func (t *Timeline) Text(w io.Writer) {
	line := func(name string, cells []rune) {
		fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%*.*s %s", nameWidth, nameWidth, Printable(name), string(cells)), " "))
	}
	axis := blankRow()
	for _, at := range t.ticks(t.step(10)) {
		if label := fmt.Sprintf("|%gs", float64(at.Milliseconds())/1000); t.column(at)+len(label) <= columns {
			copy(axis[t.column(at):], []rune(label))
		}
	}
	line("", axis)

	for lanes := t.lanes; len(lanes) > 0; {
		// Nodes that did the same share a lane, to save lines.
		name, n := lanes[0].name, 1
		for n < len(lanes) && strings.HasPrefix(name, "node ") && slices.EqualFunc(lasting(lanes[0]), lasting(lanes[n]), alike) {
			n++
		}
		if n > 1 {
			name += "-" + strings.TrimPrefix(lanes[n-1].name, "node ")
		}
		for _, row := range t.rows(lanes[0]) {
			line(name, row)
			name = ""
		}
		lanes = lanes[n:]
	}
}

func lasting(l *lane) []mark {
	return slices.DeleteFunc(slices.Clone(l.marks), func(m mark) bool { return m.class == renewal })
}

func alike(a, b mark) bool {
	return a.class == b.class && a.label == b.label && (a.start-b.start).Abs() < probeLag && (a.end-b.end).Abs() < probeLag
}

// rows draws a lane. A fault takes the first row in which it hides nothing.
func (t *Timeline) rows(l *lane) (rows [][]rune) {
	for _, m := range l.marks {
		first, last, row := t.column(m.start), t.column(m.end), 0
		if m.class == fault || m.class == missed {
			row = slices.IndexFunc(append(rows, blankRow()), func(cells []rune) bool {
				return strings.TrimSpace(string(cells[min(first+1, last):last])) == ""
			})
		}
		if row == len(rows) {
			rows = append(rows, blankRow())
		}
		cells := rows[row][first : last+1]
		if m.class == renewal && cells[0] != styles[key].symbol {
			continue
		}
		copy(cells, slices.Repeat([]rune{styles[m.class].symbol}, len(cells)))
		if m.class == role {
			cells[0] = '|'
		}
		label := []rune(Printable(m.label))
		if m.class == key {
			label = []rune(Printable(m.client))
		}
		if m.class >= key && len(label) < len(cells) {
			copy(cells[1:], label)
		}
	}
	return rows
}

// Legend explains the symbols that [Timeline.Text] uses for these timelines.
func Legend(timelines ...*Timeline) (entries []string) {
	var used [len(styles)]bool
	for _, t := range timelines {
		for _, l := range t.lanes {
			for _, m := range l.marks {
				used[m.class] = true
			}
		}
	}
	for class, style := range styles {
		if used[class] && style.legend != "" {
			entries = append(entries, fmt.Sprintf("%c %s", style.symbol, style.legend))
		}
	}
	return entries
}

// Printable replaces what a terminal would obey rather than show.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func (t *Timeline) column(at time.Duration) int { return min(int(t.position(at)*columns), columns-1) }

func blankRow() []rune { return slices.Repeat([]rune{' '}, columns) }
