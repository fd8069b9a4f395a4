package scenario

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/docker"
	"github.com/quorumlock/quorumlock/chaos/history"
)

func TestMain(m *testing.M) {
	chaostest.RunMoreAtOnce()
	chaos.Serve(Drivers())
	goleak.VerifyTestMain(m)
}

func assertAsPredicted(t *testing.T, outcome Outcome) {
	t.Helper()
	require.NotEmpty(t, outcome.Runs)
	for _, run := range outcome.Runs {
		t.Logf("%s: lag %v. %s", run.Name, ms(run.Lag), run.Caveat())
		assert.Equal(t, AsPredicted, run.Status, "%s: %s%s\n%+v", run.Name, run.Error, run.Finding, run.Result)
	}
}

func TestScenariosEndAsPredicted(t *testing.T) {
	t.Parallel()
	for _, s := range All() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			chaostest.Need(t, chaostest.Redis)
			if s.Setups[0].Stage.Cluster.FakeClock {
				chaostest.Need(t, chaostest.Faketime)
			}
			assertAsPredicted(t, s.Play(t.Context(), nil))
		})
	}
}

func TestAnEvenNumberOfNodesNeedsTwoRestarts(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	s, _ := Options{Nodes: 4}.Named("restart")
	s.Setups = s.Setups[:1]
	outcome := s.Play(t.Context(), nil)
	assertAsPredicted(t, outcome)
	require.Equal(t, []string{"node 1", "node 2"}, outcome.Runs[0].History.Faults[2].Nodes)
}

func TestARunThatTimesOutKeepsItsHistory(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	run := Setup{
		Stage: chaos.Config{Driver: SingleDriver, TTL: time.Hour, Nodes: 1}, Timeout: 4 * time.Second,
		Script: func(s *chaos.Stage) { s.Clients[0].Lock(stock); s.Clients[1].Lock(stock) },
	}.play(t.Context(), nil)
	require.Equal(t, Broken, run.Status)
	require.Contains(t, run.Error, `after 4s; it was waiting for B to lock "stock"`)
	require.Len(t, run.History.Leases, 1)
	require.Equal(t, check.Inconclusive, run.Result.Verdict)
}

func TestFailoverInContainers(t *testing.T) {
	chaostest.Need(t, chaostest.Docker)
	backend, err := docker.New(t.Context())
	require.NoError(t, err)
	assertAsPredicted(t, All()[0].Play(t.Context(), backend))
}

func TestShortSoak(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	var progress []SoakProgress
	outcome := Soak{Seed: 1, Duration: MinSoak, Progress: func(p SoakProgress) { progress = append(progress, p) }}.Play(t.Context())
	assertAsPredicted(t, outcome)
	require.Len(t, progress, 1)

	h := outcome.Runs[0].History
	require.NotNil(t, h.Terms)
	require.Len(t, h.Calms, 4+len(Requests()))
	for kind, is := range map[string]func(history.Lease) bool{
		"shared":   func(l history.Lease) bool { return l.Shared },
		"permit":   func(l history.Lease) bool { return l.Permits > 0 },
		"labelled": func(l history.Lease) bool { return l.Label != "" && l.Deadline > 0 },
		"several":  func(l history.Lease) bool { return len(l.Names) > 1 },
	} {
		require.True(t, slices.ContainsFunc(h.Leases, is), kind)
	}
	require.False(t, slices.ContainsFunc(h.Leases, func(l history.Lease) bool { return l.Token <= 0 }))
}

func TestOnlyThePredictedHistoryPasses(t *testing.T) {
	lease := func(from, to time.Duration) history.Lease {
		return history.Lease{Names: stock.Names, Granted: from, End: to}
	}
	safe := history.History{Leases: []history.Lease{lease(0, 1), lease(1, 2)}}
	broken := history.History{Leases: []history.Lease{lease(0, 2), lease(1, 2)}}
	overlap := []check.Kind{check.Overlap}
	for name, c := range map[string]struct {
		setup   Setup
		history history.History
		want    Status
	}{
		"safe":                  {Setup{}, safe, AsPredicted},
		"broken":                {Setup{Expect: overlap}, broken, AsPredicted},
		"broken by surprise":    {Setup{}, broken, NotAsPredicted},
		"safe by surprise":      {Setup{Expect: overlap}, safe, NotAsPredicted},
		"less broken than told": {Setup{Expect: twoHolders}, broken, NotAsPredicted},
		"nothing happened":      {Setup{}, history.History{}, NotAsPredicted},
		"broken with no fault":  {Setup{Expect: overlap, Minimum: aHandover}, broken, NotAsPredicted},
		"measured otherwise":    {Setup{Measure: measureHandover}, safe, NotAsPredicted},
	} {
		require.Equal(t, c.want, c.setup.Judge(c.history).Status, name)
	}
}

