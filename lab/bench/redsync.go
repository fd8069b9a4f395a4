package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	redsyncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	redsyncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
)

const (
	redsyncExpiry = 8 * time.Second // its default
	// flushDelay is what the rueidis documentation suggests for throughput.
	flushDelay = 20 * time.Microsecond
)

var errLapsed = errors.New("lock lost: not extended in time")

// A driver connects redsync to one node.
type driver struct {
	name    string
	connect func(addr string, n needs) (pool redsyncredis.Pool, disconnect func(), err error)
}

var drivers = []driver{
	{"go-redis", connectGoRedis},
	{"go-redis pipelined", connectGoRedisPipelined},
	{"rueidis", connectRueidis(rueidis.ClientOption{})},
	{"rueidis pipelined", connectRueidis(rueidis.ClientOption{AlwaysPipelining: true, PipelineMultiplex: -1})},
	{"rueidis batched", connectRueidis(rueidis.ClientOption{AlwaysPipelining: true, PipelineMultiplex: -1, MaxFlushDelay: flushDelay})},
}

func init() { logging.Disable() } // go-redis would report the frozen nodes

func connectGoRedis(addr string, n needs) (redsyncredis.Pool, func(), error) {
	// Fail-fast leaves calls behind, which need connections too.
	c := goredis.NewClient(&goredis.Options{Addr: addr, PoolSize: n.goroutines + 16, MinIdleConns: n.goroutines})
	return redsyncgoredis.NewPool(c), func() { _ = c.Close() }, nil
}

func connectGoRedisPipelined(addr string, _ needs) (redsyncredis.Pool, func(), error) {
	c := goredis.NewClient(&goredis.Options{Addr: addr})
	pipelined, err := c.AutoPipeline()
	if err != nil {
		return nil, nil, errors.Join(err, c.Close())
	}
	return redsyncgoredis.NewPool(pipelined), func() { _ = c.Close() }, nil
}

func connectRueidis(option rueidis.ClientOption) func(string, needs) (redsyncredis.Pool, func(), error) {
	return func(addr string, _ needs) (redsyncredis.Pool, func(), error) {
		option := option
		option.InitAddress, option.ForceSingleClient, option.DisableCache = []string{addr}, true, true
		c, err := rueidis.NewClient(option)
		if err != nil {
			return nil, nil, err
		}
		return redsyncrueidis.NewPool(rueidiscompat.NewAdapter(c)), c.Close, nil
	}
}

// A tuning is a way to set up a redsync mutex.
type tuning struct {
	name    string
	options []redsync.Option
}

var (
	shortRetry = redsync.WithRetryDelayFunc(func(int) time.Duration { return time.Millisecond + rand.N(9*time.Millisecond) })

	stock         = tuning{}
	failFast      = tuning{", fail-fast", []redsync.Option{redsync.WithFailFast(true)}}
	eager         = tuning{", 1-10 ms retry", []redsync.Option{shortRetry}}
	eagerFailFast = tuning{failFast.name + eager.name, []redsync.Option{redsync.WithFailFast(true), shortRetry}}
)

// redsyncs returns each tuning on each driver.
func redsyncs(tunings ...tuning) (all []contender) {
	for _, d := range drivers {
		for _, t := range tunings {
			all = append(all, contender{"redsync on " + d.name + t.name, func(_ context.Context, s *site, n needs) (client, error) {
				return openRedsync(s.addrs, d, t, n)
			}})
		}
	}
	return all
}

type redsyncClient struct {
	sync        *redsync.Redsync
	options     []redsync.Option
	needs       needs
	disconnects []func()
}

func openRedsync(addrs []string, d driver, t tuning, n needs) (*redsyncClient, error) {
	c := &redsyncClient{needs: n, options: append([]redsync.Option{
		redsync.WithExpiry(cmp.Or(n.keepFor, redsyncExpiry)),
		redsync.WithTries(math.MaxInt),
		redsync.WithTimeoutFactor(0.5),
	}, t.options...)}
	var pools []redsyncredis.Pool
	for _, addr := range addrs {
		pool, disconnect, err := d.connect(addr, n)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		pools, c.disconnects = append(pools, pool), append(c.disconnects, disconnect)
	}
	c.sync = redsync.New(pools...)
	return c, nil
}

func (c *redsyncClient) Lock(ctx context.Context, name string) (held, error) {
	mutex := c.sync.NewMutex(name, c.options...)
	if err := mutex.LockContext(ctx); err != nil {
		return nil, err
	}
	switch lock := (redsyncLock{mutex}); {
	case c.needs.keepFor > 0:
		kept := &keptLock{lock, make(chan struct{}), make(chan error)}
		go kept.extend(c.needs.keepFor / 3)
		return kept, nil
	case c.needs.frozen:
		return impatientLock{lock}, nil
	default:
		return lock, nil
	}
}

func (c *redsyncClient) Close() error {
	for _, disconnect := range c.disconnects {
		disconnect()
	}
	return nil
}

type redsyncLock struct{ mutex *redsync.Mutex }

func (l redsyncLock) Unlock(ctx context.Context) error {
	if ok, err := l.mutex.UnlockContext(ctx); !ok {
		return cmp.Or(err, redsync.ErrLockAlreadyExpired)
	}
	return nil
}

// An impatientLock gives up its calls to frozen nodes, which would pile up.
type impatientLock struct{ redsyncLock }

func (l impatientLock) Unlock(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return l.redsyncLock.Unlock(ctx)
}

// A keptLock has the goroutine that a user of redsync writes to renew a lock.
type keptLock struct {
	redsyncLock
	stop   chan struct{}
	result chan error
}

func (l *keptLock) extend(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for time.Now().Before(l.mutex.Until()) {
		select {
		case <-l.stop:
			l.result <- nil
			return
		case <-ticker.C:
			_, _ = l.mutex.Extend() // the next tick is the retry
		}
	}
	l.result <- errLapsed
}

func (l *keptLock) Unlock(ctx context.Context) error {
	close(l.stop)
	return errors.Join(<-l.result, l.redsyncLock.Unlock(ctx))
}
