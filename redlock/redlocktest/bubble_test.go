package redlocktest_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

func TestARivalWaitsOutALongHoldInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, began := redlocktest.Start(t), time.Now()
		first, err := nodes.Client().Lock(t.Context(), "a")
		require.NoError(t, err)
		time.AfterFunc(10*time.Minute, func() { assert.NoError(t, first.Unlock(t.Context())) })

		second, err := nodes.Client().Lock(t.Context(), "a")
		require.NoError(t, err)
		require.WithinRange(t, time.Now(), began.Add(10*time.Minute), began.Add(10*time.Minute+time.Second))
		require.Greater(t, second.Token(), first.Token())
	})
}

func TestAnOutageEndsALeaseInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := redlocktest.Start(t)
		client := nodes.Client()
		lease, err := client.Lock(t.Context(), "a")
		require.NoError(t, err)
		nodes.StopNode(0)
		nodes.StopNode(1)
		<-lease.Context().Done()
		require.ErrorIs(t, lease.Err(), redlock.ErrLost)

		nodes.StartNode(0)
		lease, err = client.Lock(t.Context(), "a", redlock.WithWait(time.Minute))
		require.NoError(t, err)
		nodes.Lose(lease)
		require.ErrorIs(t, lease.Err(), redlock.ErrLost)
	})
}

func TestClientsTakeTurnsInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, began := redlocktest.Start(t), time.Now()
		var workers sync.WaitGroup
		for range 4 {
			client := nodes.Client()
			for range 3 {
				workers.Go(func() {
					assert.NoError(t, client.Do(t.Context(), "a", func(context.Context, *redlock.Lease) error {
						time.Sleep(time.Second)
						return nil
					}))
				})
			}
		}
		workers.Wait()
		require.GreaterOrEqual(t, time.Since(began), 12*time.Second)
	})
}
