//go:build unix

package redisfence

import (
	"context"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

// These are tokens of today's size that differ only in their last digit.
const stale, current = 1798912345678901, 1798912345678902

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startStore(t *testing.T) rueidis.Client {
	t.Helper()
	store, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{chaostest.Node(t).Addr()}, ForceSingleClient: true, DisableCache: true})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

func TestTheManualShowsTheTestedScripts(t *testing.T) {
	page, err := os.ReadFile("../../docs/fencing.md")
	require.NoError(t, err)
	for _, script := range []string{stampLua, writeLua} {
		require.Contains(t, string(page), "```lua\n"+script+"```")
	}
}

func TestAStaleHolderCanNeitherWriteNorStamp(t *testing.T) {
	store := startStore(t)
	for _, step := range []struct {
		script  *rueidis.Lua
		numbers []int64
		want    int64
		err     error
	}{
		{writeScript, []int64{stale, 1}, 0, ErrStale}, // Nobody writes without a stamp.
		{stampScript, []int64{stale}, 0, nil},
		{writeScript, []int64{stale, 100}, 1, nil},
		{stampScript, []int64{current}, 100, nil},
		{writeScript, []int64{stale, 110}, 0, ErrStale},
		{stampScript, []int64{stale}, 0, ErrStale},
		{writeScript, []int64{current, 120}, 0, nil},
		{stampScript, []int64{current}, 120, nil},
	} {
		got, err := call(t.Context(), step.script, store, "account", step.numbers...)
		require.ErrorIs(t, err, step.err, step.numbers)
		require.Equal(t, step.want, got, step.numbers)
	}
}

func TestTostringAndCjsonMakeTwoTokensEqual(t *testing.T) {
	store := startStore(t)
	for convert, equal := range map[string]int64{"tostring(n)": 1, "n .. ''": 1, "cjson.encode(n)": 1, "string.format('%.0f', n)": 0} {
		script := rueidis.NewLuaScript("local function text(n) return " + convert + " end " +
			"return text(tonumber(ARGV[1])) == text(tonumber(ARGV[2])) and 1 or 0")
		got, err := call(t.Context(), script, store, "unused", stale, current)
		require.NoError(t, err)
		require.Equal(t, equal, got, convert)
	}
}

func TestDepositsAddUp(t *testing.T) {
	store := startStore(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	locks, err := redlock.New(redlock.Config{Nodes: chaostest.Start(t, 3).Addrs(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer locks.Close()
	require.NoError(t, locks.Init(ctx))
	var deposits errgroup.Group
	for range 20 {
		deposits.Go(func() error { return Deposit(ctx, locks, store, "account", 5) })
	}
	require.NoError(t, deposits.Wait())
	balance, err := store.Do(ctx, store.B().Hget().Key("account").Field("balance").Build()).AsInt64()
	require.NoError(t, err)
	require.EqualValues(t, 100, balance)
}
