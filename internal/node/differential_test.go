package node_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/internal/node"
)

var randomKeys = []string{"x", twin, "y"}

// TestRandomBatchesGetTheSameAnswers looks for what the table of cases has missed.
func TestRandomBatchesGetTheSameAnswers(t *testing.T) {
	process := chaostest.Node(t)
	seen := map[node.Status]int{}
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			model, redis := newSubject(t, newSimulated()), newSubject(t, newActual(t, process))
			g := newGenerator(seed)
			for range 40 {
				steps := g.batch()
				for _, step := range steps {
					t.Logf("%+v %s %q permit %d token %d", step.Terms, step.Claim.Owner, step.Claim.Keys, step.Claim.Permit, step.Token)
				}
				got := observe(redis, steps)
				require.Equal(t, got, observe(model, steps), "expected is Redis, actual is the model")
				for _, answer := range got.Answers {
					seen[answer.Status]++
				}
			}
		})
	}
	for _, status := range []node.Status{node.Done, node.Gone, node.Busy, node.Queued, node.Mismatch} {
		require.Positive(t, seen[status], "no answer had status %d", status)
	}
}

// An outcome is all that can be seen of a batch.
type outcome struct {
	Answers     []node.Answer
	Woken, Keys []string
}

func observe(s *subject, steps []step) outcome {
	o := outcome{Answers: s.send(steps...), Woken: s.woken()}
	for i, answer := range o.Answers {
		if answer.Blocker == "readers" {
			o.Answers[i].Left = 0 // Redis picks one of them at random
		}
	}
	for _, key := range randomKeys {
		owners, ttl := s.owners(key)
		o.Keys = append(o.Keys, fmt.Sprint(key, owners, ttl.Round(hour)))
	}
	return o
}

// A generator makes operations for a few owners, each with keys and a mode of its own.
type generator struct {
	*rand.Rand
	owners []step
}

func newGenerator(seed uint64) generator {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	for i := range 6 {
		first := g.IntN(len(randomKeys))
		keys := randomKeys[first : first+1+g.IntN(len(randomKeys)-first)]
		s := take(strconv.Itoa(i), keys...)
		switch g.IntN(4) {
		case 0:
			s = s.shared()
		case 1:
			s = take(s.Claim.Owner, "y").permit(g.IntN(2), 2)
		}
		g.owners = append(g.owners, s)
	}
	return g
}

func (g generator) batch() (steps []step) {
	for range 1 + g.IntN(6) {
		steps = append(steps, g.step())
	}
	return steps
}

func (g generator) step() step {
	i := g.IntN(len(g.owners))
	s, ticket := g.owners[i].ttl(time.Duration(1+g.IntN(4))*hour), int64(1+i/2)
	place := []string{listener, listener, "dead"}[i%3] + ":" + s.Claim.Owner
	if g.IntN(3) == 0 {
		s = s.from(place)
	}
	switch g.IntN(10) {
	case 0, 1, 2:
		s.Token = []int64{soon, soon, 60 * tokenHour}[g.IntN(3)] + g.Int64N(50)
		s.Proposed, s.Yields, s.Ticket = g.IntN(8) > 0, g.IntN(2) == 0, ticket*g.Int64N(2)
	case 3:
		s.Kind = node.Renew
	case 4:
		s.Kind = node.Release
	case 5, 6:
		s.Kind, s.TTL = node.Release, 0
	case 7:
		waiting := queue(place, ticket, s.Claim.Keys...).turn(time.Duration(g.IntN(3)) * hour)
		waiting.Mode, waiting.Permits, waiting.Fair, waiting.Listens = s.Mode, s.Permits, g.IntN(3) == 0, g.IntN(4) > 0
		return waiting
	default:
		leaving := leave(place, s.Claim.Keys...)
		leaving.Mode, leaving.Permits = s.Mode, s.Permits
		return leaving
	}
	return s
}
