package scenario

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/redlock"
)

// The names of the drivers.
const (
	// QuorumDriver is package redlock, whose restart guard is the stage's TTL by default.
	QuorumDriver = "quorum"
	// unguardedDriver is QuorumDriver with UnsafeNoRestartGuard.
	unguardedDriver = "unguarded"
	// SingleDriver is the common lock on one master: SET NX PX, with no renewal and no
	// token. Given a Sentinel, it asks that for the master.
	SingleDriver = "single"
)

// initAtStart, as a stage's Argument, has QuorumDriver call Init in every process.
const initAtStart = "init"

// initLimit is how long new nodes may take to be initialised.
const initLimit = 30 * time.Second

// Drivers returns the drivers that the scenarios need, for [chaos.Serve].
func Drivers() map[string]chaos.Driver {
	return map[string]chaos.Driver{QuorumDriver: connectQuorum(false), unguardedDriver: connectQuorum(true), SingleDriver: connectSingle}
}

// QuorumStage returns a stage of five initialised nodes for QuorumDriver.
func QuorumStage(ttl time.Duration) chaos.Config { return GuardedStage(ttl, ttl) }

// GuardedStage is [QuorumStage] with a restart guard other than the TTL.
func GuardedStage(ttl, guard time.Duration) chaos.Config {
	operate := func(ctx context.Context, nodes []string, do func(*redlock.Client) error) error {
		client, err := redlock.New(redlock.Config{Nodes: nodes, TTL: ttl, RestartGuard: guard, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		defer client.Close()
		return insist(ctx, func() error { return do(client) })
	}
	return chaos.Config{
		Driver: QuorumDriver, TTL: ttl, Guard: guard,
		Prepare: func(ctx context.Context, nodes []string) error {
			ctx, cancel := context.WithTimeout(ctx, initLimit)
			defer cancel()
			return operate(ctx, nodes, func(client *redlock.Client) error { return client.Init(ctx) })
		},
		Resize: func(ctx context.Context, all, members []string) error {
			return operate(ctx, all, func(client *redlock.Client) error { return client.SetNodes(ctx, members, false) })
		},
	}
}

// insist repeats an operator's call until ctx ends. It needs every node, and one may be
// slow on a busy machine, or still be in its restart guard.
func insist(ctx context.Context, call func() error) error {
	for {
		err := call()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func connectQuorum(unguarded bool) chaos.Driver {
	return func(target chaos.Target) (chaos.Lock, error) {
		client, err := redlock.New(redlock.Config{
			Nodes: target.Nodes, TTL: target.TTL, RestartGuard: cmp.Or(target.Guard, target.TTL), UnsafeNoRestartGuard: unguarded,
		})
		if err != nil {
			return nil, err
		}
		// Connect now, or connecting would eat into the first lease. In a soak, nodes may be out of reach.
		ctx, cancel := context.WithTimeout(context.Background(), target.TTL/2)
		defer cancel()
		if target.Argument == initAtStart {
			_ = client.Init(ctx)
		}
		_, _ = client.Status(ctx)
		return func(ctx context.Context, request chaos.Request, work func(chaos.Lease)) error {
			options := quorumOptions(request, target.TTL)
			if request.Lead {
				return excused(lead(ctx, client, request.Names[0], work, options))
			}
			var lease *redlock.Lease
			var err error
			switch {
			case request.Ticket != "":
				lease, err = client.Resume(ctx, request.Ticket, options...)
			case len(request.Names) == 1:
				lease, err = client.Lock(ctx, request.Names[0], options...)
			default:
				lease, err = client.LockAll(ctx, request.Names, options...)
			}
			if err != nil {
				return excused(err)
			}
			work(lease)
			return lease.Unlock(ctx)
		}, nil
	}
}

// excused says what the error of a lock call claims.
func excused(err error) error {
	excuse := history.Other
	switch {
	case errors.Is(err, redlock.ErrLocked):
		excuse = history.Locked
	case errors.Is(err, redlock.ErrNoQuorum):
		excuse = history.NoQuorum
	case errors.Is(err, redlock.ErrLost):
		excuse = history.Spent
	case err == nil || errors.Is(err, context.Canceled):
		return err
	}
	return chaos.LockError{Err: err, Excuse: excuse}
}

// lead serves one term, however it ends.
func lead(ctx context.Context, client *redlock.Client, name string, work func(chaos.Lease), options []redlock.Option) error {
	ctx, retire := context.WithCancel(ctx)
	defer retire()
	return client.Lead(ctx, name, func(_ context.Context, lease *redlock.Lease) error {
		work(lease)
		retire()
		return nil
	}, options...)
}

func quorumOptions(request chaos.Request, ttl time.Duration) []redlock.Option {
	options := []redlock.Option{redlock.WithLabel(request.Label)}
	if request.Timed {
		options = append(options, redlock.WithWait(request.Wait))
	}
	if request.Shared {
		options = append(options, redlock.WithShared())
	}
	if request.Permits > 0 {
		options = append(options, redlock.WithPermits(request.Permits))
	}
	if request.Fixed {
		options = append(options, redlock.WithFixedLease(ttl))
	}
	if request.MaxHold > 0 {
		options = append(options, redlock.WithMaxHold(request.MaxHold))
	}
	if request.Fair {
		options = append(options, redlock.WithFair())
	}
	if request.Spin {
		options = append(options, redlock.WithSpin())
	}
	return options
}
