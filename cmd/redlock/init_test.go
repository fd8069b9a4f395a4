//go:build unix

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

func TestInitIsHarmlessWhileNodesVote(t *testing.T) {
	s := newSite(t)
	holder := s.hold("a")
	require.Equal(t, "Every node votes now, with a restart guard of 30s.\n", s.ok("init"))
	s.awaitOnAll("a")
	s.restart(0)
	require.Regexp(t, `^2 of 3 nodes vote.*\n`+s.addrs[0], s.ok("init"))
	s.fails(1, "", "run", "-n", "a", "true")
	require.Zero(t, holder.wait().code)
}

// forgetOnTwoNodes leaves the last node as the only one that knows of a lock.
func (s *site) forgetOnTwoNodes() {
	s.t.Helper()
	holder := s.hold("--prefix", "app:", "--min-hold", "1m", "a")
	s.awaitOnAll("app:a") // A job that ends at once may leave its hold on a bare majority.
	require.Zero(s.t, holder.wait().code)
	s.restart(0, 1)
}

func TestInitEndsNoGuardWhileOneNodeRemembers(t *testing.T) {
	s := newSite(t)
	s.forgetOnTwoNodes()
	require.Empty(t, s.fails(69, "too few of them vote", "init").stdout)
	require.NotContains(t, s.fails(69, "young", "doctor").stdout, "init")
	links := chaostest.Links(t, s.addrs)
	links[2].Delay(50*time.Millisecond, 0) // The node that remembers is the last to answer.
	require.NotContains(t, s.fails(69, "no quorum", "run", "--nodes", s.list("AB")+","+links[2].Addr(), "-w", "0.2", "b", "true").stderr, "init")
	s.ok("init", "--force")
	s.ok("doctor")
}

func TestInitRefusesIfItCannotReadTheNodeThatRemembers(t *testing.T) {
	for name, rule := range map[string]string{"another password": ">other", "no scripts": "-@scripting", "no HGETALL": "-hgetall"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.forgetOnTwoNodes()
			chaostest.Do(t, s.nodes[2], "ACL", "SETUSER", "default", rule)
			require.Empty(t, s.fails(69, "no quorum", "init").stdout)
			s.fails(69, "Voting: ", "doctor")
		})
	}
}

func TestInitChangesNothingWhileANodeIsDown(t *testing.T) {
	s := newSite(t)
	s.restart(0)
	require.NoError(t, s.nodes[1].Kill())

	s.fails(69, "must read every node", "init")
	s.fails(69, "young", "doctor")
	s.fails(69, s.addrs[1], "init", "--force")
	require.Contains(t, s.ok("doctor"), "Voting: 2 of 3")
}

func TestInitRefusesNodesThatRestartedUnderARunningJob(t *testing.T) {
	s := newSite(t)
	holder := s.hold("a")
	s.awaitOnAll("a")
	s.killMajority()
	s.restart(2, 1, 0)

	require.Empty(t, s.fails(1, "a running client knew these nodes", "init").stdout)
	require.NotContains(t, s.fails(69, "young", "doctor").stdout, "init")
	require.NotContains(t, s.fails(69, "no quorum", "run", "-w", "0.2", "a", "true").stderr, "init")
	require.NotContains(t, holder.wait().stderr, "init")
}

func TestOnlyAForcedInitChangesTheGuard(t *testing.T) {
	s := newSite(t)
	s.fails(69, "restart guard is 30s", "run", "--restart-guard", "5", "a", "--", "true")
	s.fails(69, "restart guard is 30s", "init", "--restart-guard", "5s")
	require.Contains(t, s.ok("init", "--force", "--restart-guard", "5s"), "guard of 5s")
	s.with("REDLOCK_RESTART_GUARD=5").ok("run", "a", "--", "true")
}

func TestInitFollowsDiagnosticsOnNewNodes(t *testing.T) {
	s := newBareSite(t, cluster.Config{})
	s.fails(69, "no roster", "doctor")
	s.fails(69, "young", "doctor", "--wait=0.3")
	require.Contains(t, s.ok("init", "--restart-guard", "5s"), "guard of 5s")
}
