package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

func TestTableComparesUsWithTheChosenPeer(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	var out strings.Builder
	s := parseFlags([]string{"-rows", "core/serial", "-contenders", "quorumlock|pipelined", "-rounds", "1", "-duration", "500ms"})
	require.NoError(t, measureAll(t.Context(), s, &out))
	require.Regexp(t, `1 goroutine \| lock\+unlock a second \| [\d,]+ \| [\d,]+ \| [\d.]+x \| ≥ 1x \| (yes|no) \| redsync on rueidis pipelined.* \| 0 / 0 \|`, out.String())
}

// noLock grants everything at once.
type noLock struct{}

func (noLock) Lock(context.Context, string) (held, error) { return noLock{}, nil }
func (noLock) Unlock(context.Context) error               { return nil }
func (noLock) Close() error                               { return nil }

func TestWorkloadsCatchALockThatDoesNotExclude(t *testing.T) {
	for name, work := range map[string]workload{"traffic": oneName.measure, "handoff": handoff} {
		t.Run(name, func(t *testing.T) {
			r := &run{span: time.Second, faults: new(faults), contender: contender{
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
		return &entrant{contender: contender{name: name}, runs: []readings{r}}
	}
	chosen := finalists([]*entrant{
		peer("steady", readings{rate: 1, p99Wait: 5, longestWait: 5}),
		peer("fast", readings{rate: 9, p99Wait: 9, longestWait: 9}),
		peer("prompt", readings{rate: 5, p99Wait: 1, longestWait: 9}),
	}, []figure{times(rate, 1), times(p99Wait, 1), shown(longestWait)})
	require.Len(t, chosen, 2)
	require.Equal(t, []string{"fast", "prompt"}, []string{chosen[0].name, chosen[1].name})
}
