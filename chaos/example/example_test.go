// This file is a pattern to copy: it puts a home-made lock under faults.
// Run it with `go test -v ./chaos/example`.
package example_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/audittest"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/check"
)

func TestMain(m *testing.M) {
	chaos.Serve(map[string]chaos.Driver{"mine": connect}) // in a client process, this does not return
	goleak.VerifyTestMain(m)
}

// connect is where your code goes. This lock is SET NX on one node, and only ever expires.
func connect(target chaos.Target) (chaos.Lock, error) {
	redis, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: target.Nodes, ForceSingleClient: true, DisableCache: true})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, request chaos.Request, work func(chaos.Lease)) error {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			until := time.Now().Add(target.TTL)
			if redis.Do(ctx, redis.B().Set().Key(request.Names[0]).Value("taken").Nx().Px(target.TTL).Build()).Error() == nil {
				work(lease{until})
				return nil
			}
		}
		return ctx.Err()
	}, nil
}

type lease struct{ until time.Time }

func (l lease) Token() int64     { return 0 }
func (l lease) Until() time.Time { return l.until }

func (l lease) Err() error {
	if time.Now().After(l.until) {
		return errors.New("expired")
	}
	return nil
}

// An audit needs no script, and no TestMain either. Without the names of scenarios
// it plays them all, and this lock would fail.
func TestAuditOfMyLock(t *testing.T) {
	audittest.Run(t, audit.Lock{Name: "mine", Topology: audit.Single, Driver: connect}, "partition")
}

func TestMyLockWhenItsNodeRestarts(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	stock := chaos.Request{Names: []string{"stock"}}

	history, err := chaos.Run(t.Context(), chaos.Config{Driver: "mine", Nodes: 1, TTL: time.Minute}, func(s *chaos.Stage) {
		a := s.Clients[0].Lock(stock)
		a.Read()
		s.Restart(0)
		s.Clients[1].Lock(stock).Sell()
		a.Write()
		a.Unlock()
	})
	require.NoError(t, err)

	result := check.History(history, check.Minimum{Grants: 2, Faults: 1})
	t.Log(result.Why)
	// For a lock that survives this, you would require check.Safe.
	require.Equal(t, check.Violated, result.Verdict)
	require.Equal(t, []check.Kind{check.LostUpdate, check.Overlap}, result.Kinds())
}
