// Package redisfence deposits into an account that is kept in Redis, in such a way that
// a holder who has lost the lock can do no harm. See docs/fencing.md.
package redisfence

import (
	"context"
	_ "embed"
	"errors"
	"strconv"

	"github.com/redis/rueidis"

	"github.com/quorumlock/quorumlock/redlock"
)

var (
	//go:embed stamp.lua
	stampLua string
	//go:embed write.lua
	writeLua string

	stampScript, writeScript = rueidis.NewLuaScript(stampLua), rueidis.NewLuaScript(writeLua)
)

// ErrStale means that a later holder has stamped the account.
var ErrStale = errors.New("refused: a later holder has stamped the account")

// Deposit adds amount to the account at key. The lock has another name than the
// key, so the data may be on one of the lock's nodes.
func Deposit(ctx context.Context, locks *redlock.Client, store rueidis.Client, key string, amount int64) error {
	return locks.Do(ctx, "lock:"+key, func(ctx context.Context, lease *redlock.Lease) error {
		balance, err := call(ctx, stampScript, store, key, lease.Token())
		if err != nil {
			return err
		}
		_, err = call(ctx, writeScript, store, key, lease.Token(), balance+amount)
		return err
	})
}

func call(ctx context.Context, script *rueidis.Lua, store rueidis.Client, key string, numbers ...int64) (int64, error) {
	args := make([]string, len(numbers))
	for i, n := range numbers {
		args[i] = strconv.FormatInt(n, 10)
	}
	result, err := script.Exec(ctx, store, []string{key}, args).AsInt64()
	if rueidis.IsRedisNil(err) {
		return 0, ErrStale
	}
	return result, err
}
