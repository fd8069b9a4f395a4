//go:build unix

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

// stubborn is a command and a grandchild that survive TERM. It prints their ids.
const stubborn = `trap '' TERM; sleep 60 & trap 'echo got TERM' TERM; echo ready $$ $!; while kill -0 $!; do wait; done`

// running returns those of the stubborn processes that are neither gone nor zombies.
func (p *process) running() (pids []int) {
	line, _, _ := strings.Cut(p.stdout.String(), "\n")
	for _, field := range strings.Fields(line)[1:] {
		pid, _ := strconv.Atoi(field)
		stat, _ := os.ReadFile("/proc/" + field + "/stat")
		if syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *site) startStubborn(flagsAndName ...string) *process {
	s.t.Helper()
	p := s.script(stubborn, flagsAndName...)
	require.Len(s.t, p.running(), 2)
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
	s.fails(1, "locked", "run", "-n", "a", "--", "true")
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

func TestBackgroundWorkKeepsTheLock(t *testing.T) {
	s := newSite(t)
	p := s.script(`(while kill -0 $$ 2>/dev/null; do sleep 0.02; done; echo ready; until test -e done; do sleep 0.02; done) & exit 3`, "a")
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
	output, err := s.command("nohup", program, "run", "a", "--", "sh", "-c", "kill -HUP $PPID $$; echo survived").Output()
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
	s.fails(1, "revoked", "run", "-n", "a", "--", "true")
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

func TestTheGroupDiesWithTheWrapper(t *testing.T) {
	s := newSite(t)
	p := s.startStubborn("--ttl", "1h", "a")
	p.signal(syscall.SIGKILL)
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.Empty(c, p.running()) }, patience, maxNap/10)
}

func TestTheWardenKnowsTheGroupBeforeTheCommandStarts(t *testing.T) {
	s := newSite(t)
	p := s.script("kill -STOP $PPID; "+stubborn, "--ttl", "3", "a")
	s.requireDeadAtNextGrant(p)
	p.signal(syscall.SIGCONT)
	require.Equal(t, 75, p.wait().code)
}

func TestTheGroupDiesInTimeWhenTheWrapperIsStopped(t *testing.T) {
	s := newSite(t)
	p := s.startStubborn("--ttl", "3", "a")
	p.signal(syscall.SIGSTOP)
	s.requireDeadAtNextGrant(p)
	p.signal(syscall.SIGCONT)
	require.Equal(t, 75, p.wait().code)
}
