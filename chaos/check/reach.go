package check

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

// recovery is how long a client may take to notice that a node or a link is back.
const recovery = 500 * time.Millisecond

// span is a time from start to end, both included.
type span struct{ start, end time.Duration }

func (s span) meets(other span) bool { return s.start <= other.end && other.start <= s.end }

// conditions says what the lock was up against. Wherever it is in doubt, it takes
// the lock's side, so that a busy machine cannot cause a violation.
type conditions struct {
	history.Terms
	members []string
	outages [][]outage // by member
	lags    []history.Lag
	faults  []history.Fault
}

// outage is a time in which a client could not count on a node.
type outage struct {
	span
	client string // empty for all of them
}

func newConditions(h history.History) conditions {
	c := conditions{Terms: *h.Terms, lags: h.Lags, faults: h.Faults}
	c.members = h.Nodes[:min(max(c.Members, 0), len(h.Nodes))]
	c.outages = make([][]outage, len(c.members))
	for i, node := range c.members {
		for _, f := range h.Faults {
			switch {
			case f.Harm == history.ToRoster:
				c.outages[i] = append(c.outages[i], outage{span{f.Start, h.Length}, ""})
			case f.Harm != history.Harmless && (len(f.Nodes) == 0 || slices.Contains(f.Nodes, node)):
				c.outages[i] = append(c.outages[i], outage{span{f.Start, f.End + recovery}, f.Client})
			}
		}
		for _, s := range h.States {
			if s.Node == node && s.Guarded { // Another node may learn of its seat a guard later.
				c.outages[i] = append(c.outages[i], outage{span{s.Start, s.End + c.TTL}, ""})
			} else if s.Node == node && s.Role != history.Master {
				c.outages[i] = append(c.outages[i], outage{span{s.Start, s.End + recovery}, ""})
			}
		}
	}
	for _, f := range h.Faults {
		if len(f.Nodes) == 0 && f.Harm != history.Harmless { // A client that is stopped or killed cannot report its lag.
			c.lags = append(slices.Clip(c.lags), history.Lag{Client: f.Client, Start: f.Start, End: f.End})
		}
	}
	return c
}

func (c conditions) majority() int { return len(c.members)/2 + 1 }

// reached returns the members that voted and were within the client's reach throughout,
// with no more than the tolerated lag on the way to each.
func (c conditions) reached(client string, during span, tolerated time.Duration) (nodes []string) {
	tolerated -= c.lag(client, during)
	for i, node := range c.members {
		out := slices.ContainsFunc(c.outages[i], func(o outage) bool { return (o.client == "" || o.client == client) && o.meets(during) })
		if !out && c.nodeLag(node, during) <= tolerated {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// killed reports whether a client's process was killed at that time. The next one has the
// same name, but knows nothing of the entries that it left.
func (c conditions) killed(client string, during span) bool {
	return slices.ContainsFunc(c.faults, func(f history.Fault) bool {
		return f.Kind == history.Kill && f.Client == client && during.meets(span{f.Start, f.End})
	})
}

func (c conditions) hadMajority(client string, during span, tolerated time.Duration) bool {
	return len(c.reached(client, during, tolerated)) >= c.majority()
}

// lag adds up the delays of the client and of the harness.
func (c conditions) lag(client string, during span) time.Duration {
	return c.sum(during, func(l history.Lag) bool { return l.Node == "" && (l.Client == "" || l.Client == client) })
}

func (c conditions) nodeLag(node string, during span) time.Duration {
	return c.sum(during, func(l history.Lag) bool { return l.Node == node })
}

func (c conditions) sum(during span, counts func(history.Lag) bool) (sum time.Duration) {
	for _, l := range c.lags {
		if overlap := min(l.End, during.end) - max(l.Start, during.start); overlap > 0 && counts(l) {
			sum += overlap
		}
	}
	return sum
}
