// Package timeline draws a history: as SVG for the reports and the playground,
// and as text for a terminal.
package timeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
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
	key
	role
	guard
	stall
	fault
	missed
	renewal
	promotion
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
	key:        {"key", '=', "key"},
	role:       {"role", '-', ""}, // its label says it all
	guard:      {"guard", '#', "no vote"},
	stall:      {"stall", '?', "no grant"},
	fault:      {"fault", '~', "fault"},
	missed:     {"missed", ':', "fault not seen to strike"},
	renewal:    {"renewal", '+', "renewal"},
	promotion:  {"promotion", '^', "promotion"},
	accepted:   {"accepted", 'w', "write"},
	refused:    {"refused", 'r', "write refused"},
	corrupting: {"corrupting", '!', "corrupting write"},
}

// instant reports whether marks of the class take no time.
func (c class) instant() bool { return c >= renewal }

// mark is something that happened in a lane, for a time or in an instant.
type mark struct {
	class      class
	start, end time.Duration
	label      string   // drawn where there is room
	detail     string   // shown on demand
	client     string   // whose lease or key it is
	names      []string // the locks that it concerns
	group      int      // marks of one group share a row; 0 is the lane's first row
}

type lane struct {
	name  string
	marks []mark // by class
}

// Timeline is a history arranged for drawing.
type Timeline struct {
	from, to   time.Duration // from < to
	clients    []string
	names      []string // of the locks, the busiest first: colours repeat, and those need theirs most
	lanes      []*lane
	violations []check.Violation
	groups     int // the last that was given out
	tokenSkip  int // leading digits that all tokens share, and labels leave out
}

const storeLane = "store"

// New arranges the part of a history between two times, with its violations.
func New(h *history.History, violations []check.Violation, from, to time.Duration) *Timeline {
	t := &Timeline{from: from, to: max(to, from+time.Millisecond), clients: h.Clients, violations: violations}
	for _, name := range slices.Concat(h.Clients, []string{storeLane}, h.Nodes) {
		t.lanes = append(t.lanes, &lane{name: name})
	}
	grants := map[string]int{}
	for _, lease := range h.Leases {
		for _, name := range lease.Names {
			grants[name]++
		}
	}
	t.names = slices.SortedFunc(maps.Keys(grants), func(a, b string) int { return cmp.Or(grants[b]-grants[a], cmp.Compare(a, b)) })
	t.tokenSkip = sharedDigits(h.Leases)

	t.addLeases(h)
	t.addWrites(h)
	t.addKeys(h)
	t.addStates(h)
	t.addFaults(h)
	for _, l := range t.lanes {
		slices.SortStableFunc(l.marks, func(a, b mark) int { return cmp.Compare(a.class, b.class) })
	}
	return t
}

// Names returns the names of the locks, in the order of their colours.
func (t *Timeline) Names() []string { return t.names }

// add puts marks in one row of a lane, unless they are out of view.
func (t *Timeline) add(name string, marks ...mark) {
	i := slices.IndexFunc(t.lanes, func(l *lane) bool { return l.name == name })
	if i < 0 {
		i, t.lanes = len(t.lanes), append(t.lanes, &lane{name: name})
	}
	t.groups++
	for _, m := range marks {
		if m.end = max(m.start, m.end); m.end < t.from || m.start > t.to {
			continue
		}
		if name != storeLane {
			m.group = t.groups
		}
		t.lanes[i].marks = append(t.lanes[i].marks, m)
	}
}

