package scenario

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
)

// A prediction such as "A keeps its lease" holds only if A gets to run. An
// overloaded machine pauses every process, which is a fault that the scenario
// did not plan. So the pauses are measured, and a run that they spoiled is played again.
const (
	// maxLag is what a lease is sure to survive at each hop. From the start of one Extend
	// to the end of the next there are about ten, between the script, a client, a link and a node.
	maxLag     = defaultTTL / 20
	maxReplays = 2
)

// measureLag returns the longest time for which this process was kept waiting during do.
func measureLag(do func()) (worst time.Duration) {
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { chaos.WatchLag(ctx, func(from, to time.Time) { worst = max(worst, to.Sub(from)) }) })
	do()
	return
}

// spoiled reports whether lag can explain why run was not as predicted. It can
// cost a holder its lease, and so corrupt a plain store. It can never excuse two
// holders, a bad token, or harm to a store that checks tokens.
func (s Setup) spoiled(run Run) bool {
	if s.Unpredicted || run.Status != NotAsPredicted || run.Lag <= maxLag {
		return false
	}
	excusable := append([]check.Kind{check.Stall}, s.Expect...)
	if !s.Stage.Fenced {
		excusable = append(excusable, corrupted...)
	}
	return !slices.ContainsFunc(run.Result.Kinds(), func(kind check.Kind) bool { return !slices.Contains(excusable, kind) })
}
