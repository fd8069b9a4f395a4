package main

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

func TestMain(m *testing.M) {
	serveProxy()
	m.Run()
}

func TestTableComparesUsWithTheChosenPeer(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	var out, verdicts strings.Builder
	s := parseFlags([]string{"-rows", "core/serial", "-contenders", "quorumlock|pipelined", "-rounds", "1", "-duration", "500ms"})
	require.NoError(t, measureAll(t.Context(), s, &out, &verdicts))
	require.Regexp(t, `1 goroutine \| lock\+unlock a second \| [\d,]+ \| [\d,]+ \| [\d.]+x \| redsync on (rueidis|go-redis) pipelined.* \| 0 / 0 \|`, out.String())
	require.NotRegexp(t, `(?i)target|\bmet\b`, out.String())
	require.Regexp(t, `^(met|MISSED) +core/serial: .* the target is 0.85\n$`, verdicts.String())
}

func TestEveryKindOfLockRunsOnAJitteryLink(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	var out strings.Builder
	s := parseFlags([]string{"-rows", "fleet/jitter/.*/10$|net/.*-node", "-duration", "500ms"})
	require.NoError(t, measureAll(t.Context(), s, &out, io.Discard))
	require.Equal(t, 7, strings.Count(out.String(), "| 0 / - |"), out.String())
}

func TestVerdictsFollowTheDirectionOfEachMetric(t *testing.T) {
	with := func(r readings) *entrant { return &entrant{runs: []readings{r}} }
	j := judge{ours: map[string]*entrant{"small": with(readings{rate: 100})}}
	j.add(row{id: "large", figures: []figure{
		better(rate, 2), better(p99Wait, 2), shareOf("small", rate, 0.5), shareOf("left out", rate, 1), within(lost, 0), shown(rate),
	}}, outcome{ours: with(readings{rate: 40, p99Wait: 4}), peers: []*entrant{with(readings{rate: 20, p99Wait: 2})}})
	require.Equal(t, []string{
		"met    large: lock+unlock a second: 2.00 times as good as the peer; the target is 2",
		"MISSED large: p99 wait, ms: 0.50 times as good as the peer; the target is 2",
		"MISSED large: lock+unlock a second: 0.40 times as good as small; the target is 0.5",
		"met    large: locks lost: 0; the target is 0",
	}, j.verdicts)
}

// noLock grants everything at once.
type noLock struct{}

func (noLock) Lock(context.Context, string) (held, error) { return noLock{}, nil }
func (noLock) Unlock(context.Context) error               { return nil }
func (noLock) Close() error                               { return nil }

func TestWorkloadsCatchALockThatDoesNotExclude(t *testing.T) {
	for name, work := range map[string]workload{"traffic": oneName.measure, "handoff": handoff} {
		t.Run(name, func(t *testing.T) {
			r := &run{site: new(site), span: time.Second, faults: new(faults), contender: contender{
				open: func(context.Context, *site, needs) (client, error) { return noLock{}, nil },
			}}
			_, err := work(t.Context(), r)
			require.NoError(t, err)
			require.ErrorIs(t, r.faults.first, errOverlap)
		})
	}
}

func TestFinalistsAreTheBestAtEachRelativeTarget(t *testing.T) {
	peer := func(name string, r readings) *entrant {
		return &entrant{name: name, runs: []readings{r}}
	}
	chosen := finalists([]*entrant{
		peer("steady", readings{rate: 1, p99Wait: 5, growth: 5}),
		peer("fast", readings{rate: 9, p99Wait: 9, growth: 9}),
		peer("prompt", readings{rate: 5, p99Wait: 1, growth: 9}),
	}, []figure{better(rate, 1), better(p99Wait, 1), shown(growth)}, 1)
	require.Len(t, chosen, 2)
	require.Equal(t, []string{"fast", "prompt"}, []string{chosen[0].name, chosen[1].name})
}
