//go:build unix

package main

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/link"
)

func TestRunPassesEverythingThrough(t *testing.T) {
	s := newSite(t, "COLOUR=green")
	p := s.start("run", "a b;$(x)", "--", "sh", "-c", `cat; printf '%s|' "$REDLOCK_NAME" "$COLOUR" "$@"; echo oops >&2`, "sh", "-n", "--", "*", "")
	_, err := p.stdin.Write([]byte("input\n"))
	require.NoError(t, err)
	require.Equal(t, result{0, "input\na b;$(x)|green|-n|--|*||", "oops\n"}, p.wait())
	require.Equal(t, result{}, s.run("run", "a", "--ttl", "5", "--", "true"))
	require.Equal(t, "-x\n", s.ok("run", "--", "-x", "--", "printenv", "REDLOCK_NAME"))
}

func TestRunPassesOpenFilesThroughAndAddsNone(t *testing.T) {
	s := newSite(t)
	listing := func(wrapper string) string {
		output, err := s.command("sh", "-c", wrapper+` sh -c 'echo three >&3; ls /dev/fd' 3>&1`, program).Output()
		require.NoError(t, err)
		return string(output)
	}
	require.Equal(t, listing(""), listing(`"$0" run a --`))
}

func TestRunsExcludeEachOtherWithRisingTokens(t *testing.T) {
	s := newSite(t)
	var all []*process
	for range 8 {
		all = append(all, s.start("run", "a", "--", "sh", "-c", "mkdir held && echo $REDLOCK_TOKEN >>tokens && sleep 0.02 && rmdir held"))
	}
	for _, p := range all {
		require.Equal(t, result{}, p.wait())
	}
	text, err := os.ReadFile(s.dir + "/tokens")
	require.NoError(t, err)
	tokens := decode[[]int64](t, "["+strings.Join(strings.Fields(string(text)), ",")+"]")
	require.Len(t, tokens, len(all))
	require.IsIncreasing(t, tokens)
}

func TestRunExitsAsItsCommandDoes(t *testing.T) {
	s := newSite(t)
	require.Equal(t, result{code: 7}, s.run("run", "a", "--", "sh", "-c", "exit 7"))
	require.Equal(t, result{code: 128 + 9}, s.run("run", "a", "--", "sh", "-c", "kill -9 $$"))
	s.fails(127, "no-such-program", "run", "a", "--", "no-such-program")
	s.fails(127, "no such file", "run", "a", "--", "./missing")
	path := s.write("data", "not a program")
	s.fails(126, "permission denied", "run", "a", "--", path)
	path = s.write("orphan", "#!/no/such/interpreter\n")
	require.NoError(t, os.Chmod(path, 0o700))
	s.fails(127, "no such file", "run", "a", "--", path)
	s.ok("run", "-w", "5", "a", "--", "true") // none of them left the lock behind
}

func TestUsageErrorsNameTheCause(t *testing.T) {
	s := newSite(t)
	for line, message := range map[string]string{
		"run":                                     "NAME -- COMMAND",
		"run 9":                                   "NAME -- COMMAND",
		"run a -c echo hello":                     "in quotes",
		"run a --bogus -- true":                   "redlock run --help",
		"run a --":                                "NAME -- COMMAND",
		"run --bogus a -- true":                   "redlock run --help",
		"run -w soon a -- true":                   "seconds or a duration",
		"run -w -1 a -- true":                     "not negative",
		"run -E 256 a -- true":                    "out of range",
		"acquire -E 256 a":                        "out of range",
		"run -s --permits 2 a -- true":            "-s does not",
		"run --permits 0 a -- true":               "between 1 and",
		"run --ttl 1ms a -- true":                 "too short",
		"run --min-hold 2 --max-hold 1 a -- true": "--min-hold is longer",
		"run __redlock__:node -- true":            "library's own",
		"list --restart-guard 0":                  "cannot be 0",
		"list --tls-key k":                        "needs --tls-cert",
		"list --tls-ca missing":                   "--tls-ca",
		"run a --resume t true":                   "takes no name",
		"run -s --resume t true":                  "kind of lock",
		"run --resume t true":                     "invalid ticket",
		"acquire -s a":                            "read lock",
		"acquire --min-hold 5 a":                  "--min-hold",
		"release":                                 "one ticket",
		"release a":                               "invalid ticket",
		"nodes set":                               "new list",
		"nodes sit":                               "sit",
		"inspect":                                 "one lock name",
		"doctor now":                              "now",
		"lsit":                                    "list",
	} {
		s.fails(64, message, strings.Fields(line)...)
	}
	s.with("REDLOCK_NODES=").fails(64, "REDLOCK_NODES", "list")
	s.with("REDLOCK_TLS=yes").fails(64, "REDLOCK_TLS: want true or false", "list")
	s.with("REDLOCK_RESTART_GUARD=long").fails(64, "REDLOCK_RESTART_GUARD", "list")
}

