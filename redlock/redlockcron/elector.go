package redlockcron

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/quorumlock/quorumlock/redlock"
)

// An Elector is for [github.com/go-co-op/gocron/v2.WithDistributedElector]. The first
// scheduler to tick takes a lock, and leads until it loses that or closes the elector.
type Elector struct {
	// Logger is like [Locker.Logger], but gocron does not tell an elector the job's name.
	Logger *slog.Logger

	client  *redlock.Client
	name    string
	options []redlock.Option
	lease   atomic.Pointer[redlock.Lease]

	mu      sync.Mutex // held while campaigning
	holding bool       // the lease has not been unlocked
	closed  bool
}

// NewElector returns an elector for the lock name. Followers can see
// [redlock.WithLabel] through [redlock.Client.Inspect].
func NewElector(client *redlock.Client, name string, options ...redlock.Option) *Elector {
	return &Elector{client: client, name: name, options: options}
}

// IsLeader implements gocron's Elector. A leader answers by the clock, with no I/O;
// a follower tries for the lock, so no tick passes while that is free.
func (e *Elector) IsLeader(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return fmt.Errorf("redlockcron: elector %q: %w", e.name, redlock.ErrReleased)
	}
	if lease := e.lease.Load(); lease != nil && lease.Err() == nil {
		return nil
	}
	_ = e.resign() // the client has reported the loss
	lease, err := attempt(ctx, e.client, e.name, e.options)
	if err != nil {
		logSkip(ctx, e.Logger, slog.String("elector", e.name), err)
		return err
	}
	e.lease.Store(lease)
	e.holding = true
	return nil
}

// Lease returns the lease of the latest term, which may have ended, or nil if this
// elector has never led. So it is never nil inside a job.
func (e *Elector) Lease() *redlock.Lease {
	return e.lease.Load()
}

// Close hands the lead over at once. Shut the scheduler down first, so that its
// jobs have ended.
func (e *Elector) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	return e.resign()
}

func (e *Elector) resign() error {
	if !e.holding {
		return nil
	}
	e.holding = false
	return e.lease.Load().Unlock(context.Background())
}
