package check_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

const (
	s  = time.Second
	ms = time.Millisecond
)

type change func(*history.History)

// requireRule checks that a history of three nodes breaks one rule, still does after
// each change in still, and does not after any of excused.
func requireRule(t *testing.T, kind check.Kind, build change, still, excused map[string]change) {
	t.Helper()
	judge := func(then change) []check.Kind {
		h := history.History{Length: 60 * s, Nodes: []string{"0", "1", "2"}, Terms: &history.Terms{TTL: s, Members: 3}}
		build(&h)
		then(&h)
		return check.History(h, check.Minimum{}).Kinds()
	}
	require.Equal(t, []check.Kind{kind}, judge(func(*history.History) {}))
	for name, then := range still {
		require.Equal(t, []check.Kind{kind}, judge(then), name)
	}
	for name, then := range excused {
		require.Empty(t, judge(then), name)
	}
}

func fault(harm history.Harm, client string, nodes ...string) change {
	return func(h *history.History) {
		h.Faults = append(h.Faults, history.Fault{Harm: harm, Client: client, Nodes: nodes, Start: 10 * s, End: 20 * s})
	}
}

func lag(client string, nodes ...string) change {
	return func(h *history.History) {
		for _, node := range nodes {
			h.Lags = append(h.Lags, history.Lag{Client: client, Node: node, Start: 10 * s, End: 20 * s})
		}
	}
}

// trifles are conditions, from 10 s to 20 s, that leave client c its majority.
func trifles() map[string]change {
	return map[string]change{
		"a minority is down":     fault(history.ToTargets, "", "2"),
		"a rival is cut off":     fault(history.ToTargets, "d", "0", "1", "2"),
		"the links have jitter":  fault(history.Harmless, "c", "0", "1", "2"),
		"a rival lags":           lag("d", ""),
		"a minority of them lag": lag("", "2"),
	}
}

// hardships are conditions in which client c cannot count on a majority, and more.
func hardships(more map[string]change) map[string]change {
	more["a majority is down"] = fault(history.ToTargets, "", "0", "1")
	more["it is cut off"] = fault(history.ToTargets, "c", "0", "1")
	more["it is paused"] = fault(history.ToTargets, "c")
	more["the roster has changed"] = fault(history.ToRoster, "d", "0")
	more["it lags"], more["the harness lags"], more["a majority lags"] = lag("c", ""), lag("", ""), lag("", "0", "1")
	more["a majority has no vote"] = func(h *history.History) {
		h.States = []history.State{
			{Node: "0", Role: history.Master, Guarded: true, Start: 10 * s, End: 20 * s},
			{Node: "1", Role: history.Silent, Start: 10 * s, End: 20 * s},
		}
	}
	more["the members are unknown"] = func(h *history.History) { h.Terms.Members = 0 }
	more["nothing was promised"] = func(h *history.History) { h.Terms = nil }
	return more
}

func gaveUp(excuse history.Excuse, from, to time.Duration) change {
	return func(h *history.History) {
		h.Waits = append(h.Waits, history.Wait{Client: "c", Names: []string{"a"}, Start: from, End: to, Excuse: excuse})
	}
}

func TestANameMustNotStayTakenWithoutAHolder(t *testing.T) {
	requireRule(t, check.Stranded, func(h *history.History) {
		gaveUp("", s, 2*s)(h)
		h.Waits[0].Label = "job 1"
		for _, node := range h.Nodes[:2] {
			h.Keys = append(h.Keys, history.Key{Node: node, Name: "a", Client: "c", Label: "job 1", Start: 11 * s, End: 12 * s})
		}
	}, trifles(), hardships(map[string]change{
		"a majority is free":  func(h *history.History) { h.Keys = h.Keys[:1] },
		"it is undone soon":   func(h *history.History) { h.Keys[0].End = 11*s + 100*ms },
		"the call still runs": func(h *history.History) { h.Waits[0].End = 12 * s },
		"its handover is still under way": func(h *history.History) {
			h.Waits, h.Leases = nil, []lease{held(1, s, 2*s, "a")}
			h.Leases[0].Client, h.Leases[0].Label, h.Leases[0].HandedOver = "c", "job 1", 12*s
		},
		"its process was killed, and is back": func(h *history.History) {
			h.Faults = []history.Fault{{Kind: history.Kill, Client: "c", Start: 2 * s, End: 3 * s}}
		},
	}))
}

