package scenario

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos"
)

func TestMinimizeFindsTheFaultsThatMatter(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		schedule := Soak{}.draw(seed, RoundLength, true).Schedule
		var causes chaos.Schedule
		for _, i := range slices.Sorted(slices.Values(random.Perm(len(schedule))[:1+random.IntN(3)])) {
			causes = append(causes, schedule[i])
		}
		var smallest chaos.Schedule
		minimize(schedule, func(part chaos.Schedule) bool {
			for _, cause := range causes {
				if !slices.ContainsFunc(part, func(p chaos.Planned) bool { return p.Start == cause.Start }) {
					return false
				}
			}
			smallest = part
			return true
		})
		require.Equal(t, causes, smallest, "seed %d", seed)
	}
}

func TestAShrunkRoundKeepsOverlapsAndDropsIdleTime(t *testing.T) {
	at := func(start, end int) chaos.Planned {
		return chaos.Planned{Start: time.Duration(start) * time.Second, End: time.Duration(end) * time.Second}
	}
	shrunk := Round{TTL: time.Second}.with(chaos.Schedule{at(10, 13), at(12, 14), at(25, 26)})
	require.Equal(t, chaos.Schedule{at(1, 4), at(3, 5), at(6, 7)}, shrunk.Schedule)
	require.Equal(t, 8*time.Second, shrunk.Length)
}

func TestOptionsShapeARound(t *testing.T) {
	options := Options{TTL: 2 * time.Second, Nodes: 7, Pauses: []time.Duration{3 * time.Second}, Faults: []chaos.FaultKind{chaos.Pause, chaos.Cut}}
	r := Soak{Options: options}.draw(1, RoundLength, false)
	require.Equal(t, options.TTL, r.TTL)
	require.Equal(t, options.Nodes, r.Nodes)
	var kinds []chaos.FaultKind
	for _, p := range r.Schedule {
		if kinds = append(kinds, p.Kind); p.Kind == chaos.Pause {
			require.Equal(t, options.Pauses[0], p.End-p.Start)
		}
	}
	require.ElementsMatch(t, options.Faults, slices.Compact(slices.Sorted(slices.Values(kinds))))
}
