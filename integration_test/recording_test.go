package integration_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/redlock"
)

// A journal is an Observer and a log destination that keeps what it is told.
type journal struct {
	mu     sync.Mutex
	events []redlock.Event
	log    strings.Builder
}

// attach is a setting.
func (j *journal) attach(c *redlock.Config) {
	c.Observer = j
	c.Logger = slog.New(slog.NewTextHandler(j, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (j *journal) Observe(event redlock.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, event)
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log.Write(line)
}

func (j *journal) logged() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log.String()
}

func (j *journal) awaitLog(t *testing.T, text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("the log says %q", text), func() bool { return strings.Contains(j.logged(), text) })
}

func (j *journal) matching(match func(redlock.Event) bool) []redlock.Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.events), func(e redlock.Event) bool { return !match(e) })
}

func (j *journal) of(kind redlock.EventKind) []redlock.Event {
	return j.matching(func(e redlock.Event) bool { return e.Kind == kind })
}

// await returns the nth event of a kind, counting from 1.
func (j *journal) await(t *testing.T, kind redlock.EventKind, n int) redlock.Event {
	t.Helper()
	eventually(t, fmt.Sprintf("%d events are %q", n, kind), func() bool { return len(j.of(kind)) >= n })
	return j.of(kind)[n-1]
}

// story is the kinds of the events about locks, in order.
func (j *journal) story() (kinds []redlock.EventKind) {
	for _, event := range j.matching(func(e redlock.Event) bool { return e.Kind != redlock.EventNodeChanged }) {
		kinds = append(kinds, event.Kind)
	}
	return kinds
}

// A contest is goroutines that compete for locks, judged by the chaos checker.
type contest struct {
	t       *testing.T
	ctx     context.Context
	start   time.Time
	players errgroup.Group
	// excused is an error that Unlock may return.
	excused error

	mu      sync.Mutex
	history history.History
}

// A claim is what one player of a contest asks for.
type claim struct {
	names   []string // the default is name
	shared  bool
	permits int
	opts    []redlock.Option
}

func newContest(t *testing.T) *contest {
	t.Helper()
	return &contest{t: t, ctx: within(t, 2*patience), start: time.Now()}
}

// enter adds a goroutine that takes its claim rounds times.
func (c *contest) enter(client *redlock.Client, rounds int, wanted claim) {
	if wanted.names == nil {
		wanted.names = []string{name}
	}
	if wanted.shared {
		wanted.opts = append(slices.Clip(wanted.opts), redlock.WithShared())
	}
	if wanted.permits > 0 {
		wanted.opts = append(slices.Clip(wanted.opts), redlock.WithPermits(wanted.permits))
	}
	c.players.Go(func() error {
		for range rounds {
			if err := c.play(client, wanted); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *contest) play(client *redlock.Client, wanted claim) error {
	record := history.Lease{
		Client: fmt.Sprintf("%p", client), Shared: wanted.shared, Permits: wanted.permits, Requested: time.Since(c.start),
	}
	lease, err := client.LockAll(c.ctx, wanted.names, wanted.opts...)
	if err != nil {
		return err
	}
	record.Granted = time.Since(c.start)
	time.Sleep(time.Millisecond)
	record.End = time.Since(c.start)
	record.Names, record.Token, record.Permit = lease.Names(), lease.Token(), lease.Permit()
	c.mu.Lock()
	c.history.Leases = append(c.history.Leases, record)
	c.mu.Unlock()
	if err := lease.Unlock(c.ctx); !errors.Is(err, c.excused) {
		return err
	}
	return nil
}

// judge is judgeSafety, and requires that the players never all slept on a free lock.
func (c *contest) judge() {
	c.t.Helper()
	c.judgeSafety()
	require.Less(c.t, c.longestLull(), slowTimer*9/10, "nobody was woken")
}

// judgeSafety requires that every player finishes, with no overlap and tokens in order.
func (c *contest) judgeSafety() {
	c.t.Helper()
	require.NoError(c.t, c.players.Wait())
	result := check.History(c.history, check.Minimum{Grants: 10})
	require.Equal(c.t, check.Safe, result.Verdict, "%s: %v", result.Why, result.Violations)
}

// longestLull is the longest time between leases in which nobody held any.
func (c *contest) longestLull() (longest time.Duration) {
	leases := slices.SortedFunc(slices.Values(c.history.Leases), func(a, b history.Lease) int { return cmp.Compare(a.Granted, b.Granted) })
	busyUntil := leases[0].End
	for _, lease := range leases {
		longest, busyUntil = max(longest, lease.Granted-busyUntil), max(busyUntil, lease.End)
	}
	return longest
}
