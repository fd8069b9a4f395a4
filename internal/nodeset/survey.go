package nodeset

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/quorum"
)

// A grace says how long to wait for the other nodes, given those that have succeeded,
// which are a majority, and how long they took. A nil grace waits for all.
type grace func(done quorum.Set, took time.Duration) time.Duration

// gather calls some nodes at once, and returns by node what each answered or why it
// failed. Calls that it does not wait for have their context cancelled.
func gather[T any](ctx context.Context, s *Set, some quorum.Set, grace grace, call func(context.Context, int) (T, error)) ([]T, []error) {
	type outcome struct {
		node   int
		result T
		err    error
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	began, outcomes := time.Now(), make(chan outcome, some.Len())
	for i := range some.Nodes() {
		go func() {
			result, err := call(ctx, i)
			outcomes <- outcome{i, result, err}
		}()
	}
	results, failures := make([]T, len(s.nodes)), make([]error, len(s.nodes))
	var done quorum.Set
	var patience <-chan time.Time
	for pending := some; pending != 0; {
		select {
		case o := <-outcomes:
			results[o.node], failures[o.node], pending = o.result, o.err, pending&^quorum.Only(o.node)
			if o.err == nil {
				done |= quorum.Only(o.node)
			}
			if grace != nil && o.err == nil && done.Len() >= s.Majority() {
				patience = time.After(grace(done, time.Since(began)))
			}
		case <-patience:
			cancel(errStraggler)
		case <-ctx.Done():
			for i := range pending.Nodes() {
				failures[i] = context.Cause(ctx)
			}
			return results, failures
		}
	}
	return results, failures
}

// A Patience is how long a survey waits for the last nodes.
type Patience uint8

const (
	// Thorough waits long enough for a node that is much slower than the others.
	Thorough Patience = iota
	// Prompt waits for no node beyond a majority.
	Prompt
)

// Survey calls every node on the operator's connections, and returns soon after a
// majority has answered. The call returns the node's stamp too, by which a second
// address of one server is made to fail.
func Survey[T any](ctx context.Context, s *Set, patience Patience, call func(context.Context, *node.Node) (T, node.Stamp, error)) ([]T, []node.Stamp, []error) {
	type answer struct {
		result T
		stamp  node.Stamp
	}
	answers, failures := gather(ctx, s, s.All(), func(_ quorum.Set, took time.Duration) time.Duration {
		if patience == Prompt {
			return 0
		}
		return 2*stragglerGrace + took + 6*s.LongestTrip()
	}, func(ctx context.Context, i int) (a answer, err error) {
		a.result, a.stamp, err = call(ctx, s.nodes[i])
		return a, err
	})
	results, stamps := make([]T, len(answers)), make([]node.Stamp, len(answers))
	for i, a := range answers {
		if results[i] = a.result; failures[i] == nil {
			stamps[i] = a.stamp
		}
	}
	s.dropTwins(stamps, failures)
	return results, stamps, failures
}
