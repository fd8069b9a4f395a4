//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/cluster"
)

// awaitOnAll waits for the nodes that a grant did not wait for.
func (s *site) awaitOnAll(key string) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		for _, node := range s.nodes {
			reply, err := node.Do(s.t.Context(), "EXISTS", key)
			require.NoError(c, err)
			require.EqualValues(c, 1, reply.Int)
		}
	})
}

func TestDoctorCountsTheFailuresLeft(t *testing.T) {
	s := newSite(t)
	require.Contains(t, s.ok("doctor"), "survives 1 more failure.")
	info, err := s.nodes[0].Info(t.Context(), "server")
	require.NoError(t, err)
	report := decode[struct {
		Spare int
		Nodes []struct {
			Addr, State, Version, Role, Identity string
			Policy                               string  `json:"eviction_policy"`
			Latency                              float64 `json:"latency_ms"`
		}
	}](t, s.ok("doctor", "--json"))
	n := report.Nodes[0]
	require.Equal(t, []string{s.addrs[0], "voting", "master", info["run_id"], "noeviction"}, []string{n.Addr, n.State, n.Role, n.Identity, n.Policy})
	require.NotEmpty(t, n.Version)
	require.Positive(t, n.Latency)
	require.Equal(t, 1, report.Spare)

	require.NoError(t, s.nodes[0].Kill())
	require.Regexp(t, `(?s)down.*no more failures`, s.ok("doctor"))
	s.fails(1, "not every node", "doctor", "--wait=0.1")
	require.NoError(t, s.nodes[1].Kill())
	s.fails(69, "No lock can be taken", "doctor", "--wait", "0.1")
}

func TestDoctorWaitsOutARestart(t *testing.T) {
	s := newSite(t, "REDLOCK_RESTART_GUARD=1s")
	require.NoError(t, s.nodes[2].Kill())
	doctor := s.start("doctor", "--wait")
	require.NoError(t, s.nodes[2].Start(t.Context()))
	r := doctor.wait()
	require.Zero(t, r.code)
	require.Contains(t, r.stdout, "Voting: 3 of 3")
}

func TestDoctorFindsAWrongClock(t *testing.T) {
	s := newBareSite(t, cluster.Config{FakeClock: true})
	require.NoError(t, s.nodes[1].StepClock(t.Context(), 2*defaultPeriod))
	s.ok("init")
	text := s.ok("doctor")
	require.Contains(t, text, s.addrs[1]+": its clock is")
	require.Equal(t, 1, strings.Count(text, "NTP"))
}

type listed struct {
	Name    string
	Held    bool
	Holders []struct {
		Owner, Label, Mode string
		Holds              int
		TTL                float64 `json:"ttl_ms"`
		Nodes              []string
	}
}

func TestList(t *testing.T) {
	s := newSite(t)
	require.Empty(t, s.ok("list"))
	require.Equal(t, "[]\n", s.ok("list", "--json"))
	s.hold("--label", "nightly", "job:1")
	s.hold("-s", "other")
	s.onAll("HSET", "job:data", "not", "a lock")
	s.awaitOnAll("job:1")

	locks := decode[[]listed](t, s.ok("list", "job:", "--json"))
	require.Len(t, locks, 1)
	h := locks[0].Holders[0]
	require.True(t, locks[0].Held)
	require.Equal(t, []string{"job:1", "nightly", "exclusive"}, []string{locks[0].Name, h.Label, h.Mode})
	require.Equal(t, s.addrs, h.Nodes)
	require.Equal(t, 1, h.Holds)
	require.True(t, 1000 < h.TTL && h.TTL <= 30_000, "the TTL is in milliseconds: %v", h.TTL)

	require.Regexp(t, `\njob:1 +\S+ +nightly +exclusive +1 .* 3 +\d{16}\nother +\S+ +sh +shared `, s.ok("list"))
	require.Contains(t, s.ok("list", "--prefix", "job:"), "\n1 ")
	require.Contains(t, s.ok("list", "--older-than", "1ms"), "job:1")
	require.Empty(t, s.ok("list", "--older-than", "1h"))
	require.Empty(t, s.ok("list", "*"))
}

func TestInspectShowsEachNode(t *testing.T) {
	s := newSite(t)
	require.Contains(t, s.ok("inspect", "a"), `"a" is free`)
	s.onAll("SET", "data", "1")
	require.Contains(t, s.ok("inspect", "data"), "not a lock")
	s.fails(64, "left alone", "revoke", "data")

	s.hold("--label", "mine", "a")
	s.awaitOnAll("a")
	require.NoError(t, s.nodes[2].Kill())
	text := s.ok("inspect", "a")
	require.Contains(t, text, `"a" is held`)
	require.Regexp(t, s.addrs[0]+` +\S+ +mine`, text)
	require.Regexp(t, s.addrs[2]+` .*refused`, text)
}

func TestNamesAndLabelsStayText(t *testing.T) {
	s := newSite(t)
	const hostile = "é\x1b[2J\n\tforged\u202e"
	s.hold("--label", hostile, hostile)
	require.Equal(t, hostile, decode[[]listed](t, s.ok("list", "--json"))[0].Name)
	for _, args := range [][]string{{"list"}, {"inspect", hostile}, {"run", "--verbose", "-n", hostile, "--", "true"}, {"revoke", hostile}} {
		r := s.run(args...)
		require.Contains(t, r.stdout+r.stderr, `é\x1b[2J\n\tforged\u202e`, args)
		require.NotRegexp(t, "[\x1b\t\u202e]", r.stdout+r.stderr, args)
	}
}

func TestJSONKeepsNamesThatAreNotUTF8Distinct(t *testing.T) {
	s := newSite(t)
	s.hold("a\xfe")
	s.hold("a\xff")
	type named struct {
		Name  string
		Bytes []byte `json:"name_base64"`
	}
	want := []named{{`"a\xfe"`, []byte("a\xfe")}, {`"a\xff"`, []byte("a\xff")}}
	require.Equal(t, want, decode[[]named](t, s.ok("list", "--json")))
	require.Equal(t, want[1], decode[named](t, s.ok("inspect", "--json", "a\xff")))
}
