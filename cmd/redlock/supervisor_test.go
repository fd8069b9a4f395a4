//go:build linux

package main

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

// stubborn is a command that survives TERM, like its two descendants. One is in its group,
// and the other is an orphan in a session of its own. It prints the three ids.
const stubborn = `trap '' TERM; stray=$(setsid sh -c 'sleep 60 >/dev/null & echo $!'); sleep 60 &
	trap 'echo got TERM' TERM; echo ready $$ $! $stray; while kill -0 $!; do wait; done`

// runPid is the shell's word for the id of `run`, whose warden is its parent.
const runPid = `$(cut -d' ' -f4 /proc/$PPID/stat)`

// running returns those of the stubborn processes that are neither gone nor zombies.
func (p *process) running() (pids []int) {
	line, _, _ := strings.Cut(p.stdout.String(), "\n")
	for _, field := range strings.Fields(line)[1:] {
		if pid, _ := strconv.Atoi(field); isRunning(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func isRunning(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func (s *site) startStubborn(flagsAndName ...string) *process {
	s.t.Helper()
	p := s.script(stubborn, flagsAndName...)
	require.Len(s.t, p.running(), 3)
	return p
}

// requireDeadAtNextGrant waits for the lock "a" as a rival.
func (s *site) requireDeadAtNextGrant(p *process) {
	s.t.Helper()
	_, err := s.client(redlock.Config{}).Lock(s.t.Context(), "a", redlock.WithWait(patience))
	require.NoError(s.t, err)
	require.Empty(s.t, p.running())
}

func TestSignalsReachTheGroupAndTheLockIsKept(t *testing.T) {
	s := newSite(t)
	// Only the grandchild reports, so each signal must have gone to the group.
	const signals = "HUP INT QUIT TERM USR1 USR2 ALRM"
	p := s.script(`trap : `+signals+`; sh -c 'for s in `+signals+`; do trap "echo got $s" $s; done
		echo ready; until test -e done; do sleep 0.02; done 2>/dev/null'; exit 5`, "a")
	for i, name := range strings.Fields(signals) {
		p.signal(relayedSignals[i])
		p.stdout.await(t, "got "+name)
	}
	s.fails(1, "locked", "run", "--verbose", "-n", "a", "--", "true")
	s.write("done", "")
	require.Equal(t, 5, p.wait().code)
	s.ok("run", "-n", "a", "--", "true")
}

func TestTermEndsTheCommandAndWhatItLeaves(t *testing.T) {
	s := newSite(t)
	p := s.script(`trap '' TERM; sleep 60 & trap - TERM; echo ready $$ $!; wait`, "--kill-after", "0.3", "a")
	p.signal(syscall.SIGTERM)
	s.requireDeadAtNextGrant(p)
	require.Equal(t, 128+15, p.wait().code)
}

func TestWhatIsLeftAfterAnyRelayedSignalIsStopped(t *testing.T) {
	s := newSite(t)
	for _, relayed := range relayedSignals {
		p := s.script(`all='HUP INT QUIT TERM USR1 USR2 ALRM'; trap '' $all; sleep 60 &
			trap 'exit 0' $all; echo ready $!; wait`, "--kill-after", "0.05", "a")
		p.signal(relayed)
		require.Zero(t, p.wait().code, relayed)
		require.Empty(t, p.running(), relayed)
	}
}

func TestTermReachesACommandUnderTimeout(t *testing.T) {
	s := newSite(t)
	p := s.script(`timeout 60 sh -c 'echo ready $$ $PPID; exec sleep 60'; :`, "--kill-after", "1h", "a")
	p.signal(syscall.SIGTERM)
	s.requireDeadAtNextGrant(p)
	require.Equal(t, 128+15, p.wait().code)
}

func TestCloseLeavesBackgroundWorkRunning(t *testing.T) {
	s := newSite(t)
	p := s.script(`sleep 60 >/dev/null 2>&1 & echo ready $!`, "-o", "a")
	require.Zero(t, p.wait().code)
	s.ok("run", "-n", "a", "true")
	left := p.running()
	require.Len(t, left, 1)
	require.NoError(t, syscall.Kill(left[0], syscall.SIGKILL))
}

func TestTheFamilyDiesWithTheWarden(t *testing.T) {
	s := newSite(t)
	p := s.script(strings.Replace(stubborn, "; while", "; kill -9 $PPID; while", 1), "--kill-after", "1h", "a")
	s.requireDeadAtNextGrant(p)
	require.Equal(t, 128+9, p.wait().code)
}

func TestAStoppedWardenIsContinued(t *testing.T) {
	require.Equal(t, result{code: 3}, newSite(t).run("run", "a", "-c", "kill -STOP $PPID; exit 3"))
}

func TestChildrenOfTheCallingShellAreNoPartOfTheJob(t *testing.T) {
	s := newSite(t)
	output, _ := s.command("sh", "-c", `sleep 60 >/dev/null 2>&1 & echo $!; exec "$0" run a -c 'kill -9 $PPID; sleep 60'`, program).Output()
	pid, err := strconv.Atoi(strings.TrimSpace(string(output)))
	require.NoError(t, err)
	require.True(t, isRunning(pid))
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestBackgroundWorkKeepsTheLock(t *testing.T) {
	s := newSite(t)
	p := s.script(`setsid sh -c "while kill -0 $$ 2>/dev/null; do sleep 0.02; done; echo ready; until test -e done; do sleep 0.02; done" & exit 3`, "a")
	s.fails(1, "locked", "run", "-w", "0.3", "a", "--", "true")
	s.write("done", "")
	require.Equal(t, 3, p.wait().code)
}

func TestASignalEndsTheWait(t *testing.T) {
	s := newSite(t)
	s.hold("a")
	p := s.start("run", "a", "--", "echo", "ran")
	s.awaitWaiters(1)
	p.signal(syscall.SIGTERM)
	require.Equal(t, result{code: 128 + 15}, p.wait())
}

func TestAnIgnoredHangUpStaysIgnored(t *testing.T) {
	s := newSite(t)
	output, err := s.command("nohup", program, "run", "a", "--", "sh", "-c", "kill -HUP "+runPid+" $$; echo survived").Output()
	require.NoError(t, err)
	require.Equal(t, "survived\n", string(output))
}

func TestACommandOutlastsItsTTL(t *testing.T) {
	s := newSite(t)
	p := s.hold("--ttl", "2", "a")
	s.fails(1, "locked", "run", "-w", "4.5", "a", "--", "true")
	require.Equal(t, result{stdout: "ready\n"}, p.wait())
}

func TestACutOffCommandIsDeadBeforeItsRivalStarts(t *testing.T) {
	s := newSite(t)
	links := chaostest.Links(t, s.addrs)
	p := s.startStubborn("--nodes", strings.Join(links.Addrs(), ","), "--ttl", "3", "--kill-after", "1h", "-E", "0", "a")
	links.Cut()
	s.requireDeadAtNextGrant(p)
	links.Heal()
	r := p.wait()
	require.Equal(t, 75, r.code)
	require.Contains(t, r.stdout, "got TERM")
	require.Contains(t, r.stderr, "lock lost")
}

func TestARevokedCommandIsStopped(t *testing.T) {
	s := newSite(t)
	p := s.startStubborn("--ttl", "3", "a")
	require.Contains(t, s.ok("revoke", "a"), "Revoked")
	r := p.wait()
	require.Equal(t, 75, r.code)
	require.Contains(t, r.stdout, "got TERM")
	require.Empty(t, p.running())
	s.fails(1, "revoked", "run", "--verbose", "-n", "a", "--", "true")
	require.Contains(t, s.ok("inspect", "a"), "is revoked")
	s.fails(1, "not held", "revoke", "b")
}

func TestALossOverrulesSuccess(t *testing.T) {
	s := newSite(t)
	p := s.hold("a")
	s.ok("revoke", "a")
	require.Equal(t, 75, p.wait().code)
}

func TestMaxHoldKeepsTheLockUntilTheKill(t *testing.T) {
	s := newSite(t)
	p := s.startStubborn("--ttl", "2", "--max-hold", "1", "--kill-after", "2.5", "a")
	s.requireDeadAtNextGrant(p)
	r := p.wait()
	require.Equal(t, 124, r.code, r.stderr)
	require.Contains(t, r.stdout, "got TERM")
	s.fails(124, "--max-hold", "run", "--max-hold", "50ms", "b", "--", "sleep", "60")
}

func TestTheFamilyDiesWithTheWrapper(t *testing.T) {
	s := newSite(t)
	p := s.startStubborn("--ttl", "1h", "a")
	p.signal(syscall.SIGKILL)
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.Empty(c, p.running()) }, patience, maxNap/10)
}

func TestTheWardenKnowsTheDeadlineBeforeTheCommandStarts(t *testing.T) {
	s := newSite(t)
	p := s.script("kill -STOP "+runPid+"; "+stubborn, "--ttl", "3", "a")
	s.requireDeadAtNextGrant(p)
	p.signal(syscall.SIGCONT)
	require.Equal(t, 75, p.wait().code)
}

func TestTheFamilyDiesInTimeWhenTheWrapperIsStopped(t *testing.T) {
	s := newSite(t)
	p := s.startStubborn("--ttl", "3", "a")
	p.signal(syscall.SIGSTOP)
	s.requireDeadAtNextGrant(p)
	p.signal(syscall.SIGCONT)
	require.Equal(t, 75, p.wait().code)
}
