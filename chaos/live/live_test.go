package live

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

func TestMain(m *testing.M) {
	chaos.Serve(scenario.Drivers())
	goleak.VerifyTestMain(m)
}

// The sides of free play.
const plain, quorum = 0, 1

// user works a playground through its API.
type user struct {
	*Playground
	t       *testing.T
	handler http.Handler
}

func start(t *testing.T, config Config) user {
	t.Helper()
	chaostest.Need(t, chaostest.Redis)
	p, err := Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { p.Close() })
	return user{p, t, p.Handler()}
}

func (u user) call(method, path, body string) (status int, answer string) {
	response := httptest.NewRecorder()
	u.handler.ServeHTTP(response, httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body)))
	return response.Code, response.Body.String()
}

func (u user) must(method, path, body string) string {
	u.t.Helper()
	status, answer := u.call(method, path, body)
	require.Equal(u.t, http.StatusOK, status, "%s %s %s: %s", method, path, body, answer)
	return answer
}

func (u user) strike(side, kind, client, node string) (undo func()) {
	u.t.Helper()
	var struck fault
	answer := u.must("POST", "/api/faults", fmt.Sprintf(`{"side":%q,"kind":%q,"client":%q,"node":%q}`, side, kind, client, node))
	require.NoError(u.t, json.Unmarshal([]byte(answer), &struck))
	return func() { u.must("DELETE", fmt.Sprint("/api/faults/", struck.ID), "") }
}

func (u user) await(what string, done func(pageState) bool) pageState {
	u.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		var s pageState
		answer := u.must("GET", "/api/state", "")
		require.NoError(u.t, json.Unmarshal([]byte(answer), &s))
		if done(s) {
			u.must("GET", "/board", "")
			return s
		}
		require.True(u.t, time.Now().Before(deadline), "waiting for %s: %s", what, answer)
	}
}

func (u user) awaitRole(side, node int, role history.Role) pageState {
	u.t.Helper()
	return u.await(fmt.Sprint("node ", node, " to be ", role), func(s pageState) bool { return s.Sides[side].Nodes[node].Role == role })
}

func has(side sideState, kind check.Kind) bool {
	return slices.ContainsFunc(side.Violations, func(v check.Violation) bool { return v.Kind == kind })
}

func TestFaultsStrikeAndAreUndone(t *testing.T) {
	t.Parallel()
	u := start(t, Config{TTL: time.Second})

	u.strike(" Quorum", "FREEZE ", "", "Node-0")
	u.awaitRole(quorum, 0, history.Silent)
	revive := u.strike("quorum", "kill", "", "0")
	require.Len(t, u.awaitRole(quorum, 0, history.Down).Sides[quorum].Faults, 1, "the kill has replaced the freeze")
	revive()
	u.strike("quorum", "flush", "", "1")
	u.await("the guards", func(s pageState) bool {
		nodes := s.Sides[quorum].Nodes
		return nodes[0].Guard > 0 && !nodes[0].Votes && nodes[1].Guard > 0 && nodes[2].Votes
	})

	// The three nodes that still vote are all needed, so a holder that is cut from one loses its turn.
	u.strike("quorum", "cut", "a", "2")
	u.await("B to sell alone", func(s pageState) bool {
		writes := s.Sides[quorum].Store.Writes
		return len(writes) > 1 && writes[0].Client == "B" && writes[1].Client == "B" && s.Sides[quorum].Clients[0].Links[2].Fault == "cut"
	})
	u.must("DELETE", "/api/faults", "")
	u.await("A to hold", func(s pageState) bool { return slices.Contains(s.Sides[quorum].Holders, "A") })

	for range 2 {
		u.strike("plain", "kill", "", "sentinel")
		u.awaitRole(plain, 2, history.Down)
		u.strike("plain", "restart", "", "sentinel")
		u.awaitRole(plain, 2, history.Sentinel)
	}

	for body, want := range map[string]string{
		`{"side":"left","kind":"kill","node":"0"}`:                             `400 no side`,
		`{"side":"plain","kind":"kill","node":"0"}`:                            `400 no node`,
		`{"side":"plain","kind":"pause","client":"Z"}`:                         `400 no client`,
		`{"side":"plain","kind":"cut","node":"master"}`:                        `400 does not fit`,
		`{"side":"quorum","kind":"slow","client":"A","node":"1","delayMs":-1}`: `400 delayMs`,
		`{"side":"plain","kind":"flush","node":"sentinel"}`:                    `409 only a master`,
		`{"side":"quorum","kind":"lag","node":"1"}`:                            `409 only the replica`,
		`{"nodes":[1]}`:                `400 unknown field`,
		strings.Repeat(" ", maxBody+1): `400 too large`,
	} {
		status, answer := u.call("POST", "/api/faults", body)
		require.Equal(t, want[:3], fmt.Sprint(status), answer)
		require.Contains(t, answer, want[4:])
	}
}

