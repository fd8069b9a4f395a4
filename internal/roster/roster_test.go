package roster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/quorum"
)

const (
	guard = time.Second
	now   = 1_000_000_000
)

// seats makes a roster of the nodes with one-letter ids. Each one's address is its id in lower case.
func seats(counter int, ids string, settles int64) Roster {
	r := Roster{Number: newNumber(counter, len(ids), 0), Guard: guard, Settles: settles}
	for _, id := range ids {
		r.Seats = append(r.Seats, Seat{ID: string(id), Addrs: []string{strings.ToLower(string(id))}})
	}
	return r
}

func settled(counter int, ids string) Roster { return seats(counter, ids, now-1) }
func settling(ids string) Roster             { return seats(2, ids, now+500_000) }

func holding(id string, rosters ...Roster) Answer {
	return Answer{Record: &Record{ID: id, Rosters: rosters}, Now: now}
}

func promoted(id string) Answer {
	return Answer{Record: &Record{ID: id, Promoted: true}, Now: now}
}

var silent Answer

func view(addrs string, answers ...Answer) View {
	return View{Guard: guard, Addrs: strings.Split(addrs, ""), Answers: answers}
}

func ids(r Roster) (all string) {
	for _, seat := range r.Seats {
		all += fmt.Sprintf("%1s", seat.ID)
	}
	return all
}

var abc = settled(1, "ABC")

func TestQuorumAndConsent(t *testing.T) {
	five, otherGuard := settling("ABCDE"), abc
	otherGuard.Guard *= 2
	for name, test := range map[string]struct {
		View
		grants, consents bool
	}{
		"a majority of the roster":           {view("abc", holding("A", abc), holding("B", abc), silent), true, true},
		"one node of the roster":             {view("a", holding("A", abc)), false, false},
		"a member and a stranger":            {view("abd", holding("A", abc), silent, holding("D")), false, false},
		"two members among strangers":        {view("abcde", holding("A", abc), holding("B", abc), silent, holding("D"), silent), true, true},
		"one member among strangers":         {view("abcde", holding("A", abc), silent, silent, holding("D"), holding("E")), false, false},
		"strangers that outnumber a member":  {view("ade", holding("A", abc), holding("D"), holding("E")), false, false},
		"no roster yet":                      {view("abc", holding("A"), holding("B"), silent), false, true},
		"too few for the roster that grows":  {view("abc", holding("A", abc, five), holding("B", abc, five), silent), false, false},
		"enough for both rosters":            {view("abc", holding("A", abc, five), holding("B", abc), holding("C", abc)), true, true},
		"a settled roster hides the last":    {view("cde", holding("C", abc, settled(2, "CDE")), holding("D"), silent), true, true},
		"a restarted node stands in":         {view("abc", silent, holding("B", abc), holding("X")), false, true},
		"but not at an unknown address":      {view("abx", silent, holding("B", abc), holding("X")), false, false},
		"a promoted one needs every seat":    {view("abc", silent, holding("B", abc), promoted("X")), false, false},
		"and stands in once it has them all": {view("abc", holding("Y"), holding("B", abc), promoted("X")), false, true},
		"another guard":                      {view("abc", holding("A", otherGuard), holding("B", otherGuard), silent), false, false},
	} {
		require.Equal(t, test.grants, test.Quorum(test.Answered()), "quorum of %s", name)
		require.Equal(t, test.consents, test.Consent(test.Answered()) != 0, "consent of %s", name)
	}
}

func TestPlan(t *testing.T) {
	abd := settling("ABD")
	for name, test := range map[string]struct {
		View
		seats     string
		needed    bool
		newcomers quorum.Set
	}{
		"nothing to do":                    {view("abc", holding("A", abc), holding("B", abc), silent), "ABC", false, 0},
		"a first roster":                   {view("abc", holding("A"), silent, holding("C")), "A C", true, 0b101},
		"a restart keeps its seat":         {view("cba", holding("X"), holding("B", abc), holding("A", abc)), "ABX", true, 0b001},
		"a replacement takes the free one": {view("abd", holding("A", abc), holding("B", abc), holding("D")), "ABD", true, 0b100},
		"a longer list changes no seat":    {view("abde", holding("A", abc), holding("B", abc), holding("D"), silent), "ABC", true, 0},
		"a change that was left half done": {view("abc", holding("A", abc, seats(2, "ABC", 0)), holding("B", abc), silent), "ABC", true, 0},
		"a retired node waits its turn":    {view("abc", holding("A", abc, abd), holding("B", abc, abd), holding("C", abc, abd)), "ABD", false, 0},
	} {
		change := test.Plan(test.Consent(test.Answered()), 7)
		require.Equal(t, test.seats, ids(change.Roster), name)
		require.Equal(t, test.needed, change.Needed, name)
		require.Equal(t, test.newcomers, change.Newcomers, name)
		highest, _ := test.Highest(test.Answered())
		require.Equal(t, highest.Number.Counter()+1, change.Number.Counter(), name)
	}
}

func TestASeatRemembersBoundedlyManyAddresses(t *testing.T) {
	r := settled(1, "A")
	for i := range 10 * MaxAddrs {
		v := View{Guard: guard, Addrs: []string{fmt.Sprint("proxy", i)}, Answers: []Answer{holding("A", r)}}
		change := v.Plan(v.Answered(), 0)
		require.Equal(t, i < MaxAddrs-1, change.Needed)
		r, r.Settles = change.Roster, now
	}
	require.Len(t, r.Seats[0].Addrs, MaxAddrs)
}

// Whatever the nodes hold of a change, two quorums of any two lists have a node in common.
func TestQuorumsOverlapAtEveryStepOfAChange(t *testing.T) {
	const all = "ABCDE"
	for _, change := range [][2]string{{"ABC", "ABCDE"}, {"ABCDE", "ABC"}, {"ABC", "ABD"}, {"ABC", "CDE"}} {
		old := settled(1, change[0])
		stages := [][]Roster{{old}, {old, seats(2, change[1], 0)}, {old, settling(change[1])}, {settled(2, change[1])}}
		for state := range 1 << (2 * len(all)) {
			v, accepted, done := view("abcde"), 0, false
			for node, id := range all {
				stage := state >> (2 * node) & 3
				held := stages[stage]
				if !old.Has(string(id)) {
					held = held[min(1, len(held)-stage/3):]
				} else if stage > 0 {
					accepted++
				}
				v.Answers, done = append(v.Answers, holding(string(id), held...)), done || stage > 1
			}
			if done && accepted < quorum.Majority(len(old.Seats)) {
				continue // No commit is sent before a majority has accepted (R7).
			}
			// A list may be any set of nodes, so every set is a majority of some list.
			grants := func(nodes quorum.Set) bool {
				return v.those(v.core(nodes, false), func(a Answer) bool { return a.Settled() != 0 }) != 0
			}
			for nodes := range quorum.All(len(all)) {
				require.False(t, grants(nodes) && grants(quorum.All(len(all))&^nodes), "%v in state %b: %b and the rest", change, state, nodes)
			}
		}
	}
}

func TestQuorumInCountsTheGuardAndTheChange(t *testing.T) {
	young := Answer{Record: &Record{ID: "X", VotesFrom: now + 300_000}, Now: now}
	require.Equal(t, 300*time.Millisecond, view("a", young).QuorumIn())
	require.Equal(t, guard, view("abc", silent, holding("B", abc), young).QuorumIn())
	abx := settling("ABX")
	require.Equal(t, 500*time.Millisecond, view("abc", silent, holding("B", abc, abx), holding("X", abx)).QuorumIn())
}
