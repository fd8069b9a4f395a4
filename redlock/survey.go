package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/internal/node"
)

var errStraggler = errors.New("no answer, long after a majority")

// An errand is an operator's call to the node with index i. It returns the server
// that answered.
type errand func(ctx context.Context, i int, server *node.Redis) (uint64, error)

// survey runs an errand on all nodes at once and returns why each failed, if it
// did; a second address for one server fails (P4). Unless thorough, it does not
// wait for frozen nodes once a majority is done.
func (c *Client) survey(ctx context.Context, thorough bool, run errand) ([]error, error) {
	if !c.lines.admit() {
		return nil, fmt.Errorf("redlock: %w", ErrClosed)
	}
	defer c.lines.callers.Done()
	errands, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.alive, func() { cancel(ErrClosed) })()

	began, n := time.Now(), len(c.servers)
	servers, causes, done := make([]uint64, n), make([]error, n), make(chan bool, n)
	var group errgroup.Group
	for i, server := range c.servers {
		group.Go(func() error {
			servers[i], causes[i] = run(errands, i, server)
			done <- causes[i] == nil
			return nil
		})
	}
	succeeded := 0
	for range n {
		if !<-done {
			continue
		}
		if succeeded++; succeeded == c.members.majority() && !thorough {
			grace := time.AfterFunc(time.Since(began)+stragglerGrace+c.members.longestTrip(), func() { cancel(errStraggler) })
			defer grace.Stop()
		}
	}
	_ = group.Wait()

	switch {
	case c.alive.Err() != nil:
		return nil, fmt.Errorf("redlock: %w", ErrClosed)
	case ctx.Err() != nil && succeeded < c.members.majority():
		return causes, fmt.Errorf("redlock: %w", both(contextError(ctx), c.shortfall(causes)))
	}
	for i, server := range servers {
		if j := slices.Index(servers, server); j < i && causes[i] == nil && causes[j] == nil {
			causes[i] = sameServer(c.members.names[j])
		}
	}
	return causes, nil
}

// shortfall returns ErrNoQuorum if more nodes failed than can be spared.
func (c *Client) shortfall(causes []error) error {
	if failures(causes) <= c.members.spare() {
		return nil
	}
	return &nodesError{kind: ErrNoQuorum, names: c.members.names, causes: causes}
}

func failures(causes []error) (n int) {
	for _, cause := range causes {
		if cause != nil {
			n++
		}
	}
	return n
}
