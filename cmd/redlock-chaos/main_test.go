package main

import (
	"bytes"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/report"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_COMMAND") != "" {
		main()
	}
	serve()
	goleak.VerifyTestMain(m)
}

func invoke(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	code = execute(t.Context(), args, &out, &errOut)
	return code, out.String(), errOut.String()
}

func TestList(t *testing.T) {
	code, stdout, _ := invoke(t, "list")
	require.Zero(t, code)
	require.Equal(t, []string{"failover", "gc-pause", "long-job", "node-loss", "partition", "restart", "clock-jump", "stuck-holder", "wrong-list", "split-master", "resize", "soak"},
		regexp.MustCompile(`(?m)^\S+`).FindAllString(stdout, -1))
}

func TestScenarioNamesComplete(t *testing.T) {
	_, stdout, _ := invoke(t, "__complete", "run", "gc")
	require.Contains(t, stdout, "gc-pause\n")
}

func TestBadInputNamesTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"run":                                        "name a scenario",
		"run failover fialover":                      `no scenario "fialover"`,
		"run all --backend podman":                   `no backend "podman"`,
		"run all --report /no/such/dir.html":         "--report",
		"soak --duration 1s":                         "at least 5s",
		"soak --duration 2":                          "at least 5s",
		"soak --seed x":                              "--seed",
		"run all --ttl 10ms":                         "the TTL must be from",
		"run all --nodes 2":                          "the number of nodes",
		"run all --pause soon":                       `--pause "soon"`,
		"soak --faults kill,meteor":                  `no fault "meteor"`,
		"run failover --faults pause":                "none of those scenarios",
		"run all --junit /no/such/dir.xml":           "--junit",
		"audit":                                      "name a lock",
		"audit --driver redisson":                    `no driver "redisson"`,
		"audit --driver single fialover":             `no scenario "fialover"`,
		"check /no/such/file.json":                   "no such file",
		"live --listen 0.0.0.0:0":                    "not a loopback address",
		"live --listen 99999":                        "--listen",
		"live --ttl 10ms":                            "--ttl must be from 1s",
		"live --listen 0 --report /no/such/dir.html": "--report",
		"frobnicate":                                 "unknown command",
	} {
		code, stdout, stderr := invoke(t, strings.Fields(args)...)
		require.Equal(t, exitUsage, code, args)
		require.Contains(t, stderr, want)
		require.Empty(t, stdout)
	}
}

func TestRunWritesJSONAndAReport(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	path := filepath.Join(t.TempDir(), "report.html")
	code, stdout, stderr := invoke(t, "run", " Failover,", "--nodes", "3", "--json", "--report", path)
	require.Zero(t, code, stderr)
	require.Contains(t, stdout, "quorum lock on 3 nodes")
	var tally report.Tally
	require.NoError(t, json.Unmarshal([]byte(stdout), &tally))
	require.Equal(t, report.Tally{AsPredicted: 2}, tally)
	require.Contains(t, stderr, "SAFE, as predicted")
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, 2, bytes.Count(page, []byte(`<svg class="timeline"`)))
}

func TestOnlyAPassExitsWithZero(t *testing.T) {
	t.Setenv("REDIS_SERVER", "false") // a server that exits at once
	code, stdout, _ := invoke(t, "run", "partition")
	require.Equal(t, exitFailed, code)
	require.Contains(t, stdout, "2 failed")

	t.Setenv("REDIS_SERVER", "")
	t.Setenv("PATH", t.TempDir())
	code, stdout, _ = invoke(t, "run", "partition")
	require.Equal(t, exitNotRun, code)
	require.Contains(t, stdout, "NOT RUN: redis-server is not available")
}

func TestInterruptLeavesAReportAndNothingElse(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	dir, page := t.TempDir(), filepath.Join(t.TempDir(), "report.html")
	cmd := exec.CommandContext(t.Context(), os.Args[0], "soak", "--seed", "1", "--faults", "restart", "--report", page)
	cmd.Env = append(os.Environ(), "BE_THE_COMMAND=1", "TMPDIR="+dir)
	require.NoError(t, cmd.Start())

	// A node's log starts anew when it restarts, and then the run is under way.
	ports, pids := map[string]bool{}, map[string]bool{}
	require.Eventually(t, func() bool {
		logs, _ := filepath.Glob(dir + "/*/*.log")
		for _, log := range logs {
			text, _ := os.ReadFile(log)
			if match := regexp.MustCompile(`port=(\d+)`).FindSubmatch(text); match != nil {
				ports[string(match[1])] = true
				pids[string(regexp.MustCompile(`pid=\d+`).Find(text))] = true
			}
		}
		return len(pids) > len(ports)+1
	}, time.Minute, 100*time.Millisecond)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())
	require.Equal(t, exitInterrupted, cmd.ProcessState.ExitCode())

	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
	for port := range ports {
		_, err := net.Dial("tcp", "127.0.0.1:"+port)
		require.ErrorContains(t, err, "refused")
	}
	written, err := os.ReadFile(page)
	require.NoError(t, err)
	require.Contains(t, string(written), "it was waiting for")
	require.Contains(t, string(written), `class="timeline`)
}
