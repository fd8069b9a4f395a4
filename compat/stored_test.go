//go:build unix

package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

// longGuard outlasts every test, so any wait for it is a failure.
const longGuard = time.Hour

// bothWays runs test as an upgrade, and as the way back.
func bothWays(t *testing.T, test func(s *site, from, to version)) {
	t.Helper()
	t.Parallel()
	t.Run("upgrade", func(t *testing.T) { test(newSite(t, released, longGuard), released, today) })
	t.Run("going back", func(t *testing.T) { test(newSite(t, today, longGuard), today, released) })
}

// A listing is what both releases say of a lock.
type listing struct {
	Name    string
	Held    bool
	Holders []struct {
		Owner, Label, Mode     string
		Permit, Permits, Holds int
		Revoked                bool
		Nodes                  []string
	}
}

func TestStoredLocksAreReadWhole(t *testing.T) {
	bothWays(t, func(s *site, from, to version) {
		var holders []holder
		for _, line := range [][]string{{"--label", "é = two words", "one"}, {"-s", "readers"}, {"-s", "readers"}, {"--permits", "2", "pool"}} {
			h, _ := s.hold(from, line...)
			holders = append(holders, h)
		}
		s.ok(from, "run", "--min-hold", "1h", "nightly", "--", "true")
		s.hold(from, "revoked")
		s.ok(from, "revoke", "revoked")

		s.eventually(func(c *assert.CollectT) {
			want := decode[[]listing](c, s.ok(from, "list", "--json"))
			require.Len(c, want, 5)
			got := decode[[]listing](c, s.ok(to, "list", "--json"))
			require.Len(c, got, 5)
			for i, lock := range want {
				require.Equal(c, lock.Name, got[i].Name)
				require.Equal(c, lock.Held, got[i].Held)
				require.ElementsMatch(c, lock.Holders, got[i].Holders)
			}
		})
		for _, name := range []string{"one", "readers", "nightly", "revoked"} {
			s.requireBusy(to, name)
		}
		s.ok(to, "run", "-n", "-s", "readers", "--", "true")
		s.hold(to, "-n", "--permits", "2", "pool")
		s.requireBusy(to, "--permits", "2", "pool")
		s.exits(64, to, "run", "-n", "--permits", "3", "pool", "--", "true")
		for _, h := range holders {
			h.stop()
		}
	})
}

func TestAQueueKeepsItsOrder(t *testing.T) {
	bothWays(t, func(s *site, from, to version) {
		current, token := s.hold(from, "a")
		var waiters []holder
		for _, v := range []version{from, to, from, to} {
			waiters = append(waiters, s.queue(v, "--fair", "a"))
			s.eventually(func(c *assert.CollectT) {
				found := decode[struct {
					Nodes []struct{ Waiters []struct{ Fair bool } }
				}](c, s.ok(to, "inspect", "--json", "a"))
				for _, node := range found.Nodes {
					require.Len(c, node.Waiters, len(waiters))
					require.True(c, node.Waiters[0].Fair)
				}
			})
		}
		// A waiter that came out of turn would keep the lock, and the next token would never come.
		for _, next := range waiters {
			current.stop()
			earlier := token
			current, token = next, next.awaitToken()
			require.Greater(s, token, earlier)
		}
	})
}

func TestTheFenceIsHeeded(t *testing.T) {
	bothWays(t, func(s *site, from, to version) {
		// The fence is put ahead of every clock, so that only reading it gives a higher token.
		ahead := s.token(from) + longGuard.Microseconds()*3/4
		for _, node := range s.nodes {
			for _, bucket := range chaostest.Do(s, node, "HKEYS", "__redlock__:fence").Strings() {
				chaostest.Do(s, node, "HSET", "__redlock__:fence", bucket, strconv.FormatInt(ahead, 10))
			}
		}
		token := s.token(to)
		require.Greater(s, token, ahead)
		require.Greater(s, s.token(from), token)
	})
}

func TestARolloutCostsNoWaitAndNoLease(t *testing.T) {
	bothWays(t, func(s *site, from, to version) {
		earlier, _ := s.hold(from, "--ttl", "3", "earlier")
		token := s.token(from)
		later, _ := s.hold(to, "--ttl", "3", "-w", "5", "later")
		require.Greater(s, s.token(to), token)
		// Both leases outlast their TTL, so each has been renewed beside the other release.
		s.exits(1, to, "run", "-w", "3.5", "earlier", "--", "true")
		s.requireBusy(from, "later")
		earlier.stop()
		later.stop()
		require.Contains(s, s.ok(from, "doctor"), "Voting: 3 of 3")
		require.Contains(s, s.ok(to, "doctor"), "Voting: 3 of 3")
	})
}

func TestBothReleasesWaitOutARestartThatTheOtherSawFirst(t *testing.T) {
	bothWays(t, func(s *site, from, to version) {
		s.token(to)
		for _, node := range s.nodes[:2] {
			require.NoError(s, node.Start(s.Context()))
		}
		for _, v := range []version{from, to, from} {
			s.exits(69, v, "run", "-w", "0.3", "a", "--", "true")
		}
	})
}

func TestTheFirstReleaseRespectsATicket(t *testing.T) {
	s := newSite(t, released, longGuard)
	ticket := s.ok(today, "acquire", "--ttl", "1h", "a")
	s.requireBusy(released, "a")
	s.ok(today, "release", ticket)
	s.token(released)
}

// A backup gives a node a new replication id. The first release takes that for a restart, once.
func TestTheReleasesAgreeOnTheMarkerAfterABackup(t *testing.T) {
	cli, err := exec.LookPath("redis-cli")
	if err != nil {
		t.Skip(err)
	}
	s := newSite(t, released, 3*time.Second)
	node := s.nodes[0]
	field := func(name string) string { return chaostest.Do(s, node, "HGET", "__redlock__:node", name).Text }
	old, _ := s.hold(released, "old")
	current, _ := s.hold(today, "new")
	identity, id := field("identity"), field("id")
	require.NotEmpty(t, id)

	chaostest.Do(s, node, "CONFIG", "SET", "repl-diskless-sync-delay", "0")
	backup := exec.CommandContext(t.Context(), cli, "-p", strconv.Itoa(node.Port()), "--rdb", filepath.Join(t.TempDir(), "backup.rdb"))
	backup.Env = []string{"PATH=" + os.Getenv("PATH")} // It is to get no password of the user's.
	require.NoError(t, backup.Run())
	s.token(released)
	s.token(today)
	require.NotEqual(t, identity, field("identity"))
	votesFrom := field("votes_from_us")

	for range 3 {
		s.token(released)
		s.token(today)
	}
	s.ok(released, "doctor", "--wait=20s")
	s.ok(today, "doctor", "--wait=20s")
	require.Equal(t, []string{id, votesFrom}, []string{field("id"), field("votes_from_us")})
	old.stop()
	current.stop()
}
