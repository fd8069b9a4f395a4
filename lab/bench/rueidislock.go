package main

import (
	"context"
	"time"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
)

const rueidislockNote = "rueidislock is on one Redis, so a restart or a failover can give a lock to two holders, " +
	"and it has no fencing tokens."

func rueidislocks() []contender {
	return []contender{rueidislockWith("rueidislock", 0), rueidislockWith("rueidislock batched", flushDelay)}
}

func rueidislockWith(name string, flushDelay time.Duration) contender {
	return contender{name, func(_ context.Context, s *site, _ needs) (client, error) {
		locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
			ClientOption:   rueidis.ClientOption{InitAddress: s.addrs[:1], ForceSingleClient: true, MaxFlushDelay: flushDelay},
			KeyMajority:    1,           // more keys on the same node would only cost time
			TryNextAfter:   time.Second, // the timeout of a call
			NoLoopTracking: true,
		})
		return rueidislockClient{locker}, err
	}}
}

type rueidislockClient struct{ locker rueidislock.Locker }

func (c rueidislockClient) Lock(ctx context.Context, name string) (held, error) {
	lockCtx, release, err := c.locker.WithContext(ctx, name)
	return unlockFunc(func(context.Context) error {
		defer release()
		return lockCtx.Err()
	}), err
}

func (c rueidislockClient) Close() error {
	c.locker.Close()
	return nil
}

type unlockFunc func(context.Context) error

func (f unlockFunc) Unlock(ctx context.Context) error { return f(ctx) }
