package main

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// A contender is one lock library, set up in one way.
type contender struct {
	name string
	open func(context.Context, *site, needs) (client, error)
}

// needs tell a contender what work is coming, so that it can be tuned for it.
type needs struct {
	goroutines int
	// keepFor is the TTL of locks that are held long enough to need renewing.
	keepFor time.Duration
	// frozen means that some nodes will stop answering.
	frozen bool
}

// A client stands for one process: it has connections of its own.
type client interface {
	// Lock waits for name until ctx ends.
	Lock(ctx context.Context, name string) (held, error)
	Close() error
}

// A held lock fails to unlock if it was lost.
type held interface {
	Unlock(context.Context) error
}

// quorumlock takes each name with the given options.
func quorumlock(name string, options ...redlock.Option) contender {
	return quorumlockBy(name, func(c *redlock.Client, ctx context.Context, name string) (*redlock.Lease, error) {
		return c.Lock(ctx, name, options...)
	})
}

// quorumlockAll takes n names for each one that it is given.
func quorumlockAll(n int) contender {
	return quorumlockBy("quorumlock", func(c *redlock.Client, ctx context.Context, name string) (*redlock.Lease, error) {
		names := make([]string, n)
		for i := range names {
			names[i] = name + "/" + strconv.Itoa(i)
		}
		return c.LockAll(ctx, names)
	})
}

// quorumlockNeighbours takes a name from sharedNames(ring) together with the next.
func quorumlockNeighbours(ring int) contender {
	return quorumlockBy("quorumlock", func(c *redlock.Client, ctx context.Context, name string) (*redlock.Lease, error) {
		prefix := strings.TrimRight(name, "0123456789")
		place, _ := strconv.Atoi(name[len(prefix):])
		return c.LockAll(ctx, []string{name, prefix + strconv.Itoa((place+1)%ring)})
	})
}

type lockCall func(*redlock.Client, context.Context, string) (*redlock.Lease, error)

func quorumlockBy(name string, lock lockCall) contender {
	return contender{name, func(_ context.Context, s *site, n needs) (client, error) {
		c, err := newQuorumlock(s.addrs, n.keepFor)
		return quorumlockClient{c, lock}, err
	}}
}

func newQuorumlock(addrs []string, ttl time.Duration) (*redlock.Client, error) {
	return redlock.New(redlock.Config{Nodes: addrs, TTL: ttl, Logger: slog.New(slog.DiscardHandler)})
}

type quorumlockClient struct {
	*redlock.Client
	lock lockCall
}

func (c quorumlockClient) Lock(ctx context.Context, name string) (held, error) {
	return c.lock(c.Client, ctx, name)
}