func (t *Timeline) addLeases(h *history.History) {
	overlaps := map[int][]check.Violation{}
	for _, v := range t.violations {
		if v.Kind == check.Overlap {
			for _, i := range v.Leases {
				overlaps[i] = append(overlaps[i], v)
			}
		}
	}
	for i, lease := range h.Leases {
		label := "holds"
		detail := fmt.Sprintf("%s holds %q from %s to %s", lease.Client, lease.Names, Seconds(lease.Granted), Seconds(lease.End))
		if lease.Token != 0 {
			label, detail = "token "+t.token(lease.Token), fmt.Sprintf("%s, with token %d", detail, lease.Token)
		}
		if lease.Ending != "" {
			detail += "; " + string(lease.Ending)
		}
		marks := []mark{
			{class: waiting, start: lease.Requested, end: lease.Granted, names: lease.Names},
			{class: valid, start: lease.Granted, end: lease.End, label: label, detail: detail, client: lease.Client, names: lease.Names},
		}
		if lease.Ending == history.Lost {
			marks = append(marks, mark{class: working, start: lease.End, end: lease.Done, label: "lease over", names: lease.Names})
		}
		for _, v := range overlaps[i] {
			marks = append(marks, mark{class: overlap, start: v.Start, end: v.End, label: styles[overlap].legend, detail: v.Text, names: lease.Names})
		}
		t.add(lease.Client, marks...)
	}
	for _, wait := range h.Waits {
		t.add(wait.Client, mark{class: waiting, start: wait.Start, end: wait.End, names: wait.Names})
	}
}

func (t *Timeline) addWrites(h *history.History) {
	harm := map[int]string{}
	for _, v := range t.violations {
		switch v.Kind {
		case check.Stall:
			t.add(storeLane, mark{class: stall, start: v.Start, end: v.End, label: styles[stall].legend, detail: v.Text})
		case check.StaleWrite, check.LostUpdate:
			if len(v.Accesses) == 2 {
				harm[v.Accesses[1]] = v.Text
			}
		}
	}
	for i, access := range h.Accesses {
		if !access.Write {
			continue
		}
		name, _, _ := strings.Cut(access.Item, " #") // each permit guards an item of its own
		m := mark{
			class: accepted, start: access.At, label: fmt.Sprintf("%s: %d", access.Client, access.Value), names: []string{name},
			detail: fmt.Sprintf("%s sets %q to %d, with token %d", access.Client, access.Item, access.Value, access.Token),
		}
		if access.Refused {
			m.class, m.label = refused, access.Client+": refused"
		} else if text, ok := harm[i]; ok {
			m.class, m.detail = corrupting, text
		}
		t.add(storeLane, m)
	}
}

func (t *Timeline) addKeys(h *history.History) {
	for _, k := range h.Keys {
		whose, names := "a key", []string{k.Name}
		if k.Client != "" {
			whose = k.Client + "'s key"
		}
		marks := []mark{{
			class: key, start: k.Start, end: k.End, label: whose, client: k.Client, names: names,
			detail: fmt.Sprintf("%s stores %s %q from %s to %s", k.Node, whose, k.Name, Seconds(k.Start), Seconds(k.End)),
		}}
		for _, at := range k.Renewals {
			marks = append(marks, mark{class: renewal, start: at, client: k.Client, names: names})
		}
		t.add(k.Node, marks...)
	}
}

func (t *Timeline) addStates(h *history.History) {
	answered := map[string]history.Role{} // the role that each node gave last
	for _, s := range steady(h.States) {
		m := mark{class: role, start: s.Start, end: s.End}
		switch {
		case Unexplained(h, s):
			m.class, m.label = fault, map[history.Role]string{history.Down: KilledFromOutside, history.Silent: "no answer"}[s.Role]
		case s.Guarded:
			m.class, m.label = guard, "restart guard: no vote"
		case s.Role == history.Sentinel && s.Unlinked:
			m.label = "failing over"
		case s.Role == history.Sentinel:
			m.label = "names " + s.Follows
		case s.Role == history.Master && answered[s.Node] == history.Replica:
			m.class, m.end, m.label = promotion, s.Start, "promoted"
		}
		if s.Role != history.Down && s.Role != history.Silent {
			answered[s.Node] = s.Role
		}
		if m.label != "" {
			m.detail = fmt.Sprintf("%s at %s: %s", s.Node, Seconds(s.Start), m.label)
			t.add(s.Node, m)
		}
	}
}

