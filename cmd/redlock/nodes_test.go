//go:build unix

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

func TestDiagnosticsLeaveARestartedNodeBlank(t *testing.T) {
	s := newBareSite(t, cluster.Config{})
	s.ok("init", "--restart-guard", "1s")
	s.restart(2)
	for _, line := range []string{"doctor", "list", "inspect a", "nodes"} {
		s.ok(strings.Fields(line)...)
		require.Zero(t, chaostest.Do(t, s.nodes[2], "DBSIZE").Int, line)
	}
	s.start("inspect", "--watch", "a").stdout.await(t, "is free")
	require.Zero(t, chaostest.Do(t, s.nodes[2], "EXISTS", "__redlock__:node").Int)
	require.Contains(t, s.ok("doctor"), "one restart guard (1s) after")
	s.fails(69, "restart guard is 1s, so none votes for a client with 30s", "doctor", "--restart-guard", "30s")
	s.with("REDLOCK_RESTART_GUARD=2").fails(69, "a client with 2s", "doctor")
	require.Zero(t, chaostest.Do(t, s.nodes[2], "EXISTS", "__redlock__:node").Int)

	require.Contains(t, s.ok("doctor", "--wait"), "Voting: 3 of 3")
	require.NoError(t, s.nodes[0].Kill())
	s.ok("run", "--restart-guard", "1s", "-n", "a", "true")
}

func TestDoctorWaitsForNewNodes(t *testing.T) {
	s := newBareSite(t, cluster.Config{}, "REDLOCK_RESTART_GUARD=1s")
	require.Contains(t, s.ok("doctor", "--wait"), "Roster 1, of 3 nodes with a restart guard of 1s, is in force")
	s.ok("run", "-w", "0", "a", "true")
}

func TestNoCommandGuessesTheGuard(t *testing.T) {
	s := newBareSite(t, cluster.Config{})
	s.fails(69, "give --restart-guard", "revoke", "a")
	s.killMajority()
	s.fails(69, "No lock can be taken", "doctor", "--wait=0.5")
	s.fails(69, s.addrs[0], "revoke", "a")
	require.Zero(t, chaostest.Do(t, s.nodes[2], "DBSIZE").Int)
}

func TestOperatorsNeedNotKnowTheGuard(t *testing.T) {
	s := newBareSite(t, cluster.Config{})
	app := s.with("REDLOCK_RESTART_GUARD=7s")
	app.ok("init")
	s.ok("release", app.ok("acquire", "a"))
	app.ok("acquire", "-n", "a")
	require.Contains(t, s.ok("revoke", "a"), "in about 7s")
}