func TestSpareLinksCarryAService(t *testing.T) {
	t.Parallel()
	u := start(t, Config{})
	conn, err := net.Dial("tcp", u.state().Sides[quorum].Spare[4].Addr)
	require.NoError(t, err)
	defer conn.Close()
	answered := func(within time.Duration) bool {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(within)))
		_, err := conn.Read(make([]byte, 64))
		return err == nil
	}

	heal := u.strike("quorum", "cut", "spare", "4")
	fmt.Fprint(conn, "SET <b>mine</b> x EX 600\r\n")
	require.False(t, answered(200*time.Millisecond))
	heal()
	require.True(t, answered(time.Minute))
	u.await("the key", func(s pageState) bool {
		return slices.ContainsFunc(s.Sides[quorum].Nodes[4].Keys, func(k keyState) bool { return k.Name == "<b>mine</b>" && k.Client == "" })
	})
}

func TestKillsFromOutsideAreFaults(t *testing.T) {
	t.Parallel()
	u := start(t, Config{})
	before := u.state().Sides[quorum]
	require.NoError(t, syscall.Kill(before.Clients[0].Pid, syscall.SIGKILL))
	require.NoError(t, syscall.Kill(u.sides()[quorum].up().Nodes()[3].Pid(), syscall.SIGKILL))
	u.await("both deaths", func(s pageState) bool {
		return s.Sides[quorum].Clients[0].Status == dead && s.Sides[quorum].Nodes[3].Fault == "killed from outside"
	})
	require.Contains(t, u.must("GET", "/board", ""), "node 3 at ")

	u.strike("quorum", "restart", "A", "")
	u.strike("quorum", "restart", "", "3")
	after := u.await("both to be back", func(s pageState) bool {
		return s.Sides[quorum].Clients[0].Status != dead && s.Sides[quorum].Nodes[3].Guarded
	}).Sides[quorum]

	u.Close()
	require.ErrorIs(t, syscall.Kill(after.Clients[0].Pid, 0), syscall.ESRCH)
	for _, addr := range []string{after.Nodes[3].Addr, after.Spare[0].Addr} {
		_, err := net.Dial("tcp", addr)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
	}
}

func TestASideWhoseStoreDiesStopsAndStartsOver(t *testing.T) {
	t.Parallel()
	u := start(t, Config{TTL: time.Second})
	conn, err := net.Dial("tcp", u.sides()[plain].up().Store().Addr)
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "SHUTDOWN NOSAVE\r\n")

	s := u.await("the side to stop", func(s pageState) bool { return !s.Sides[plain].Ready })
	require.Contains(t, s.Sides[plain].Error, "store")
	require.True(t, s.Sides[quorum].Ready)
	u.must("POST", "/api/reset", "")
	u.await("a sale", func(s pageState) bool { return s.Sides[plain].Ready && s.Sides[plain].Store.Sold > 0 })
}

