package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// class is the kind of a mark. Marks are drawn in the order of these constants.
type class int

const (
	waiting class = iota
	working
	valid
	overlap
	stall
	fault
	accepted
	refused
	corrupting
)

// styles say how each class looks: its CSS name, its character and its legend.
var styles = [...]struct {
	name   string
	symbol rune
	legend string
}{
	waiting:    {"waiting", '·', "waiting"},
	working:    {"working", '░', "working without a lease"},
	valid:      {"valid", '█', "valid lease"},
	overlap:    {"overlap", 'X', "two holders"},
	stall:      {"stall", '?', "no grant"},
	fault:      {"fault", '~', "fault"},
	accepted:   {"accepted", 'w', "write"},
	refused:    {"refused", 'r', "write refused"},
	corrupting: {"corrupting", '!', "corrupting write"},
}

// mark is something that happened in a lane, for a time or in an instant.
type mark struct {
	class      class
	start, end time.Duration
	label      string // of a fault
	detail     string
	job        int // marks of one job share a row; 0 for the others
}

type lane struct {
	name  string
	marks []mark
}

// timeline is a history arranged for drawing.
type timeline struct {
	length time.Duration
	lanes  []*lane
}

const storeLane = "store"

func newTimeline(h *history.History, result *check.Result) timeline {
	t := timeline{length: max(h.Length, time.Millisecond)}
	for _, name := range slices.Concat(h.Clients, []string{storeLane}, h.Nodes) {
		t.lanes = append(t.lanes, &lane{name: name})
	}
	for i, lease := range h.Leases {
		detail := fmt.Sprintf("%s: %q from %s to %s, token %d, %s", lease.Client, lease.Names, seconds(lease.Granted), seconds(lease.End), lease.Token, lease.Ending)
		t.add(lease.Client, mark{class: waiting, start: lease.Requested, end: lease.Granted, job: i + 1})
		t.add(lease.Client, mark{class: valid, start: lease.Granted, end: max(lease.Granted, lease.End), detail: detail, job: i + 1})
		if lease.Ending == history.Lost {
			t.add(lease.Client, mark{class: working, start: lease.End, end: lease.Done, job: i + 1})
		}
	}
	for i, wait := range h.Waits {
		t.add(wait.Client, mark{class: waiting, start: wait.Start, end: wait.End, job: -1 - i})
	}
	for _, f := range h.Faults {
		m := mark{class: fault, start: f.Start, end: f.End, label: f.Kind, detail: describe(f)}
		if f.Client != "" {
			m.label = strings.TrimSpace(f.Kind + " " + strings.Join(f.Nodes, ", "))
			t.add(f.Client, m)
			continue
		}
		for _, node := range f.Nodes {
			t.add(node, m)
		}
	}
	t.addVerdicts(h, result)
	for _, l := range t.lanes {
		slices.SortStableFunc(l.marks, func(a, b mark) int { return cmp.Compare(a.class, b.class) })
	}
	return t
}

func (t *timeline) addVerdicts(h *history.History, result *check.Result) {
	harm := map[int]string{}
	for _, v := range result.Violations {
		switch v.Kind {
		case check.Overlap:
			for _, i := range v.Leases {
				t.add(h.Leases[i].Client, mark{class: overlap, start: v.Start, end: v.End, detail: v.Text, job: i + 1})
			}
		case check.Stall:
			t.add(storeLane, mark{class: stall, start: v.Start, end: v.End, label: styles[stall].legend, detail: v.Text})
		case check.StaleWrite, check.LostUpdate:
			harm[v.Accesses[1]] = v.Text
		}
	}
	for i, access := range h.Accesses {
		if !access.Write {
			continue
		}
		m := mark{class: accepted, start: access.At, end: access.At, label: fmt.Sprintf("%s: %d", access.Client, access.Value),
			detail: fmt.Sprintf("%s sets %q to %d, token %d", access.Client, access.Item, access.Value, access.Token)}
		if access.Refused {
			m.class = refused
		} else if text, ok := harm[i]; ok {
			m.class, m.detail = corrupting, text
		}
		t.add(storeLane, m)
	}
}

func (t *timeline) add(name string, m mark) {
	i := slices.IndexFunc(t.lanes, func(l *lane) bool { return l.name == name })
	if i < 0 {
		i, t.lanes = len(t.lanes), append(t.lanes, &lane{name: name})
	}
	t.lanes[i].marks = append(t.lanes[i].marks, m)
}

// position returns how far along the timeline at is, from 0 to 1.
func (t *timeline) position(at time.Duration) float64 {
	return min(max(float64(at)/float64(t.length), 0), 1)
}

// ticks returns up to ten round times for the axis.
func (t *timeline) ticks() []time.Duration {
	step := 500 * time.Millisecond
	for i := 0; t.length/step >= 10; i++ {
		step = time.Duration(float64(step) * []float64{2, 2, 2.5}[i%3]) // 1, 2, 5, 10, ...
	}
	var ticks []time.Duration
	for at := time.Duration(0); at < t.length; at += step {
		ticks = append(ticks, at)
	}
	return ticks
}

func describe(f history.Fault) string {
	target := strings.Join(f.Nodes, ", ")
	if f.Client != "" && target != "" {
		target = " to " + target
	}
	return fmt.Sprintf("%s to %s  %s: %s%s", seconds(f.Start), seconds(f.End), f.Kind, f.Client, target)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2fs", d.Seconds()) }