func TestLagNeverExcusesABrokenGuarantee(t *testing.T) {
	run := func(lag time.Duration, kind check.Kind) Run {
		return Run{Status: NotAsPredicted, Lag: lag, Result: &check.Result{Violations: []check.Violation{{Kind: kind}}}}
	}
	plain := Setup{}
	require.True(t, plain.spoiled(run(defaultTTL, check.LostUpdate)))
	require.False(t, plain.spoiled(run(maxLag, check.LostUpdate)))
	require.False(t, Setup{Stage: fenced(plain.Stage)}.spoiled(run(defaultTTL, check.LostUpdate)))
	for _, kind := range []check.Kind{check.Overlap, check.TokenOrder, check.BadPermit} {
		require.False(t, plain.spoiled(run(defaultTTL, kind)), kind)
	}
}

func TestRoundsFollowFromTheirSeed(t *testing.T) {
	require.Equal(t, Soak{}.draw(7, RoundLength, true), Soak{}.draw(7, RoundLength, true))
	require.NotEqual(t, Soak{}.draw(7, RoundLength, true).Schedule, Soak{}.draw(8, RoundLength, true).Schedule)
}

func TestRoundsAreBusyAndStayInsideTheGuarantees(t *testing.T) {
	kinds, longest := map[chaos.FaultKind]bool{}, time.Duration(0)
	for seed := range uint64(500) {
		for _, length := range []time.Duration{MinSoak, RoundLength} {
			r := Soak{}.draw(seed, length, seed%2 == 0)
			require.NoError(t, r.Validate())
			require.GreaterOrEqual(t, len(r.Schedule), int(length.Seconds())/2, "seed %d", seed)
			require.Less(t, 2*len(r.DownAtEnd), r.Nodes)
			require.Less(t, int64(r.TTL/minGap+1)*int64(clockStep), int64(r.TTL/100+2*time.Millisecond))
			setBack := map[int]time.Duration{}
			for i, p := range r.Schedule {
				kinds[p.Kind], longest = true, max(longest, p.End-p.Start)
				if slices.Contains(forgetting, p.Kind) {
					require.Zero(t, r.Spares, "the roster must be remembered, seed %d", seed)
					require.False(t, r.Init && slices.Contains(p.Nodes, 0), "Init needs a node that votes, seed %d", seed)
				}
				for _, node := range p.Nodes {
					setBack[node] -= min(p.By, 0)
					require.Less(t, setBack[node], r.TTL/2, "seed %d", seed)
				}
				if i > 0 && p.Start-r.Schedule[i-1].Start < minGap || p.Kind == chaos.StepClock && !r.FakeClock {
					require.Fail(t, fmt.Sprintf("seed %d has the fault %+v", seed, p))
				}
			}
		}
	}
	require.Len(t, kinds, len(SoakFaults()))
	require.Greater(t, longest, 5*time.Second)
}

func TestAnotherLockGetsOnlyFaultsThatItCanTake(t *testing.T) {
	other := &Subject{Stage: func(time.Duration) chaos.Config { return chaos.Config{} }, Clients: 2}
	for _, faults := range [][]chaos.FaultKind{nil, {chaos.Cut, chaos.Resize}} {
		r := Soak{Subject: other, Faults: faults}.draw(1, RoundLength, true)
		require.False(t, r.Timely || r.Init)
		require.NotEmpty(t, r.Schedule)
		for _, p := range r.Schedule {
			require.Contains(t, commonFaults, p.Kind)
		}
	}
}

func TestWorkGoesOnAcrossTheFailoverOfEachReplicatedNode(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	round := Round{
		Length: 4 * time.Second, Nodes: 1, Clients: 2, TTL: time.Second, Replicated: true, Timely: true, Calm: 30 * time.Second,
		Workload: chaos.Workload{Requests: []chaos.Request{stock}, Workers: 1},
	}
	for _, kind := range failovers {
		round.Schedule = append(round.Schedule, chaos.Planned{Kind: kind, Start: time.Second / 2, End: round.Length})
	}
	outcome := Soak{}.Replay(t.Context(), round)
	if run := outcome.Runs[0]; run.Status == NotRun || runtime.GOOS != "linux" {
		t.Skip(run.Error)
	}
	assertAsPredicted(t, outcome)
	require.NotNil(t, outcome.Runs[0].Result)
	require.Equal(t, len(failovers), outcome.Runs[0].Result.Faults)
}

func TestATicketGoesToOneOfItsHeirs(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	stage := QuorumStage(time.Minute)
	stage.Nodes, stage.Timely = 3, true
	run := Setup{Stage: stage, Script: func(s *chaos.Stage) {
		resume, ok := s.Clients[0].Lock(stock).HandOver(s.TTL())
		assert.True(t, ok)
		assert.False(t, s.Clients[1].Ask(chaos.Request{Names: stock.Names, Timed: true, Wait: time.Millisecond}).Granted())
		assert.True(t, s.Clients[1].Ask(resume).Sell())
		assert.False(t, s.Clients[0].Ask(resume).Granted())
	}}.play(t.Context(), nil)
	assertAsPredicted(t, Outcome{Runs: []Run{run}})
	h := run.History
	require.Len(t, h.Handovers, 1)
	require.Equal(t, h.Handovers[0].Ticket, h.Leases[1].Ticket)
	require.NotEmpty(t, h.Waits[0].Excuse)
	require.Equal(t, history.Spent, h.Waits[1].Excuse)
}
