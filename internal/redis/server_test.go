package redis_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/redis"
	"github.com/quorumlock/quorumlock/internal/sim"
)

// A server is a real or a simulated node, and what can be done to both.
type server interface {
	transport(redis.Policy) node.Transport
	flush()
	// restart keeps the data, as persistence would.
	restart()
	revoke(key string) error
	// plant writes another program's lock, or its data if ttl is zero.
	plant(key string, ttl time.Duration)
	owners(key string) (sorted []string, ttl time.Duration)
	publish(client, message string)
}

type simulated struct{ *sim.Node }

func newSimulated() simulated { return simulated{sim.NewNode(sim.Clock{})} }

func (s simulated) transport(p redis.Policy) node.Transport {
	return sim.NewLink(s.Node, p, sim.Steady(0))
}
func (s simulated) flush()                                      { s.Flush() }
func (s simulated) restart()                                    { s.RestartFrom(s.Snapshot()) }
func (s simulated) revoke(key string) error                     { return s.Revoke(policy, key) }
func (s simulated) plant(key string, ttl time.Duration)         { s.Plant(key, ttl) }
func (s simulated) owners(key string) ([]string, time.Duration) { return s.Owners(key) }
func (s simulated) publish(client, message string) {
	s.Publish(redis.Dialect{}.Channel(client), message)
}

type actual struct {
	t       *testing.T
	process *cluster.Node
	address redis.Address
}

func newActual(t *testing.T, process *cluster.Node) actual {
	t.Helper()
	addresses, err := redis.ParseAddresses([]string{"redis://" + process.Addr() + "?dial_timeout=1m&write_timeout=1m"})
	require.NoError(t, err)
	return actual{t: t, process: process, address: addresses[0]}
}

// operate runs work on a connection of its own.
func (a actual) operate(work func(node.Conn)) {
	conn, err := a.transport(policy).Connect(a.t.Context())
	require.NoError(a.t, err)
	defer conn.Close()
	work(conn)
}

func (a actual) do(command ...string) { chaostest.Do(a.t, a.process, command...) }

func (a actual) transport(p redis.Policy) node.Transport { return redis.NewServer(a.address, p) }
func (a actual) flush()                                  { a.do("FLUSHALL") }
func (a actual) publish(client, message string)          { a.do("PUBLISH", "__redlock__:wake:"+client, message) }

func (a actual) restart() {
	snapshot, err := a.process.Snapshot(a.t.Context())
	require.NoError(a.t, err)
	require.NoError(a.t, a.process.Kill())
	require.NoError(a.t, a.process.StartFrom(a.t.Context(), snapshot))
}

func (a actual) revoke(key string) (err error) {
	a.operate(func(conn node.Conn) { _, err = conn.Revoke(key) })
	return err
}

func (a actual) plant(key string, ttl time.Duration) {
	command := []string{"SET", key, "theirs"}
	if ttl > 0 {
		command = append(command, "PX", strconv.FormatInt(ttl.Milliseconds(), 10))
	}
	a.do(command...)
}

func (a actual) owners(key string) (owners []string, ttl time.Duration) {
	a.operate(func(conn node.Conn) {
		view, err := conn.Inspect(key)
		require.NoError(a.t, err)
		for _, entry := range view.Keys[0].Entries {
			owners, ttl = append(owners, entry.Owner), view.Keys[0].TTL
		}
	})
	slices.Sort(owners)
	return owners, ttl
}
