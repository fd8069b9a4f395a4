package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// releasePatience is how long an outage may last before a release is reported to have failed.
const releasePatience = 2 * time.Second

// awaitRenewal returns when lease has most of its period ahead. One that was granted to a
// waiter is short until its first renewal, and would leave a command no time to stop.
func awaitRenewal(ctx context.Context, lease *redlock.Lease, period time.Duration) error {
	for lease.Err() == nil && time.Until(lease.Until()) < period/2 {
		if !sleep(ctx, minNap) {
			return ctx.Err()
		}
	}
	return lease.Err()
}

// unlock is Lease.Unlock for a process that is about to exit. The client sends the release
// again when the nodes are back, so it waits a little to see that happen.
func unlock(ctx context.Context, client *redlock.Client, lease *redlock.Lease) error {
	failure := lease.Unlock(ctx)
	if !errors.Is(failure, redlock.ErrNoQuorum) {
		return failure
	}
	ctx, cancel := context.WithTimeout(ctx, releasePatience)
	defer cancel()
	for sleep(ctx, maxNap) {
		found, err := client.Inspect(ctx, lease.Names()[0])
		// An entry with no holds is only kept for its minimum hold.
		if err == nil && !slices.ContainsFunc(found.Holders, func(h redlock.Holder) bool { return h.Token == lease.Token() && h.Holds > 0 }) {
			return nil
		}
	}
	return failure
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