func TestLinesWrittenForFlockWork(t *testing.T) {
	s := newSite(t)
	require.NoError(t, os.Chmod(s.write("plain", `echo "$@"`), 0o700))
	for _, line := range [][]string{
		{"/var/lock/a", "echo", "x", "-n", "--", "y"},
		{"a", "-c", "echo x -n -- | sed 's/$/ y/'"},
		{"-xn", "a", "--command", "echo x -n -- y"},
		{"-e", "-w", "5", "a", "./plain", "x", "-n", "--", "y"},
		{"--exclusive", "--nonblocking", "--timeout=5", "a", "--ttl", "5", "echo", "x", "-n", "--", "y"},
	} {
		require.Equal(t, result{stdout: "x -n -- y\n"}, s.run(append([]string{"run"}, line...)...), line)
	}
	require.Equal(t, "-c text\n", s.with("SHELL=echo").ok("run", "a", "-c", "text"))
	require.Contains(t, s.run("run", "--verbose", "a", "true").stderr, `got "a" after`)
	require.Contains(t, s.ok("run", "a", "--help"), "Examples:")

	s.hold("-s", "r")
	s.ok("run", "-n", "-x", "-s", "r", "true")
	s.fails(1, "", "run", "-n", "-s", "-x", "r", "true")
}

func TestANestedRunDoesNotWaitForItself(t *testing.T) {
	s := newSite(t)
	s.fails(64, "enclosing", "run", "a", program, "run", "a", "true")
	s.fails(64, "enclosing", "run", "a", program, "run", "b", program, "run", "-s", "a", "true")
	s.fails(64, "enclosing", "run", "-s", "a", program, "run", "a", "true")
	s.fails(7, "enclosing", "run", "a", program, "run", "-w", "1h", "-E", "7", "a", "true")
	s.ok("run", "a", program, "run", "--prefix", "other:", "a", "true")
	s.ok("run", "-s", "a", program, "run", "-s", "a", "true")

	permit := []string{"run", "--permits", "2", "p"}
	s.fails(64, "enclosing", slices.Concat(permit, []string{program}, permit, []string{program}, permit, []string{"true"})...)
	other := s.hold(permit[1:]...)
	nested := s.start(slices.Concat(permit, []string{program}, permit, []string{"true"})...)
	nested.stderr.await(t, "enclosing")
	other.wait()
	require.Zero(t, nested.wait().code)
}

func TestBusyLock(t *testing.T) {
	s := newSite(t)
	holder := s.hold("--label", "nightly", "a")
	s.fails(1, `labelled "nightly"`, "run", "-w", "0.1", "a", "true")
	pid := ":" + strconv.Itoa(holder.cmd.Process.Pid) + ":"
	require.Equal(t, result{code: 1}, s.run("run", "-n", "a", "--", "true"))
	require.Equal(t, result{code: 1}, s.run("run", "--nb", "--timeout", "3600", "a", "true"))
	s.fails(1, pid, "run", "-n", "--verbose", "a", "--", "true")
	s.fails(0, pid, "run", "-n", "-E", "0", "--verbose", "a", "--", "true")
	s.fails(1, pid, "run", "-w", "0", "a", "--", "true")
	s.fails(9, pid, "run", "-w", "0.3", "-E", "9", "a", "--", "true")
	require.Equal(t, result{}, s.run("run", "-n", "-E", "0", "a", "--", "echo", "ran"))
	s.ok("run", "-n", "--prefix", "other:", "a", "--", "true")

	waiter := s.start("run", "a", "--", "echo", "ran")
	s.awaitWaiters(1)
	require.Zero(t, holder.wait().code)
	require.Equal(t, result{stdout: "ran\n"}, waiter.wait())
}

func TestAnOutageIsNeverBusy(t *testing.T) {
	s := newSite(t)
	s.killMajority()
	s.fails(69, s.addrs[0], "run", "-n", "-E", "0", "a", "--", "true")
	s.fails(69, s.addrs[1], "run", "-w", "0.2", "-E", "0", "a", "--", "true")
	for _, line := range []string{"init", "init --force", "list", "list --json", "inspect a", "revoke a", "doctor", "nodes", "acquire -n a"} {
		s.fails(69, s.addrs[0], strings.Fields(line)...)
	}
}

func TestAnOutageAtReleaseKeepsTheCommandsCode(t *testing.T) {
	s := newSite(t)
	holder := s.hold("a")
	s.killMajority()
	r := holder.wait()
	require.Zero(t, r.code)
	require.Contains(t, r.stderr, "stays taken")
}

func TestAReleaseGetsThroughAfterABlip(t *testing.T) {
	s := newSite(t)
	links := chaostest.Links(t, s.addrs)
	holder := s.hold("--nodes", strings.Join(links.Addrs(), ","), "--ttl", "1h", "a")
	s.awaitOnAll("a")
	links.Refuse()
	time.AfterFunc(300*time.Millisecond, links.Heal)
	require.Equal(t, result{stdout: "ready\n"}, holder.wait())
	s.ok("run", "-n", "a", "true")
}

