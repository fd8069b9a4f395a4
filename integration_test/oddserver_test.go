package integration_test

import (
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestNodeThatHidesACommandFailsAtOnce(t *testing.T) {
	t.Parallel()
	node := chaostest.Node(t, "--rename-command", "TIME", "")
	requireMentions(t, incurable(t, connect(t, []string{node.Addr()}), name), node.Addr(), "available to scripts")
}

// Protected mode spares loopback, so this server only says what a real one would.
func TestNodeInProtectedModeFailsAtOnce(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 1024))
			_, _ = conn.Write([]byte("-DENIED Redis is running in protected mode\r\n"))
			conn.Close()
		}
	}()
	requireMentions(t, incurable(t, connect(t, []string{listener.Addr().String()}), name), "protected mode", "password")
}

func TestNodeWithoutRESP3WorksAndIsNotDialledOverAndOver(t *testing.T) {
	t.Parallel()
	b := adopt(t, chaostest.StartWith(t, 1, cluster.Config{Args: func(*cluster.Node) []string {
		return []string{"--rename-command", "HELLO", ""}
	}}))
	dials := func() int {
		n, err := strconv.Atoi(info(t, b.Nodes[0], "stats", "total_connections_received"))
		require.NoError(t, err)
		return n
	}
	before := dials()
	cycle(t, b.client(), name)
	time.Sleep(brief)
	require.LessOrEqual(t, dials(), before+connectionsPerNode+1, "one is the test's own")
}

func TestPasswordThatIsPartOfAnErrorCodeWorks(t *testing.T) {
	t.Parallel()
	node := chaostest.Node(t)
	chaostest.Do(t, node, "ACL", "SETUSER", "app", "on", ">SCRIPT", "~*", "+@all")
	require.NoError(t, connect(t, []string{"redis://app:SCRIPT@" + node.Addr()}).Init(bounded(t)))
}

func TestReleaseThatANodeRefusesIsSentAgain(t *testing.T) {
	t.Parallel()
	b := start(t, 1, timing(lasting))
	lease, ailment := lock(t, b.client(), name), ailments["cannot save"]
	ailment.begin(t, b.Nodes[0])
	require.ErrorContains(t, lease.Unlock(t.Context()), ailment.sign)
	ailment.cure(t, b.Nodes[0])
	b.awaitClean()
}

func TestStatusLeavesALockWithAReservedLookingNameAlone(t *testing.T) {
	t.Parallel()
	b := start(t, 1, prefixed("app:"))
	client := b.client()
	lock(t, client, "__redlock__:check")
	_, err := client.Status(bounded(t))
	require.NoError(t, err)
	require.Greater(t, chaostest.Do(t, b.Nodes[0], "PTTL", "app:__redlock__:check").Int, int64(2000))
}

// A place is stored as JSON, which one server has to write without a library.
func TestLabelSurvivesTheQueue(t *testing.T) {
	t.Parallel()
	const label = "a \"b\":1,} \\u0041 \n é"
	b := start(t, 1)
	lease := lock(t, b.client(), name)
	next := await(t, b.client(), name, redlock.WithLabel(label))
	b.awaitWaiters(name, 1)
	unlock(t, lease)
	next.granted()
	require.Equal(t, label, inspect(t, b.client()).Holders[0].Label)
}
