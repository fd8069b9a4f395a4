// Package redlockcron makes several gocron v2 schedulers run each job once. With a
// [Locker] they share the jobs, tick by tick; with an [Elector] one runs them all.
//
// A [Locker] knows a job by its name, and gocron names a job after its function unless
// it is given [gocron.WithName]. So unnamed jobs of one function share a lock, whatever
// their arguments, and only one of them runs at a tick. Give every job a name.
//
// gocron does not stop a job whose lock is lost. A job that must not outlive it
// takes its context and fencing token from [Locker.Lease] or [Elector.Lease].
package redlockcron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorumlock/quorumlock/redlock"
)

// namePrefix keeps a job's lock apart from the locks that the job takes itself.
const namePrefix = "cron:"

// attemptTimeout skips a tick that the nodes cannot decide soon, as during a restart
// guard: granted much later, it could repeat another scheduler's run.
const attemptTimeout = 2 * time.Second

// A Locker is for [gocron.WithDistributedLocker]. It holds the lock "cron:" + the
// job's name, renewed, for as long as the job runs.
type Locker struct {
	// Logger is told of each tick that an outage cost, since gocron skips it in silence.
	// The default is [slog.Default]. Set it before the scheduler starts.
	Logger *slog.Logger

	client  *redlock.Client
	options []redlock.Option

	mu   sync.Mutex
	runs map[string]*redlock.Lease // by job; nil while the lock is being taken
}

// NewLocker returns a locker that keeps a job's lock for at least minHold, or a
// scheduler whose tick comes a little later would run a short job again. Choose it
// longer than the schedulers are apart and shorter than the job's period by as
// much: half the shortest period suits.
func NewLocker(client *redlock.Client, minHold time.Duration, options ...redlock.Option) *Locker {
	return &Locker{
		client:  client,
		options: append(slices.Clip(options), redlock.WithMinHold(minHold)),
		runs:    map[string]*redlock.Lease{},
	}
}

// Lock implements [gocron.Locker]. It never waits for a holder. While a run lasts,
// this locker starts no other of the same job, even if the lock has been lost.
func (l *Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	if !l.begin(job) {
		return nil, fmt.Errorf("redlockcron: %q: %w by this scheduler", job, redlock.ErrLocked)
	}
	lease, err := attempt(ctx, l.client, namePrefix+job, l.options)
	if err != nil {
		l.end(job, nil)
		logSkip(ctx, l.Logger, slog.String("job", job), err)
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runs[job] = lease
	return &run{l, job, lease}, nil
}

// Lease returns the lease under which job is running here, or nil if it is not.
func (l *Locker) Lease(job string) *redlock.Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.runs[job]
}

func (l *Locker) begin(job string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, running := l.runs[job]
	if !running {
		l.runs[job] = nil
	}
	return !running
}

func (l *Locker) end(job string, lease *redlock.Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runs[job] == lease {
		delete(l.runs, job)
	}
}

type run struct {
	locker *Locker
	job    string
	lease  *redlock.Lease
}

func (r *run) Unlock(ctx context.Context) error {
	defer r.locker.end(r.job, r.lease)
	return r.lease.Unlock(ctx)
}

func attempt(ctx context.Context, client *redlock.Client, name string, options []redlock.Option) (*redlock.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return client.TryLock(ctx, name, options...)
}

// logSkip reports a tick that no scheduler may have run. It is silent if another has
// the lock, or if this one is shutting down.
func logSkip(ctx context.Context, logger *slog.Logger, what slog.Attr, err error) {
	if ctx.Err() == nil && (errors.Is(err, redlock.ErrNoQuorum) || !errors.Is(err, redlock.ErrLocked)) {
		cmp.Or(logger, slog.Default()).LogAttrs(ctx, slog.LevelWarn, "redlockcron: tick skipped", what, slog.String("error", err.Error()))
	}
}