func TestAViolationOutlastsTheHistoryThatShowedIt(t *testing.T) {
	t.Parallel()
	const memory = time.Second
	u := start(t, Config{TTL: time.Second, Memory: memory})

	// Each side's holder sleeps through its lease. Only the store that checks tokens is unharmed.
	for i, id := range []string{"plain", "quorum"} {
		for try, caught := 0, false; !caught; try++ {
			require.Less(t, try, 10, "the pause has never come between a read and a write")
			u.await("A to begin", func(s pageState) bool { return s.Sides[i].Clients[0].Valid > 700 })
			resume := u.strike(id, "pause", "A", "")
			paused := u.state().Sides[i]
			u.await("B to sell", func(s pageState) bool { return s.Sides[i].Store.Sold > paused.Store.Sold+1 })
			resume()
			u.await("A to go on", func(s pageState) bool { return s.Sides[i].Clients[0].Status != expired })
			side := u.state().Sides[i]
			caught = has(side, check.LostUpdate) || slices.ContainsFunc(side.Store.Writes, func(w writeState) bool { return w.Refused })
		}
	}
	// A busy machine could pause them again.
	u.strike("plain", "kill", "A", "")
	u.strike("plain", "kill", "B", "")
	end := u.sides()[plain].up().Now()
	u.await("the history to move on", func(pageState) bool { return u.sides()[plain].up().History().From > end })
	s := u.state()
	require.True(t, has(s.Sides[plain], check.LostUpdate))
	require.Positive(t, s.Sides[plain].Store.Lost())
	require.Empty(t, s.Sides[quorum].Violations)
	require.Zero(t, s.Sides[quorum].Store.Lost())
	u.must("DELETE", "/api/alarms", "")
	require.Empty(t, u.state().Sides[plain].Violations)

	runs := u.Close()[0].Runs
	require.Len(t, runs, 3)
	require.Contains(t, runs[0].Result.Kinds(), check.LostUpdate)
	for _, run := range runs[1:] {
		h := run.History
		require.Empty(t, run.Result.Violations)
		require.False(t, slices.ContainsFunc(h.Leases, func(l history.Lease) bool { return l.Done < h.From }))
		require.False(t, slices.ContainsFunc(h.Keys, func(k history.Key) bool { return k.End < h.From }))
	}
}

// The failover tour is played in a browser, by lab/browser.
func TestToursEndAsTheirScenariosPredict(t *testing.T) {
	t.Parallel()
	for _, name := range tours[1:] {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "clock-jump" {
				chaostest.Need(t, chaostest.Faketime)
			}
			u := start(t, Config{TTL: 2 * time.Second})
			u.must("POST", "/api/tour", fmt.Sprintf(`{"name":%q}`, strings.ToUpper(name)))
			for u.await("a step", func(s pageState) bool { return s.Tour.Status != playing }).Tour.Status == paused {
				u.must("POST", "/api/tour/next", "")
			}
			if name == "clock-jump" {
				// A node that is slow to answer shows as silent, with no clock.
				u.await("the clock to be ahead", func(s pageState) bool { return s.Tour.Sides[0].Nodes[0].Ahead == 10 })
			}
			status, _ := u.call("POST", "/api/tour/next", "")
			require.Equal(t, http.StatusConflict, status)
			played := u.Close()[0]
			require.Equal(t, name, played.Scenario)
			require.Len(t, played.Runs, 2)
			for _, run := range played.Runs {
				// On a busy machine the first of two holders may run out of time before it writes.
				if slices.Contains(run.Expect, check.Overlap) {
					require.Contains(t, run.Result.Kinds(), check.Overlap, run.Name)
					require.Subset(t, run.Expect, run.Result.Kinds(), run.Name)
					continue
				}
				require.Equal(t, scenario.AsPredicted, run.Status, "%s: %s %s", run.Name, run.Result.Why, run.Finding)
			}
		})
	}
}
