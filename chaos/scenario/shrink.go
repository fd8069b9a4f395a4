package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
)

// tries is how often a smaller schedule is played before it counts as harmless. A
// schedule fixes the faults, but not where the clients are when they strike.
const tries = 2

// shrink looks for fewer faults that give the same kind of violation, for as long as
// s.Shrink allows. It returns the smallest run that did, if any.
func (s Soak) shrink(ctx context.Context, failed Run, violation check.Violation) (smallest Run, found bool) {
	ctx, cancel := context.WithTimeout(ctx, s.Shrink)
	defer cancel()
	whole := *failed.Round
	if violation.Kind != check.Stall {
		whole.DownAtEnd, whole.Calm = nil, 0
	}
	// A fault strikes no earlier than planned, so one that was planned later is no cause.
	suspects := slices.DeleteFunc(slices.Clone(whole.Schedule), func(p chaos.Planned) bool { return p.Start > violation.End })
	failsAgain := func(fewer chaos.Schedule) bool {
		for try := 0; try < tries && ctx.Err() == nil; try++ {
			run := s.playRound(ctx, whole.with(fewer))
			if run.Result == nil { // The stage cannot be set, so no further try would work either.
				cancel()
			}
			if again, ok := s.subject().Failure(run); ok && again.Kind == violation.Kind && run.Error == "" {
				smallest, found = run, true
				return true
			}
		}
		return false
	}
	for len(suspects) > 0 && !found && ctx.Err() == nil { // A rare violation needs more than one pass.
		minimize(suspects, failsAgain)
	}
	if found {
		smallest.Name += fmt.Sprintf(", shrunk from %d faults to %d", len(whole.Schedule), len(smallest.Round.Schedule))
		smallest.Finding = "These faults are enough:"
		for _, p := range smallest.Round.Schedule {
			smallest.Finding += fmt.Sprintf(" %v at %v.", p.Fault, p.Start.Round(10*time.Millisecond))
		}
	}
	return smallest, found
}

// minimize calls fails with ever smaller parts of a schedule. The last part for
// which it returns true is one that no single fault can be left out of.
func minimize(schedule chaos.Schedule, fails func(chaos.Schedule) bool) {
	// The cause is most often just before the violation, and short schedules are quick to play.
	for n := 1; len(schedule) > 0; n *= 2 {
		if tail := schedule[max(0, len(schedule)-n):]; fails(tail) {
			schedule = tail
			break
		} else if n >= len(schedule) {
			return
		}
	}
	for size := len(schedule) / 2; size > 0; size /= 2 {
		for end := len(schedule); end > 0 && len(schedule) > size; end -= size {
			if rest := slices.Concat(schedule[:max(0, end-size)], schedule[end:]); fails(rest) {
				schedule = rest
			}
		}
	}
}