// passToSlowWaiter has a release grant a lock to a run whose requests take delay. Such a
// lease is valid for less than the time from TERM to KILL, until its first renewal.
func (s *site) passToSlowWaiter(delay time.Duration, script string) (*process, link.Group) {
	s.t.Helper()
	links := chaostest.Links(s.t, s.addrs)
	holder := s.hold("a")
	waiter := s.start("run", "--nodes", strings.Join(links.Addrs(), ","), "a", "-c", script)
	s.awaitWaiters(1)
	time.Sleep(500 * time.Millisecond) // The waiter subscribes after it has queued.
	links.Delay(delay, 0)
	holder.wait()
	return waiter, links
}

func TestAWaiterOnASlowLinkGetsAWholeLease(t *testing.T) {
	waiter, _ := newSite(t).passToSlowWaiter(40*time.Millisecond, "sleep 5; echo done")
	require.Equal(t, result{stdout: "done\n"}, waiter.wait())
}

func TestAWaiterWhoseFirstRenewalFailsWaitsAgain(t *testing.T) {
	waiter, links := newSite(t).passToSlowWaiter(time.Minute, "echo done")
	time.Sleep(5 * time.Second)
	require.Empty(t, waiter.stdout.String())
	links.Heal()
	links.Reset()
	r := waiter.wait()
	require.Zero(t, r.code, r.stderr)
	require.Equal(t, "done\n", r.stdout)
}

var ticks = flag.Int("ticks", 2, "how many ticks of cron to play")

func TestOneHostOfAFleetRunsEachTickOfCron(t *testing.T) {
	s := newSiteOf(t, 5, cluster.Config{})
	links := chaostest.Links(t, s.addrs)
	// The links run in this process, which 50 hosts that start at once can starve for seconds.
	// So the hosts yield to it, and allow it more than the usual time.
	var nodes []string
	for _, addr := range links.Addrs() {
		nodes = append(nodes, "redis://"+addr+"?dial_timeout=20s&write_timeout=20s")
	}
	s = s.with("REDLOCK_NODES=" + strings.Join(nodes, ","))
	s.ok("init")
	links.Delay(10*time.Millisecond, 10*time.Millisecond)
	links.Jitter(20 * time.Millisecond)
	for tick := range *ticks {
		// Each tick has a name of its own, in place of a wait for the minimum hold.
		var hosts []*process
		for range 50 {
			hosts = append(hosts, s.launch(s.command("sh", "-c", `read tick; exec nice -n 5 "$0" run -n -E 0 --min-hold 30s report:$1 -- echo ran`,
				program, strconv.Itoa(tick))))
		}
		for _, host := range hosts {
			require.NoError(t, host.stdin.Close()) // All start at the same moment.
		}
		outcomes := map[result]int{}
		for _, host := range hosts {
			outcomes[host.wait()]++
		}
		require.Equal(t, map[result]int{{stdout: "ran\n"}: 1, {}: 49}, outcomes, "tick %d", tick)
	}
}

func TestRunOnNewNodesSaysWhyItWaits(t *testing.T) {
	s := newBareSite(t, cluster.Config{})
	s.fails(69, "redlock init", "run", "-w", "0.3", "-E", "0", "a", "--", "true")
	p := s.start("run", "a", "--", "true")
	p.stderr.await(t, "redlock init")
	s.ok("init", "--force")
	require.Zero(t, p.wait().code)
}

func TestSharedAndPermits(t *testing.T) {
	s := newSite(t)
	s.hold("-s", "r")
	s.ok("run", "-n", "-s", "r", "--", "true")
	s.fails(1, "readers", "run", "--verbose", "-n", "r", "--", "true")

	first, second := s.hold("--permits", "2", "p"), s.hold("--permits", "2", "p")
	s.fails(1, "locked", "run", "--verbose", "-n", "--permits", "2", "p", "--", "true")
	s.fails(64, "must agree", "run", "-n", "--permits", "3", "p", "--", "true")
	require.ElementsMatch(t, []string{"ready 0\n", "ready 1\n"}, []string{first.wait().stdout, second.wait().stdout})
}

func TestFairRunsGoInOrder(t *testing.T) {
	s := newSite(t)
	holder := s.hold("a")
	var waiters []*process
	for i := range 3 {
		waiters = append(waiters, s.start("run", "--fair", "a", "--", "sh", "-c", "echo "+strconv.Itoa(i)+" >>order"))
		s.awaitWaiters(i + 1)
	}
	require.Regexp(t, `exclusive +true`, s.ok("inspect", "a"))
	holder.wait()
	for _, p := range waiters {
		require.Zero(t, p.wait().code)
	}
	require.Equal(t, "0\n1\n2\n", s.ok("run", "b", "--", "cat", "order"))
}

func TestMinHoldOutlastsTheProcess(t *testing.T) {
	s := newSite(t)
	s.ok("run", "--min-hold", "1m", "a", "--", "true")
	s.fails(1, "locked", "run", "--verbose", "-n", "a", "--", "true")
}