func TestDoctorFindsEvictions(t *testing.T) {
	s := newSite(t)
	chaostest.Do(t, s.nodes[0], "CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	chaostest.Do(t, s.nodes[0], "CONFIG", "SET", "maxmemory", "8mb")
	require.Regexp(t, `(?s)may evict keys.*set maxmemory-policy noeviction.*Voting: 3 of 3`, s.ok("doctor"))

	chaostest.Do(t, s.nodes[0], "SET", "cached", "", "EX", "600")
	chaostest.Do(t, s.nodes[0], "SETRANGE", "cached", "16000000", "x")
	require.Regexp(t, `(?s)`+s.addrs[0]+`: it has evicted keys.*Voting: 2 of 3`, s.ok("doctor"))
}

func TestDoctorFindsAListThatDoesNotFit(t *testing.T) {
	s := newSiteOf(t, 5, cluster.Config{})
	s.listing("ABC").ok("init")
	require.NotContains(t, s.listing("CAB").ok("doctor"), "does not fit")
	for letters, code := range map[string]int{"A": 69, "ABD": 0, "ABCDE": 0} {
		report := s.listing(letters).fails(code, "does not fit", "doctor").stdout
		require.Contains(t, report, "["+strings.ReplaceAll(s.list(letters), ",", ", ")+"]")
		require.Contains(t, report, "["+strings.ReplaceAll(s.list("ABC"), ",", ", ")+"]")
		require.Contains(t, s.listing(letters).ok("nodes"), "does not fit")
	}
	s.listing("A").fails(69, "does not fit", "run", "a", "true")
	s.listing("A").fails(69, "does not fit", "init")
	s.restart(2)
	require.NotContains(t, s.listing("ABC").ok("doctor"), "does not fit")
}

func TestDoctorCountsFailuresByTheRoster(t *testing.T) {
	s := newSiteOf(t, 5, cluster.Config{})
	s.ok("init")
	require.Contains(t, s.listing("ABC").ok("doctor"), "survives no more failures")
}

func TestFormerMembersThatMissedAChangeDoNotCount(t *testing.T) {
	s := newSiteOf(t, 5, cluster.Config{})
	s.ok("init", "--restart-guard", "1s")
	s.listing("ABC").ok("nodes", "set", s.list("ABC"))
	s.listing("ABC").ok("doctor", "--wait")
	eventually(t, func(c *assert.CollectT) {
		report := s.ok("doctor")
		require.NotContains(c, report, "of 5 nodes")
		require.Contains(c, report, "survives 1 more failure.")
	})
}

func TestAChangeShowsWhileItIsUnderWay(t *testing.T) {
	s := newSiteOf(t, 5, cluster.Config{})
	s.listing("ABCD").ok("init")
	s.fails(69, s.addrs[4]+": its restart guard runs", "nodes", "set", s.list("ABCDE"))
	s.listing("ABCD").ok("nodes", "set", s.list("ABC"))
	for _, command := range []string{"nodes", "doctor"} {
		require.Regexp(t, `of 4 nodes.* in force.\n(?s:.*)change is under way: roster \d, of 3 nodes`, s.listing("ABC").ok(command))
	}
	s.listing("ABC").fails(1, "still changing", "doctor", "--wait=0.1")
}

func TestNodesGrowAndShrinkUnderALock(t *testing.T) {
	s := newSiteOf(t, 5, cluster.Config{})
	three, app := s.listing("ABC"), s.with("REDLOCK_RESTART_GUARD=2s")
	app.listing("ABC").ok("init")
	holder := app.hold("a")
	seats := func() (sizes []int) {
		for _, r := range decode[struct{ Rosters []struct{ Seats []struct{} } }](t, s.ok("nodes", "--json")).Rosters {
			sizes = append(sizes, len(r.Seats))
		}
		return sizes
	}

	require.Eventually(t, func() bool { return three.run("nodes", "set", s.list("ABC")+",", s.list("DE")+",\r\n").code == 0 }, patience, doctorPoll)
	s.ok("doctor", "--wait")
	require.Equal(t, []int{5}, seats())
	app.ok("run", "-n", "b", "true")

	s.ok("nodes", "set", s.list("ABC"))
	three.ok("doctor", "--wait")
	require.Equal(t, []int{3}, seats())
	app.listing("ABC").fails(1, "", "run", "-n", "a", "true")
	require.Equal(t, result{stdout: "ready\n"}, holder.wait())
}

func TestAForcedChangeGoesOnWithoutAMajority(t *testing.T) {
	s := newBareSite(t, cluster.Config{})
	app := s.with("REDLOCK_RESTART_GUARD=1s")
	app.ok("init")
	s.killMajority()
	s.fails(69, "no quorum", "nodes", "set", s.list("C"))
	s.ok("nodes", "set", "--force", s.list("C"))
	app.listing("C").ok("run", "a", "true")
}

func TestAPasswordIsReadOnceFromAPipe(t *testing.T) {
	s := newSite(t)
	s.onAll("CONFIG", "SET", "requirepass", "secret")
	p := s.start("revoke", "--password-file", os.Stdin.Name(), "a")
	_, err := p.stdin.Write([]byte("secret\n"))
	require.NoError(t, err)
	require.Contains(t, p.wait().stderr, "not held")
}
