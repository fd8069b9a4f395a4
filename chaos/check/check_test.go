package check_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

type (
	lease  = history.Lease
	access = history.Access
)

func held(token int64, from, to time.Duration, names ...string) lease {
	return lease{Client: "c", Names: names, Token: token, Requested: from, Granted: from, End: to}
}

func shared(l lease) lease { l.Shared = true; return l }

func permit(l lease, which int) lease { l.Permits, l.Permit = 2, which; return l }

func askedAt(l lease, at time.Duration) lease { l.Requested = at; return l }

func TestLeases(t *testing.T) {
	for name, c := range map[string]struct {
		leases []lease
		want   check.Kind
	}{
		"back to back":              {[]lease{held(1, 0, 5, "a"), held(2, 5, 9, "a")}, ""},
		"one nanosecond together":   {[]lease{held(1, 0, 6, "a"), held(2, 5, 9, "a")}, check.Overlap},
		"no tokens":                 {[]lease{held(0, 0, 5, "a"), held(0, 5, 9, "a")}, ""},
		"expired before it is seen": {[]lease{held(2, 0, 9, "a"), askedAt(held(1, 5, 4, "a"), 0)}, ""},
		"other names":               {[]lease{held(1, 0, 9, "a", "a"), held(1, 0, 9, "b")}, ""},
		"one of several names":      {[]lease{held(1, 0, 9, "a", "b"), held(2, 1, 9, "c", "b")}, check.Overlap},
		"readers":                   {[]lease{shared(held(2, 0, 9, "a")), shared(held(2, 1, 9, "a")), shared(held(1, 2, 9, "a"))}, ""},
		"writer under a long read":  {[]lease{shared(held(1, 0, 9, "a")), shared(held(2, 1, 2, "a")), held(3, 4, 5, "a")}, check.Overlap},
		"two permits":               {[]lease{permit(held(2, 0, 9, "a"), 0), permit(held(1, 1, 9, "a"), 1)}, ""},
		"one permit twice":          {[]lease{permit(held(1, 0, 9, "a"), 1), permit(held(2, 1, 9, "a"), 1)}, check.Overlap},
		"a third of two permits":    {[]lease{permit(held(1, 0, 9, "a"), 2)}, check.BadPermit},
		"token falls":               {[]lease{held(2, 0, 1, "a"), held(1, 2, 3, "a")}, check.TokenOrder},
		"token falls, asked early":  {[]lease{held(2, 1, 2, "a"), askedAt(held(1, 2, 3, "a"), 0)}, ""},
		"token repeats":             {[]lease{held(2, 1, 2, "a"), askedAt(shared(held(2, 2, 3, "a")), 0)}, check.TokenOrder},
	} {
		t.Run(name, func(t *testing.T) {
			result := check.History(history.History{Leases: c.leases}, check.Minimum{})
			if c.want == "" {
				require.Equal(t, check.Safe, result.Verdict, result.Why)
				return
			}
			require.Equal(t, check.Violated, result.Verdict)
			require.Equal(t, []check.Kind{c.want}, result.Kinds())
		})
	}
}

func TestStore(t *testing.T) {
	read := func(client string, token int64) access { return access{Client: client, Item: "x", Token: token} }
	write := func(client string, token int64) access {
		return access{Client: client, Item: "x", Token: token, Write: true}
	}
	refused := func(a access) access { a.Refused = true; return a }
	for name, c := range map[string]struct {
		accesses []access
		want     []check.Kind
	}{
		"in turn":            {[]access{read("A", 1), write("A", 1), write("A", 1), read("B", 2), write("B", 2)}, nil},
		"late write":         {[]access{read("A", 1), read("B", 2), write("B", 2), write("A", 1)}, []check.Kind{check.LostUpdate, check.StaleWrite}},
		"late and refused":   {[]access{read("A", 1), read("B", 2), write("B", 2), refused(write("A", 1))}, nil},
		"after a new read":   {[]access{read("A", 1), read("B", 2), write("A", 1)}, []check.Kind{check.StaleWrite}},
		"without tokens":     {[]access{read("A", 0), read("B", 0), write("A", 0), write("B", 0)}, []check.Kind{check.LostUpdate}},
		"blind write":        {[]access{read("A", 1), write("A", 1), refused(read("B", 2)), write("B", 2)}, []check.Kind{check.LostUpdate}},
		"jobs of one client": {[]access{read("A", 0), {Client: "A", Job: 1, Item: "x", Write: true}, write("A", 0)}, []check.Kind{check.LostUpdate}},
		"on separate items":  {[]access{read("A", 1), {Client: "B", Item: "y", Token: 2, Write: true}, write("A", 1)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.want, check.History(history.History{Accesses: c.accesses}, check.Minimum{}).Kinds())
		})
	}
}

func TestTooLittleNeverPasses(t *testing.T) {
	h := history.History{Leases: []lease{held(1, 0, 1, "a")}, Faults: []history.Fault{{Kind: "kill"}}}
	require.Equal(t, check.Inconclusive, check.History(history.History{}, check.Minimum{}).Verdict)
	require.Equal(t, check.Inconclusive, check.History(h, check.Minimum{Grants: 2}).Verdict)
	require.Equal(t, check.Inconclusive, check.History(h, check.Minimum{Faults: 2}).Verdict)
	require.Equal(t, check.Safe, check.History(h, check.Minimum{Grants: 1, Faults: 1}).Verdict)
}

func TestEveryNameMustBeGrantedInACalm(t *testing.T) {
	h := history.History{
		Leases: []lease{held(1, 1, 2, "a", "b"), held(2, 5, 6, "a"), held(3, 9, 10, "b")},
		Calms:  []history.Calm{{Names: []string{"a", "b", "c"}, Start: 3, End: 8}},
	}
	result := check.History(h, check.Minimum{})
	require.Equal(t, []check.Kind{check.Stall}, result.Kinds())
	require.Len(t, result.Violations, 2)
	require.Contains(t, result.Why, `"b"`)
}

// naive applies the definitions to every pair.
func naive(leases []lease) []check.Kind {
	var kinds []check.Kind
	for i, a := range leases {
		for j, b := range leases {
			sameName := slices.ContainsFunc(a.Names, func(name string) bool { return slices.Contains(b.Names, name) })
			if i == j || !sameName || a.Shared && b.Shared || a.Permits != b.Permits || a.Permit != b.Permit {
				continue
			}
			if max(a.Granted, b.Granted) < min(a.End, b.End) {
				kinds = append(kinds, check.Overlap)
			}
			if a.Token == b.Token || a.Granted < b.Requested && a.Token > b.Token {
				kinds = append(kinds, check.TokenOrder)
			}
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

func TestSweepsAgreeWithTheDefinitions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	verdicts := map[check.Verdict]int{}
	for range 10_000 {
		leases := make([]lease, 2+random.IntN(5))
		for i := range leases {
			from := time.Duration(random.IntN(20))
			l := held(1+int64(from)+random.Int64N(5), from, from+time.Duration(random.IntN(7)-1), "a", "b"[:random.IntN(2)])
			l.Names = l.Names[random.IntN(2):]
			l.Requested -= time.Duration(random.IntN(3))
			leases[i] = []lease{l, l, shared(l), permit(l, random.IntN(2))}[random.IntN(4)]
		}
		result := check.History(history.History{Leases: leases}, check.Minimum{})
		require.Equal(t, naive(leases), result.Kinds(), "%+v", leases)
		verdicts[result.Verdict]++
	}
	require.Greater(t, min(verdicts[check.Safe], verdicts[check.Violated]), 1000)
}