func TestALeaseMustNotBeLostWithAMajorityInReach(t *testing.T) {
	// Node 2 comes back, and node 0 goes down a little later.
	relay := func(back time.Duration) change {
		return func(h *history.History) {
			h.Faults = []history.Fault{{Nodes: []string{"2"}, End: back}, {Nodes: []string{"0"}, Start: 11400 * ms, End: 20 * s}}
		}
	}
	// Node 2 is down, and node 1 has the entry of a rival.
	squat := func(rivalLacks string) change {
		return func(h *history.History) {
			fault(history.ToTargets, "", "2")(h)
			fault(history.ToTargets, "d", rivalLacks)(h)
			h.Waits = []history.Wait{{Client: "d", Names: []string{"a"}, Start: 10 * s, End: 11 * s, Excuse: history.Locked, Label: "job 2"}}
			h.Keys = []history.Key{{Node: "1", Name: "a", Client: "d", Label: "job 2", Start: 11 * s, End: 12 * s}}
		}
	}
	lossTrifles := trifles()
	lossTrifles["a rival could have given a node back"] = squat("0")
	lossTrifles["the majority changed"] = relay(10500 * ms)
	requireRule(t, check.NeedlessLoss, func(h *history.History) {
		h.Leases = []lease{held(1, s, 12*s, "a")}
		h.Leases[0].Ending = history.Lost
	}, lossTrifles, hardships(map[string]change{
		"the majority changed at once":       relay(10900 * ms),
		"a rival could not give a node back": squat("1"),
		"a rival left its entry as it was killed": func(h *history.History) {
			squat("0")(h)
			h.Faults = append(h.Faults, history.Fault{Kind: history.Kill, Client: "d", Start: 10100 * ms, End: 10200 * ms})
		},
		"it was fixed":    func(h *history.History) { h.Leases[0].Bounded = true },
		"it was unlocked": func(h *history.History) { h.Leases[0].Ending = history.Released },
	}))
}

func TestACallMustReturnByItsDeadline(t *testing.T) {
	requireRule(t, check.Late, func(h *history.History) {
		gaveUp("", 11*s, 12*s)(h)
		h.Waits[0].Deadline = 11*s + 100*ms
	}, map[string]change{
		"every node is down": fault(history.ToTargets, "", "0", "1", "2"),
		"the lock kept it":   func(h *history.History) { h.Waits[0].Timed, h.Waits[0].End = true, 13*s },
	}, map[string]change{
		"it lags": lag("c", ""), "the harness lags": lag("", ""), "it is paused": fault(history.ToTargets, "c"),
		"it awaits a first answer": func(h *history.History) { h.Waits[0].Timed = true },
		"it has no deadline":       func(h *history.History) { h.Waits[0].Deadline = 0 },
	})
}

func TestAnErrorMustBeTrue(t *testing.T) {
	requireRule(t, check.FalseError, gaveUp(history.NoQuorum, 11*s, 12*s), trifles(), hardships(map[string]change{}))
	requireRule(t, check.FalseError, gaveUp(history.Other, 11*s, 12*s), trifles(), nil)
	requireRule(t, check.FalseError, gaveUp(history.Locked, 31*s, 32*s),
		map[string]change{"a rival left long ago": gaveUp("", s, 2*s), "a rival came later": gaveUp("", 33*s, 34*s)},
		map[string]change{"a rival was ahead": gaveUp("", 30*s, 34*s)})
	requireRule(t, check.FalseError, func(h *history.History) {
		h.Handovers = []history.Handover{{Client: "c", Names: []string{"a"}, Ticket: "t", Start: 11 * s, Until: 12 * s}}
		gaveUp(history.Spent, 11*s, 11*s+ms)(h)
		h.Waits[0].Ticket = "t"
	}, nil, hardships(map[string]change{
		"it has expired":   func(h *history.History) { h.Waits[0].End = 12 * s },
		"another tried it": func(h *history.History) { h.Waits = append(h.Waits, h.Waits[0]) },
	}))
}

func TestAWaiterMustNotStarve(t *testing.T) {
	requireRule(t, check.Starved, func(h *history.History) {
		gaveUp("", 11*s, 15*s)(h)
		for i := range int64(10) {
			at := 13*s + time.Duration(i)*ms
			h.Leases = append(h.Leases, shared(held(1, at, at+ms, "a")))
		}
	}, trifles(), hardships(map[string]change{
		"few passed it":       func(h *history.History) { h.Leases = h.Leases[1:] },
		"they came with it":   func(h *history.History) { h.Waits[0].Start = 12 * s },
		"it is a reader too":  func(h *history.History) { h.Waits[0].Shared = true },
		"its name is another": func(h *history.History) { h.Waits[0].Names = []string{"b"} },
	}))
}

func TestATicketIsResumedOnceAndKeepsItsName(t *testing.T) {
	heir := func(token int64, at time.Duration) lease {
		l := askedAt(held(token, at, at+1, "a"), 10)
		l.Ticket = "t"
		return l
	}
	after := func(leases ...lease) change {
		return func(h *history.History) {
			h.Handovers = []history.Handover{{Names: []string{"a"}, Token: 5, Ticket: "t", Start: 10, Until: 100}}
			h.Leases = leases
		}
	}
	failed := func(excuse history.Excuse) change {
		return func(h *history.History) {
			h.Terms, h.Waits = nil, []history.Wait{{Ticket: "t", Start: 11, End: 12, Excuse: excuse}}
		}
	}
	requireRule(t, check.BadHandover, after(heir(6, 20), heir(7, 30)), map[string]change{
		"its token is no higher": after(heir(5, 20)),
		"its permit is another":  after(permit(heir(6, 20), 1)),
	}, map[string]change{"once": after(heir(6, 20))})
	requireRule(t, check.BadHandover, after(held(6, 20, 21, "a")), map[string]change{
		"before the heir":      after(held(6, 20, 21, "a"), heir(7, 30)),
		"after a refused heir": failed(history.Spent),
	}, map[string]change{
		"after the heir":      after(heir(6, 20), held(7, 30, 31, "a")),
		"after it expired":    after(held(6, 100, 101, "a")),
		"another name":        after(held(6, 20, 21, "b")),
		"after a failed heir": failed(history.NoQuorum),
	})
}
