package node

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

func openConn(t *testing.T, process *cluster.Node) *conn {
	t.Helper()
	address, err := parseAddress("redis://" + process.Addr() + "?dial_timeout=1m&write_timeout=1m")
	require.NoError(t, err)
	redis := NewRedis(address, Policy{Guard: time.Hour})
	t.Cleanup(redis.Close)
	c, err := redis.open(t.Context())
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// votingConn returns a connection whose last audit never grows old, so that only
// the checks of each call are left.
func votingConn(t *testing.T, process *cluster.Node) *conn {
	t.Helper()
	c := openConn(t, process)
	_, err := c.Init(t.Context())
	require.NoError(t, err)
	stamp, err := c.Run(nil, nil)
	require.NoError(t, err)
	require.Zero(t, stamp.VotesIn)
	c.encoder.audited = time.Now().Add(time.Hour)
	return c
}

// demote makes process the replica of a master that does not exist.
func demote(t *testing.T, process *cluster.Node) {
	t.Helper()
	chaostest.Do(t, process, "REPLICAOF", "127.0.0.1", strconv.Itoa(chaostest.Port(t).Number))
}

func TestP1ANodeThatWasAReplicaBetweenTwoCallsIsYoung(t *testing.T) {
	process := chaostest.Node(t)
	c := votingConn(t, process)
	demote(t, process)
	chaostest.Do(t, process, "REPLICAOF", "NO", "ONE")
	stamp, err := c.Run(nil, nil)
	require.NoError(t, err)
	require.Greater(t, stamp.VotesIn, time.Hour)
}

func TestP3InitAppliesOnlyToTheIdentityThatItRead(t *testing.T) {
	process := chaostest.Node(t)
	in, err := openConn(t, process).command("identity")
	require.NoError(t, err)
	require.NoError(t, process.Kill())
	require.NoError(t, process.Start(t.Context()))

	c := openConn(t, process)
	_, err = c.command("init", in.text(), c.encoder.guard, "false")
	require.ErrorContains(t, err, "restarted")
	stamp, err := c.Run(nil, nil)
	require.NoError(t, err)
	require.Positive(t, stamp.VotesIn)
}

func TestP4ANodeStopsVotingTheMomentItIsAReplica(t *testing.T) {
	process := chaostest.Node(t)
	c := votingConn(t, process)
	demote(t, process)
	_, err := c.Run(nil, nil)
	require.ErrorContains(t, err, "it is a replica")
}