// steady leaves out the brief silences that a busy machine causes, and joins what they had split.
func steady(states []history.State) (joined []history.State) {
	for _, s := range states {
		last := len(joined) - 1
		if last >= 0 && joined[last].Node == s.Node && (joined[last].Standing == s.Standing || brieflySilent(s)) {
			joined[last].End = s.End
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

func brieflySilent(s history.State) bool { return s.Role == history.Silent && s.End-s.Start < probeLag }

// KilledFromOutside labels a node that is down with no recorded fault.
const KilledFromOutside = "killed from outside"

// probeLag is how long after a fault the readings of a node may still show it.
const probeLag = 250 * time.Millisecond

// Unexplained reports whether a node was down or silent with no recorded fault to account for it.
func Unexplained(h *history.History, s history.State) bool {
	if s.Role != history.Down && s.Role != history.Silent || brieflySilent(s) {
		return false
	}
	// One fault may follow another before a reading has come between them.
	explained := func(at time.Duration) bool {
		return slices.ContainsFunc(h.Faults, func(f history.Fault) bool {
			verb, _, _ := strings.Cut(f.Kind, " ")
			stops := verb == "kill" || verb == "restart" || verb == "freeze" && s.Role == history.Silent
			return stops && slices.Contains(f.Nodes, s.Node) && f.Start-probeLag <= at && at <= f.End+probeLag
		})
	}
	return !explained(s.Start) || !explained(s.End)
}

func (t *Timeline) addFaults(h *history.History) {
	for _, f := range h.Faults {
		target := strings.Join(f.Nodes, ", ")
		m := mark{class: fault, start: f.Start, end: f.End, label: f.Kind}
		m.detail = fmt.Sprintf("%s to %s, %s: %s", Seconds(f.Start), Seconds(f.End), f.Kind, strings.TrimSpace(f.Client+" "+target))
		if f.Missed != "" {
			m.class, m.detail = missed, m.detail+"; "+f.Missed
		}
		if f.Client != "" {
			m.label = strings.TrimSpace(f.Kind + " " + target)
			t.add(f.Client, m)
			continue
		}
		for _, node := range f.Nodes {
			t.add(node, m)
		}
	}
}

// sharedDigits counts the leading digits that a reader needs for no comparison
// of the leases' tokens. Tokens that come from a clock have sixteen.
func sharedDigits(leases []history.Lease) int {
	const keep = 6
	var shared string
	length := 0
	for _, lease := range leases {
		digits := strconv.FormatInt(lease.Token, 10)
		if length == 0 {
			shared, length = digits[:max(len(digits)-keep, 0)], len(digits)
		}
		for shared != "" && (len(digits) != length || !strings.HasPrefix(digits, shared)) {
			shared = shared[:len(shared)-1]
		}
	}
	return len(shared)
}

func (t *Timeline) token(token int64) string {
	digits := strconv.FormatInt(token, 10)
	if t.tokenSkip == 0 {
		return digits
	}
	return "…" + digits[t.tokenSkip:]
}

// position returns how far along the timeline at is, from 0 to 1.
func (t *Timeline) position(at time.Duration) float64 {
	return min(max(float64(at-t.from)/float64(t.to-t.from), 0), 1)
}

// step returns the smallest round time that divides the timeline into fewer than n parts.
func (t *Timeline) step(n int) time.Duration {
	for decade := 10 * time.Millisecond; ; decade *= 10 {
		for _, step := range []time.Duration{decade, 2 * decade, 5 * decade} {
			if (t.to-t.from)/step < time.Duration(n) {
				return step
			}
		}
	}
}

// ticks returns the multiples of step that are in view.
func (t *Timeline) ticks(step time.Duration) (ticks []time.Duration) {
	for at := (max(t.from, 0) + step - 1).Truncate(step); at < t.to; at += step {
		ticks = append(ticks, at)
	}
	return ticks
}

// Seconds formats a time of a history.
func Seconds(d time.Duration) string { return fmt.Sprintf("%.2fs", d.Seconds()) }
