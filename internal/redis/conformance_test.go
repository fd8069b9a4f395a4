package redis_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

// cases are what a node must do, by name.
type cases map[string]func(*subject)

// TestConformance runs the scripts on a real server and on a simulated one, so
// that what the simulation shows is true of Redis.
func TestConformance(t *testing.T) {
	table := []cases{takeCases, tokenCases, sharingCases, holdCases, queueCases, permitCases, standingCases, rosterCases}
	runTable := func(t *testing.T, newServer func(*testing.T) server) {
		t.Helper()
		for _, group := range table {
			for _, name := range slices.Sorted(maps.Keys(group)) {
				for calls, together := range map[string]bool{"apart": false, "batched": true} {
					t.Run(name+"/"+calls, func(t *testing.T) {
						s := newSubject(t, newServer(t))
						s.together = together
						group[name](s)
					})
				}
			}
		}
	}
	t.Run("simulated", func(t *testing.T) {
		runTable(t, func(*testing.T) server { return newSimulated() })
	})
	t.Run("redis", func(t *testing.T) {
		process := chaostest.Node(t)
		runTable(t, func(t *testing.T) server {
			t.Helper()
			return newActual(t, process)
		})
	})
}
