//go:build unix

package compat

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// turns is how often each worker must get its lock while all the others go on asking.
const turns = 20

// A hold is a line of the worker's output.
type hold struct {
	Names                     []string
	Shared                    bool
	Permit                    int
	Token                     int64
	Requested, Granted, Ended time.Time
}

func (a hold) conflicts(b hold) bool {
	return (!a.Shared || !b.Shared) && a.Permit == b.Permit &&
		slices.ContainsFunc(a.Names, func(name string) bool { return slices.Contains(b.Names, name) })
}

func TestAMixedFleetIsExclusiveAndStarvesNobody(t *testing.T) {
	t.Parallel()
	// Each release runs one worker for each line.
	for kind, lines := range map[string][]string{
		"exclusive":           {"a", "a"},
		"fair":                {"-fair a", "-fair a"},
		"polling":             {"-spin a", "-spin a"},
		"readers and writers": {"-shared a", "-shared a", "a"},
		"permits":             {"-permits 2 a", "-permits 2 a", "-permits 2 a"},
		"several names":       {"a b", "b c", "a"},
	} {
		t.Run(kind, func(t *testing.T) {
			holds := newSite(t, released, longGuard).contend(lines)
			slices.SortFunc(holds, func(a, b hold) int { return a.Granted.Compare(b.Granted) })
			for i, a := range holds {
				for _, b := range holds[i+1:] {
					outOfOrder := b.Token == a.Token || b.Requested.After(a.Granted) && b.Token < a.Token
					if (b.Granted.Before(a.Ended) || outOfOrder) && a.conflicts(b) {
						t.Fatalf("these overlap, or their tokens are out of order:\n%+v\n%+v", a, b)
					}
				}
			}
		})
	}
}

// contend runs the workers until each has had its turns, and returns all their holds.
func (s *site) contend(lines []string) (holds []hold) {
	var workers []*process
	for _, line := range lines {
		for _, v := range []version{released, today} {
			workers = append(workers, s.start(v, "worker", strings.Fields(line)...))
		}
	}
	outputs := make([][]string, len(workers))
	var served, ended sync.WaitGroup
	served.Add(len(workers))
	for i, worker := range workers {
		ended.Go(func() {
			done := sync.OnceFunc(served.Done)
			defer done()
			for line, err := worker.stdout.ReadString('\n'); err == nil; line, err = worker.stdout.ReadString('\n') {
				if outputs[i] = append(outputs[i], line); len(outputs[i]) == turns {
					done()
				}
			}
		})
	}
	served.Wait()
	for _, worker := range workers {
		_ = worker.stdin.Close()
	}
	ended.Wait()
	for i, worker := range workers {
		_, code := worker.finish()
		s.Logf("%d holds by %s", len(outputs[i]), worker.cmd)
		assert.Zero(s, code, worker.cmd)
		assert.GreaterOrEqual(s, len(outputs[i]), turns, worker.cmd)
		for _, line := range outputs[i] {
			holds = append(holds, decode[hold](s, line))
		}
	}
	require.NotEmpty(s, holds)
	return holds
}
