package integration_test

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestTakeThatWaitedOnBlockedNodesDoesNothingAfterClose(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	client := b.client()
	cycle(t, client, "warm")
	b.awaitClean()
	strike(t, b.Nodes, (*cluster.Node).Freeze)
	_ = refusal(t, redlock.ErrNoQuorum, client, name, redlock.WithMinHold(time.Hour))
	require.NoError(t, client.Close())
	strike(t, b.Nodes, (*cluster.Node).Thaw)
	lockNow(t, b.client(), name)
}

// A relay is a connection whose far end a test controls, as a proxy or a NAT would.
type relay struct {
	net.Conn
	state *atomic.Int32
	held  chan func() // delivers what was written while holding
}

const (
	relaying = iota
	holding  // writes are kept, and outlive the connection
	dead     // writes vanish
)

func (r relay) Write(p []byte) (int, error) {
	switch r.state.Load() {
	case holding:
		kept := append([]byte(nil), p...)
		r.held <- func() {
			if conn, err := net.Dial("tcp", r.RemoteAddr().String()); err == nil {
				_, _ = conn.Write(kept)
				_, _ = conn.Read(make([]byte, 1))
				_ = conn.Close()
			}
		}
		return 0, errors.Join(r.Close(), net.ErrClosed)
	case dead:
		_, err := r.Conn.Write(nil) // This fails once the client has closed it.
		return len(p), err
	}
	return r.Conn.Write(p)
}

// relays returns a setting that routes a client through relays, and a function that puts
// those that are open by then in a state.
func relays(held chan func()) (setting, func(state int32)) {
	var mu sync.Mutex
	current := new(atomic.Int32)
	return func(c *redlock.Config) {
			c.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				mu.Lock()
				defer mu.Unlock()
				return relay{conn, current, held}, err
			}
		}, func(state int32) {
			mu.Lock()
			defer mu.Unlock()
			current.Store(state)
			current = new(atomic.Int32)
		}
}

func TestTakeThatAProxyDeliversAfterItsReleaseDoesNothing(t *testing.T) {
	t.Parallel()
	b, held := start(t, 3), make(chan func(), 16)
	relayed, set := relays(held)
	client := b.client(relayed)
	cycle(t, client, "warm")
	b.awaitClean()
	set(holding)
	cycle(t, client, name) // Each take is sent again on a new connection.
	for range b.Nodes {
		deliver := receive(t, held)
		eventually(t, "every node has been told", func() bool {
			for _, node := range b.Nodes {
				if len(chaostest.Do(t, node, "KEYS", "__redlock__:closed:*").Items) == 0 {
					return false
				}
			}
			return b.copies(name) == 0
		})
		deliver()
	}
	require.Zero(t, b.copies(name))
}

func TestConnectionThatDiedSilentlyCostsOneRetry(t *testing.T) {
	t.Parallel()
	relayed, set := relays(nil)
	client := start(t, 3).client(relayed)
	cycle(t, client, "warm")
	set(dead)
	lockNow(t, client, name)
}

func TestStarvedProcessDoesNotBlameTheNodes(t *testing.T) {
	var events journal
	b := start(t, 3)
	addrs := make([]string, len(b.Nodes))
	for i, addr := range b.Addrs() {
		// As 150 goroutines are to the default timeout, so 30 are to this one.
		addrs[i] = "redis://" + addr + "?write_timeout=200ms&dial_timeout=200ms"
	}
	client := connect(t, addrs, events.attach)
	lease := lock(t, client, name)
	b.awaitCopies(name, 3)

	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var stop atomic.Bool
	var hogs sync.WaitGroup
	defer hogs.Wait()
	defer stop.Store(true)
	for range 30 {
		hogs.Go(func() {
			for !stop.Load() {
				continue
			}
		})
	}
	for range 3 {
		require.NoError(t, lease.Verify(bounded(t)))
	}
	for _, event := range events.of(redlock.EventNodeChanged) {
		require.Equal(t, redlock.NodeVoting, event.NodeState, event.Err)
	}
}

func TestLeadCampaignsThroughRefusedLoginsAndSaysWhy(t *testing.T) {
	t.Parallel()
	var log journal
	b := restricted(t, 3, leastRights(t))
	b.settings = append(b.settings, log.attach)
	terms, client := make(chan *redlock.Lease), b.client(func(c *redlock.Config) { c.TTL = brief })
	ctx, cancel := context.WithCancel(t.Context())
	ended := background(func() error {
		return client.Lead(ctx, name, func(ctx context.Context, lease *redlock.Lease) error {
			terms <- lease
			<-ctx.Done()
			return nil
		})
	})
	first := receive(t, terms)
	b.each("ACL", "SETUSER", "locker", "off")
	b.each("CLIENT", "KILL", "USER", "locker")
	require.ErrorContains(t, ending(t, first), "wrong user name or password")
	log.awaitLog(t, "campaign failed")
	b.each("ACL", "SETUSER", "locker", "on")
	require.Greater(t, receive(t, terms).Token(), first.Token())
	cancel()
	require.ErrorIs(t, receive(t, ended), context.Canceled)
}

func TestReaderBesideALongerOneIsRenewedOnFullNodes(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	client := b.client()
	lock(t, client, name, redlock.WithShared(), redlock.WithTTL(time.Hour))
	short := lock(t, client, name, redlock.WithShared(), redlock.WithTTL(brief))
	b.each("CONFIG", "SET", "maxmemory", "1")
	outlive(t, short, brief+moment)
}

func TestNodeThatBootedHoursFastVotesAGuardAfterItIsCorrected(t *testing.T) {
	t.Parallel()
	b := adopt(t, chaostest.StartWith(t, 3, cluster.Config{FakeClock: true}), timing(brief))
	client := b.client()
	require.NoError(t, b.Nodes[0].StepClock(t.Context(), 8*time.Hour))
	require.NoError(t, flush(b.Nodes[0]))
	cycle(t, client, name)
	eventually(t, "the node has been found blank", func() bool { return status(t, client).Voting == 2 })
	require.NoError(t, b.Nodes[0].StepClock(t.Context(), -8*time.Hour))
	require.NoError(t, b.Nodes[1].Kill())
	require.InDelta(t, time.Now().UnixMicro(), cycle(t, client, name), float64(time.Minute.Microseconds()))
}

func TestShortPasswordIsNotGivenAwayByBlanks(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	b.each("ACL", "SETUSER", "default", ">e", "-time")
	err := incurable(t, b.client(login("", "e")), name)
	require.Regexp(t, "user executing the script|User default has no permissions", err.Error())
}
