package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// boasting returns the plain lock on one node, which claims features that it lacks.
func boasting(has ...Feature) Lock {
	lock := BuiltIn()[1]
	lock.Topology, lock.Has = Single, has
	return lock
}

func TestMain(m *testing.M) {
	Serve(BuiltIn()...)
	goleak.VerifyTestMain(m)
}

func play(t *testing.T, plan Plan, locks ...Lock) Table {
	t.Helper()
	chaostest.Need(t, chaostest.Redis)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	table, err := Audit{Locks: locks, Plan: plan}.Run(ctx)
	require.NoError(t, err)
	return table
}

func requireOutcomes(t *testing.T, column Column, want ...Outcome) {
	t.Helper()
	require.Len(t, column.Cells, len(want))
	for i, cell := range column.Cells {
		require.Equal(t, want[i], cell.Outcome, "%s, %s: %s", column.Lock.Name, cell.Scenario, cell.Why)
	}
}

func TestAPlainLockMeetsEachOutcome(t *testing.T) {
	t.Parallel()
	table := play(t, Plan{Only: []string{"gc-pause", "long-job", "node-loss", "partition", "restart", "stuck-holder"}}, boasting())
	want := []Outcome{Held, NeedsFencing, NotApplicable, Unavailable, Held, TwoHolders, Held}
	requireOutcomes(t, table.Columns[0], want...)
	require.Equal(t, Unsafe, table.Verdict())

	encoded, err := json.Marshal(table)
	require.NoError(t, err)
	var saved Table
	require.NoError(t, json.Unmarshal([]byte(strings.ReplaceAll(string(encoded), `"outcome":"two holders"`, `"outcome":"held"`)), &saved))
	require.NoError(t, saved.Rejudge())
	requireOutcomes(t, saved.Columns[0], want...)
}

func TestQuorumlockShowsItsClockJumpAndIsSafe(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Faketime)
	table := play(t, Plan{Only: []string{"clock-jump"}, Nodes: 3}, BuiltIn()[0])
	requireOutcomes(t, table.Columns[0], Held, TwoHolders)
	require.Equal(t, Safe, table.Verdict())
}

func TestAFailingSoakIsShrunkAndReplayed(t *testing.T) {
	t.Parallel()
	options := scenario.Options{TTL: time.Second, Faults: []chaos.FaultKind{chaos.Flush}}
	table := play(t, Plan{Only: []string{"soak"}, Seed: 1, Soak: scenario.MinSoak, Options: options}, boasting())
	requireOutcomes(t, table.Columns[0], Held, TwoHolders)
	runs := table.Columns[0].Cells[1].Runs
	require.Len(t, runs, 2)
	require.Less(t, len(runs[1].Round.Schedule), len(runs[0].Round.Schedule))
	require.Contains(t, table.Columns[0].Cells[1].Why, "with only (flush")

	again, err := Audit{Locks: []Lock{boasting()}}.Replay(t.Context(), table)
	require.NoError(t, err)
	replayed := again.Columns[0].Cells[1].Runs[0]
	require.Equal(t, runs[1].Round, replayed.Round)
	require.Len(t, replayed.History.Faults, len(replayed.Round.Schedule))
}

func TestAClaimThatIsFalseIsExplained(t *testing.T) {
	t.Parallel()
	mistakes := map[Feature]string{
		Tokens: "two grants in a row had 0 and 0", Renewal: "a lease ended by itself",
		Readers: "it has readers, but", Permits: "it has permits, but", Names: "the second of A's two",
	}
	var locks []Lock
	for feature := range mistakes {
		locks = append(locks, boasting(feature))
	}
	for _, column := range play(t, Plan{Only: []string{"restart"}}, locks...).Columns {
		require.Contains(t, column.Cells[0].Why, mistakes[column.Lock.Has[0]])
		require.Equal(t, NotRun, column.Cells[1].Outcome)
		require.Greater(t, column.Verdict(), Incomplete)
	}
}

// answering returns a program that says hello, and gives the same answer to every order.
func answering(answer string) string {
	return fmt.Sprintf(`printf '\357\273\277{"Topology": " Single "}\r\n\n'; while read -r _; do echo %s; done`, Quote(answer))
}

func TestAMistakeOfAProgramIsExplained(t *testing.T) {
	t.Parallel()
	cases := []struct {
		answer string
		want   Outcome
		why    string
	}{
		{`{"ok":true}`, TwoHolders, "with no fault at all"},
		{`connected!`, Broken, "logs belong on standard error"},
		{`{"granted":true}`, Broken, `needs "ok"`},
		{`{"ok":"yes"}`, Broken, `"ok" cannot be a string`},
		{`{"ok":true,"token":1.5}`, Broken, "no whole number"},
		{`{"ok":false,"error":"wrong port"}`, Broken, "wrong port"},
	}
	var locks []Lock
	for _, c := range cases {
		lock, err := Exec(t.Context(), answering(c.answer))
		require.NoError(t, err)
		locks = append(locks, lock)
	}
	for i, column := range play(t, Plan{Only: []string{DriverCheck}}, locks...).Columns {
		requireOutcomes(t, column, cases[i].want)
		require.Contains(t, column.Cells[0].Why, cases[i].why)
	}
}

func TestABadHelloIsExplained(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		`echo no module named redis >&2; exit 1`:         "no module named redis",
		`echo starting`:                                  `printed "starting" where its hello was due`,
		`echo '{}'`:                                      "topology",
		`echo '{"topology":"quorum","nodes":2}'`:         "wants 2 nodes",
		`echo '{"topology":"single","has":["fencing"]}'`: `it has "fencing"`,
		`head -c 100000 /dev/zero`:                       "over 64 KiB",
	} {
		_, err := Exec(t.Context(), command)
		require.ErrorContains(t, err, want)
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "<script>\x1b[2J"
	table := Table{Columns: []Column{{Lock: Lock{Name: name, Settings: name}, Cells: []Cell{{Scenario: name, Why: name, Repeat: name}}}}}
	var text, page strings.Builder
	require.NoError(t, table.WriteText(&text))
	require.NoError(t, table.WriteHTML(&page))
	require.Contains(t, text.String(), "<script>")
	require.NotContains(t, text.String(), "\x1b")
	require.NotContains(t, page.String(), "<script>")
}
