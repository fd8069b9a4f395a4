package main

import (
	"context"
	"errors"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
)

// goRedis returns a client that obeys the deadlines of contexts, as it does not by default.
func goRedis(addr string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: true})
}

var redsyncPeer = peer{
	Name: "redsync", Topology: "quorum", Has: []string{"renewal"},
	Settings: "On go-redis, with the TTL as its expiry, and otherwise its default timing. A lease ends at Until(). " +
		"The renewal is the driver's: Extend after each TTL/3.",
	module: "github.com/go-redsync/redsync/v4",
	connect: func(nodes []string, ttl time.Duration) (locker, error) {
		var pools []redsyncredis.Pool
		for _, addr := range nodes {
			pools = append(pools, goredis.NewPool(goRedis(addr)))
		}
		locks := redsync.New(pools...)
		return func(keep context.Context, names []string) (held, error) {
			mutex := locks.NewMutex(names[0], redsync.WithExpiry(ttl), redsync.WithTries(3))
			if err := mutex.LockContext(keep); err != nil {
				return nil, err
			}
			extend := func(ctx context.Context) (time.Time, error) {
				ok, err := mutex.ExtendContext(ctx)
				if _, taken := errors.AsType[*redsync.ErrTaken](err); taken {
					return time.Time{}, nil
				}
				if !ok {
					return time.Time{}, errors.Join(redsync.ErrExtendFailed, err)
				}
				return mutex.Until(), nil
			}
			return watch(keep, ttl, mutex.Until(), extend, func() error {
				ctx, cancel := context.WithTimeout(context.Background(), ttl/10)
				defer cancel()
				_, err := mutex.UnlockContext(ctx)
				return err
			}), nil
		}, nil
	},
}

var redislockPeer = peer{
	Name: "bsm/redislock", Topology: "single", Has: []string{"renewal", "names"},
	Settings: "On go-redis and one node, as in its README. The renewal is the driver's, as that advises: " +
		"Refresh after each TTL/3. The driver also ends a lease one TTL after the last Refresh began.",
	module: "github.com/bsm/redislock",
	connect: func(nodes []string, ttl time.Duration) (locker, error) {
		locks := redislock.New(goRedis(nodes[0]))
		return func(keep context.Context, names []string) (held, error) {
			until := time.Now().Add(ttl)
			lock, err := locks.ObtainMulti(keep, names, ttl, nil)
			if err != nil {
				return nil, err
			}
			refresh := func(ctx context.Context) (time.Time, error) {
				until := time.Now().Add(ttl)
				err := lock.Refresh(ctx, ttl, nil)
				if errors.Is(err, redislock.ErrNotObtained) {
					return time.Time{}, nil
				}
				return until, err
			}
			return watch(keep, ttl, until, refresh, func() error {
				ctx, cancel := context.WithTimeout(context.Background(), ttl)
				defer cancel()
				return lock.Release(ctx)
			}), nil
		}, nil
	},
}

var rueidislockPeer = peer{
	Name: "rueidislock", Topology: "single", Has: []string{"renewal"},
	Settings: "On one node with KeyMajority 1 and NoLoopTracking, as in its README, and the TTL as its KeyValidity. " +
		"The renewal is its own, and a lease ends with its context.",
	module: "github.com/redis/rueidis",
	connect: func(nodes []string, ttl time.Duration) (locker, error) {
		locks, err := rueidislock.NewLocker(rueidislock.LockerOption{
			ClientOption: rueidis.ClientOption{InitAddress: nodes},
			KeyMajority:  1, NoLoopTracking: true, KeyValidity: ttl,
		})
		return func(keep context.Context, names []string) (held, error) {
			// A deadline would shorten the lease too, so a timer ends the wait.
			waiting, giveUp := context.WithCancel(keep)
			timer := time.AfterFunc(ttl/2, giveUp)
			ctx, release, err := locks.WithContext(waiting, names[0])
			if !timer.Stop() && err == nil {
				release()
				err = context.Canceled
			}
			return contextLease{ctx, release}, err
		}, err
	},
}

// contextLease is valid for as long as its context.
type contextLease struct {
	ctx     context.Context
	release context.CancelFunc
}

func (l contextLease) check() (time.Duration, error) { return 0, l.ctx.Err() }

func (l contextLease) unlock() error {
	l.release()
	return nil
}
