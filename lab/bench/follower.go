package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/quorumlock/quorumlock/redlock"
)

const leaderLock = "leader"

// A follower waits for a lock that a leader never frees. Most fleets have one, and it
// must not slow other names down.
type follower struct {
	leader, client *redlock.Client
	ended          chan error
}

// startFollower returns when every node has the follower in its queue.
func startFollower(ctx context.Context, addrs []string) (*follower, error) {
	leader, errLeader := newQuorumlock(addrs, 0)
	client, errClient := newQuorumlock(addrs, 0)
	if err := errors.Join(errLeader, errClient); err != nil {
		return nil, err
	}
	f := &follower{leader, client, make(chan error, 1)}
	// Waiting for every node first puts the leader's lock on all of them.
	_, err := leader.Status(ctx)
	if err == nil {
		_, err = leader.Lock(ctx, leaderLock)
	}
	go func() {
		_, err := client.Lock(ctx, leaderLock)
		f.ended <- err
	}()
	if err == nil {
		const tries = 10_000
		_, err = backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, f.checkQueued(ctx) },
			backoff.WithBackOff(backoff.NewConstantBackOff(time.Millisecond)), backoff.WithMaxTries(tries))
	}
	if err != nil {
		return nil, errors.Join(err, f.stop())
	}
	return f, nil
}

func (f *follower) checkQueued(ctx context.Context) error {
	found, err := f.leader.Inspect(ctx, leaderLock)
	if i := slices.IndexFunc(found.Nodes, func(n redlock.NodeView) bool { return len(n.Waiters) == 0 }); i >= 0 {
		return fmt.Errorf("%s does not have it in its queue", found.Nodes[i].Addr)
	}
	return err
}

// stop fails if the follower has not waited all along.
func (f *follower) stop() error {
	defer f.leader.Close()
	_ = f.client.Close()
	if err := <-f.ended; !errors.Is(err, redlock.ErrClosed) {
		return errors.Join(errors.New("the idle waiter stopped waiting"), err)
	}
	return nil
}
