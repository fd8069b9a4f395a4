package main

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// version1 is `run failover partition stuck-holder --json` of the first release.
const version1 = "testdata/version1.json"

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readJUnit(t *testing.T, path string) []junitSuite {
	t.Helper()
	var root struct {
		Suites []junitSuite `xml:"testsuite"`
	}
	require.NoError(t, xml.Unmarshal([]byte(read(t, path)), &root))
	return root.Suites
}

// raw is a saved run with its histories and results as they were written.
type raw struct {
	Version   int
	Scenarios []struct {
		Runs []struct{ History, Result json.RawMessage }
	}
}

func TestVersion1IsReadWhole(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.html")
	code, stdout, stderr := invoke(t, "check", write(t, "\ufeff"+read(t, version1)+"\r\n"), "--json", "--report", page)
	require.Zero(t, code, stderr)
	require.Contains(t, stderr, "6 as predicted")
	require.Equal(t, 6, strings.Count(read(t, page), "<article"))

	var before, after raw
	require.NoError(t, json.Unmarshal([]byte(read(t, version1)), &before))
	require.NoError(t, json.Unmarshal([]byte(stdout), &after))
	require.Equal(t, savedVersion, after.Version)
	for s, outcome := range before.Scenarios {
		for r, run := range outcome.Runs {
			require.JSONEq(t, string(run.History), string(after.Scenarios[s].Runs[r].History))
			require.JSONEq(t, string(run.Result), string(after.Scenarios[s].Runs[r].Result))
		}
	}
}

func TestCheckJudgesTheHistoryAndNotTheSavedVerdict(t *testing.T) {
	file, err := load(version1)
	require.NoError(t, err)
	h := file.Scenarios[0].Runs[1].History
	h.Leases[0].End = h.Length
	var whole strings.Builder
	require.NoError(t, file.writeJSON(&whole))
	bare, err := json.Marshal(h)
	require.NoError(t, err)

	for _, text := range []string{whole.String(), string(bare)} {
		path, junit := write(t, text), filepath.Join(t.TempDir(), "junit.xml")
		code, stdout, _ := invoke(t, "check", path, "--junit", junit)
		require.Equal(t, exitFailed, code)
		require.Contains(t, stdout, "1 failed")
		require.Equal(t, 1, readJUnit(t, junit)[0].Failures)
		code, _, _ = invoke(t, "report", path)
		require.Zero(t, code)
	}
}

func TestABadFileNamesTheCause(t *testing.T) {
	const round = `{"scenarios":[{"scenario":"soak","runs":[{"round":{"nodes":3,"clients":1,"ttl":1000000000,` +
		`"workload":{"workers":1,"requests":[{"names":["a"]}]},"schedule":[{"kind":"kill","nodes":[3]}]}}]}]}`
	for text, want := range map[string]string{
		"":                             "not the JSON of a run",
		"{}":                           "it has no run",
		`{"version":99,"scenarios":7}`: "it has version 99",
		`{"audit":{"columns":[{}]}}`:   "the same rows",
		round:                          "there is no node 3",
		`{"audit":{"columns":[{"lock":{"command":"./mine x"},"cells":[{}]}]}}`: `add: --exec './mine x'`,
	} {
		code, _, stderr := invoke(t, "replay", write(t, text))
		require.Equal(t, exitUsage, code, text)
		require.Contains(t, stderr, want)
	}
}

func TestASoakIsReplayedFromItsSavedSchedule(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	path := filepath.Join(t.TempDir(), "soak.json")
	code, stdout, _ := invoke(t, "soak", "--duration", "5", "--nodes", "3", "--ttl", "1 S", "--faults", " Pause, drop_replies,", "--save", path)
	require.Zero(t, code, stdout)
	require.Contains(t, stdout, "--duration 5s --ttl 1s --nodes 3 --faults pause,drop-replies\n")

	// An edited schedule shows that the file is followed, and not its seed.
	file, err := load(path)
	require.NoError(t, err)
	round := file.Scenarios[0].Runs[0].Round
	round.Schedule, round.Length = round.Schedule[:1], round.Schedule[0].End
	var edited strings.Builder
	require.NoError(t, file.writeJSON(&edited))
	code, stdout, stderr := invoke(t, "replay", write(t, edited.String()), "--json")
	require.Zero(t, code, stderr)
	var again struct{ Scenarios []scenario.Outcome }
	require.NoError(t, json.Unmarshal([]byte(stdout), &again))
	require.Equal(t, round, again.Scenarios[0].Runs[0].Round)
	require.Len(t, again.Scenarios[0].Runs[0].History.Faults, 2, "the one that is left, and the kill before the calm")
}

func TestAnAuditTellsAnUnsafeLockFromABrokenRun(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	junit, page := filepath.Join(t.TempDir(), "junit.xml"), filepath.Join(t.TempDir(), "page.html")
	code, stdout, stderr := invoke(t, "audit", "--driver", "Quorumlock, single,", "failover", "--json", "--junit", junit, "--report", page)
	require.Equal(t, exitFailed, code, stderr)
	require.Regexp(t, `\nfailover +held +two holders\nVERDICT +SAFE +UNSAFE\n`, stderr)
	require.Contains(t, stderr, "[ 4/4]")
	require.Contains(t, read(t, page), "<pre>redlock-chaos audit --driver single failover</pre>")
	require.Equal(t, 4, strings.Count(read(t, page), `<svg class="timeline`))
	suites := readJUnit(t, junit)
	require.Equal(t, []int{0, 1}, []int{suites[0].Failures, suites[1].Failures})

	code, _, _ = invoke(t, "check", write(t, stdout))
	require.Equal(t, exitFailed, code)
	for _, command := range []string{"exit 1", `echo '{"topology":"single"}'`} {
		code, _, _ = invoke(t, "audit", "--exec", command)
		require.Equal(t, exitBroken, code, command)
	}
}
