package redlock

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/internal/node"
)

// TestSimulation runs one storm for each seed. A seed fixes the climate, the nodes, the
// faults and the workload, but not the order of goroutines: repeat it with -count.
func TestSimulation(t *testing.T) {
	first, count := simSetting(t, "QUORUMLOCK_SIM_FIRST", "1"), simSetting(t, "QUORUMLOCK_SIM_SEEDS", "20")
	var grants, lost, faults int
	for seed := first; seed < first+count; seed++ {
		h := runStorm(t, seed, climates[seed%uint64(len(climates))], false)
		result := check.History(h, check.Minimum{Grants: len(stormNames)})
		require.Equal(t, check.Safe, result.Verdict, "seed %d: %s", seed, result.Why)
		grants, faults = grants+result.Grants, faults+result.Faults
		for _, lease := range h.Leases {
			if lease.Ending == history.Lost {
				lost++
			}
		}
	}
	t.Logf("seeds %d to %d: %d faults, %d grants, %d of them lost", first, first+count-1, faults, grants, lost)
	if count >= 20 && !t.Failed() {
		require.Greater(t, grants, 10*int(count), "too little happened to prove anything")
		require.Greater(t, lost, int(count)/10, "the faults are too mild to prove anything")
	}
}

func TestSimulationFindsTwoHoldersWithoutTheGuardAndTheRoster(t *testing.T) {
	// Each search starts near a seed that has shown an overlap, which only saves time.
	for climate, first := range map[*climate]uint64{&wild: 102, &lists: 1, &splitMaster: 5} {
		t.Run(climate.name, func(t *testing.T) {
			for seed := first; seed < 2000; seed++ {
				if result := check.History(runStorm(t, seed, climate, true), check.Minimum{}); slices.Contains(result.Kinds(), check.Overlap) {
					t.Logf("seed %d: %s", seed, result.Why)
					return
				}
			}
			t.Fatal("the simulation cannot see two holders")
		})
	}
}

func simSetting(t *testing.T, name, fallback string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), fallback), 10, 64)
	require.NoError(t, err, name)
	return n
}

func runStorm(t *testing.T, seed uint64, climate *climate, unprotected bool) history.History {
	t.Helper()
	var s *storm
	survived := false
	defer func() {
		if !survived {
			fmt.Fprintf(os.Stderr, "repeat with QUORUMLOCK_SIM_FIRST=%d QUORUMLOCK_SIM_SEEDS=1 (%s)\n", seed, climate.name)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		s = newStorm(t, seed, climate, unprotected)
		s.rage()
		if !unprotected {
			s.calm()
		}
	})
	survived = true
	return s.history
}

// dice are one goroutine's source of choices.
type dice struct{ *rand.Rand }

func (d dice) fork() dice       { return dice{rand.New(rand.NewPCG(d.Uint64(), 0))} }
func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }
func (d dice) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(limit)))
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// doze reports whether d passed before ctx ended.
func doze(ctx context.Context, d time.Duration) bool {
	return node.Sleep(ctx, d, nil)
}
