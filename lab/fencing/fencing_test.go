//go:build unix

package main

import (
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

// unstampedSQL is the mistake: it checks the token only when writing.
const unstampedSQL = "UPDATE accounts SET balance = $3, fence = $2 WHERE id = $1 AND fence <= $2;\n"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheManualShowsTheTestedCode(t *testing.T) {
	blocks := func(language string) (found []string) {
		page, err := os.ReadFile("../../docs/fencing.md")
		require.NoError(t, err)
		for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
			found = append(found, match[1])
		}
		return found
	}
	require.Equal(t, []string{schemaSQL, stampSQL, writeSQL, unstampedSQL}, blocks("sql"))
	source, err := os.ReadFile("account.go")
	require.NoError(t, err)
	require.Len(t, blocks("go"), 1)
	require.Contains(t, string(source), blocks("go")[0])
}

// A bank is the servers, and the account of one test, which starts with 100.
type bank struct {
	*testing.T
	nodes, url, id string
	locks          *redlock.Client
	db             *pgx.Conn
	// stale and current are the tokens of a lease that ran out and of the next one.
	stale, current int64
}

func TestOnPostgres(t *testing.T) {
	url := startPostgres(t)
	nodes := strings.Join(chaostest.Start(t, 3).Addrs(), ",")
	locks, err := redlock.New(redlock.Config{Nodes: []string{nodes}, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer locks.Close()
	require.NoError(t, locks.Init(t.Context()))
	_, err = connect(t, url).Exec(t.Context(), schemaSQL)
	require.NoError(t, err)

	for name, test := range map[string]func(*bank){
		"a stale holder can neither write nor stamp": staleHolderIsRefused,
		"without the stamp a deposit is lost":        unstampedReadLosesADeposit,
		"the stamp waits for a write under way":      stampSeesAWriteUnderWay,
		"deposits of the command add up":             depositsAddUp,
	} {
		t.Run(name, func(t *testing.T) {
			b := &bank{T: t, nodes: nodes, url: url, id: name, locks: locks, db: connect(t, url)}
			_, err := deposit(t.Context(), locks, b.db, b.id, 100)
			require.NoError(t, err)
			test(b)
		})
	}
}

// overtake lets one lease run out, as in a long pause, and takes the next.
func (b *bank) overtake() {
	first, err := b.locks.Lock(b.Context(), "account:"+b.id, redlock.WithFixedLease(500*time.Millisecond))
	require.NoError(b, err)
	second, err := b.locks.Lock(b.Context(), "account:"+b.id)
	require.NoError(b, err)
	require.ErrorIs(b, first.Err(), redlock.ErrLost)
	b.stale, b.current = first.Token(), second.Token()
}

func (b *bank) stamp(token int64) int64 {
	balance, err := stamp(b.Context(), b.db, b.id, token)
	require.NoError(b, err)
	return balance
}

func (b *bank) balance() (balance int64) {
	require.NoError(b, b.db.QueryRow(b.Context(), "SELECT balance FROM accounts WHERE id = $1", b.id).Scan(&balance))
	return balance
}

func staleHolderIsRefused(b *bank) {
	b.overtake()
	staleRead, currentRead := b.stamp(b.stale), b.stamp(b.current)
	require.ErrorIs(b, write(b.Context(), b.db, b.id, b.stale, staleRead+10), errStale)
	require.NoError(b, write(b.Context(), b.db, b.id, b.current, currentRead+20))
	require.ErrorIs(b, write(b.Context(), b.db, b.id, b.stale, staleRead+10), errStale)
	_, err := stamp(b.Context(), b.db, b.id, b.stale)
	require.ErrorIs(b, err, errStale)
	require.EqualValues(b, 120, b.balance())
	require.EqualValues(b, 120, b.stamp(b.current), "a holder may stamp again")
}

func unstampedReadLosesADeposit(b *bank) {
	accepted := func(token, balance int64) bool {
		tag, err := b.db.Exec(b.Context(), unstampedSQL, b.id, token, balance)
		require.NoError(b, err)
		return tag.RowsAffected() == 1
	}
	b.overtake()
	staleRead, currentRead := b.balance(), b.balance()
	require.True(b, accepted(b.stale, staleRead+10))
	require.True(b, accepted(b.current, currentRead+20))
	require.EqualValues(b, 120, b.balance(), "both were accepted, yet the 10 is gone")
}

func stampSeesAWriteUnderWay(b *bank) {
	b.overtake()
	staleRead := b.stamp(b.stale)
	tx, err := connect(b.T, b.url).Begin(b.Context())
	require.NoError(b, err)
	require.NoError(b, write(b.Context(), tx, b.id, b.stale, staleRead+10))

	var stamping errgroup.Group
	var currentRead int64
	db := connect(b.T, b.url)
	stamping.Go(func() (err error) {
		currentRead, err = stamp(b.Context(), db, b.id, b.current)
		return err
	})
	require.EventuallyWithT(b, func(c *assert.CollectT) {
		var blocked bool
		require.NoError(c, b.db.QueryRow(b.Context(), "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)").Scan(&blocked))
		require.True(c, blocked)
	}, patience, poll)
	require.NoError(b, tx.Commit(b.Context()))
	require.NoError(b, stamping.Wait())
	require.EqualValues(b, 110, currentRead)
}

func depositsAddUp(b *bank) {
	var commands errgroup.Group
	outputs := make([]strings.Builder, 8)
	for i := range outputs {
		commands.Go(func() error {
			return run([]string{"-nodes", b.nodes, "-database", b.url, "-account", b.id, "-amount", "5"}, &outputs[i])
		})
	}
	require.NoError(b, commands.Wait())
	require.EqualValues(b, 140, b.balance())
	var printed []string
	for i := range outputs {
		printed = append(printed, outputs[i].String())
	}
	require.Contains(b, printed, b.id+" has 140\n")
}
