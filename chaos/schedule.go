package chaos

import (
	"cmp"
	"slices"
	"time"
)

// Schedule is a plan of faults.
type Schedule []Planned

// Planned is a fault with the times, from the start of its [Schedule], at which
// it strikes and is undone.
type Planned struct {
	Fault
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
}

// Follow plays the faults of a schedule and their undos. If one runs late the
// rest moves with it, so that their order and their gaps hold on a slow machine.
func (s *Stage) Follow(schedule Schedule) {
	type step struct {
		at  time.Duration
		run func()
	}
	var steps []step
	for _, planned := range schedule {
		var undo Undo
		steps = append(steps,
			step{planned.Start, func() { undo = s.Strike(planned.Fault) }},
			step{max(planned.Start, planned.End), func() { undo() }})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	previous, began := time.Duration(0), time.Now()
	for _, next := range steps {
		s.Sleep(next.at - previous - time.Since(began))
		previous, began = next.at, time.Now()
		next.run()
	}
}
