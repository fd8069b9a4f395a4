package cluster_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRestartsKeepTheAddressAndChooseTheData(t *testing.T) {
	t.Parallel()
	node, ctx := chaostest.Node(t), t.Context()
	chaostest.Do(t, node, "SET", "k", "old")
	snapshot, err := node.Snapshot(ctx)
	require.NoError(t, err)
	chaostest.Do(t, node, "SET", "k", "new")

	require.NoError(t, node.Kill())
	require.Zero(t, node.Pid())
	require.ErrorContains(t, node.Freeze(), "is down")
	_, err = node.Do(ctx, "PING")
	require.ErrorContains(t, err, "refused")

	require.NoError(t, node.Start(ctx))
	require.True(t, chaostest.Do(t, node, "GET", "k").Nil)
	require.NoError(t, node.StartFrom(ctx, snapshot))
	require.Equal(t, "old", chaostest.Do(t, node, "GET", "k").Text)
	require.NoError(t, node.StartFromDisk(ctx))
	require.Equal(t, "old", chaostest.Do(t, node, "GET", "k").Text)
	require.NoError(t, node.Flush(ctx))
	require.Zero(t, chaostest.Do(t, node, "DBSIZE").Int)
}

func TestFrozenNodeAnswersOnlyAfterThaw(t *testing.T) {
	t.Parallel()
	node := chaostest.Node(t)
	require.NoError(t, node.Freeze())
	require.NoError(t, node.Freeze())
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := node.Do(ctx, "PING")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, node.Thaw())
	require.Equal(t, "PONG", chaostest.Do(t, node, "PING").Text)
}

func TestAdminWorksWhateverTheArguments(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"--requirepass", "secret"}, {"--user", "default", "off"}, {"--cluster-enabled", "yes"}} {
		node := chaostest.Node(t, args...)
		info, err := node.Info(t.Context(), "server")
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(node.Pid()), info["process_id"])
	}
}

func TestReplies(t *testing.T) {
	t.Parallel()
	node := chaostest.Node(t)
	require.Equal(t, cluster.Reply{Text: "1", Int: 1}, chaostest.Do(t, node, "HSET", "h", "f", "7"))
	require.Equal(t, []string{"f", "7"}, chaostest.Do(t, node, "HGETALL", "h").Strings())
	require.Equal(t, []cluster.Reply{{Text: "7", Int: 7}, {Nil: true}}, chaostest.Do(t, node, "HMGET", "h", "f", "g").Items)
	_, err := node.Do(t.Context(), "GET", "h")
	require.ErrorContains(t, err, "WRONGTYPE")
	_, err = node.Do(t.Context(), "subscribe", "c")
	require.ErrorContains(t, err, "cannot send")
}

func TestFailedStartQuotesTheServer(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	_, err := cluster.Start(t.Context(), 2, cluster.Config{Args: func(*cluster.Node) []string { return []string{"--no-such-option", "1"} }})
	require.ErrorContains(t, err, "no-such-option")
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestMissingServerSaysWhatToDo(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("REDIS_SERVER", "")
	_, err := cluster.Start(t.Context(), 1, cluster.Config{})
	require.ErrorIs(t, err, cluster.ErrUnavailable)
	require.ErrorContains(t, err, "valkey-server")
}

func TestStepClock(t *testing.T) {
	t.Parallel()
	node := chaostest.StartWith(t, 1, cluster.Config{FakeClock: true}).Nodes[0]
	chaostest.Do(t, node, "SET", "k", "v", "EX", "100")
	require.NoError(t, node.StepClock(t.Context(), -1500*time.Millisecond))
	require.NoError(t, node.StepClock(t.Context(), -time.Hour))
	require.Greater(t, chaostest.Do(t, node, "TTL", "k").Int, int64(3600))
	require.NoError(t, node.StepClock(t.Context(), 2*time.Hour))
	require.True(t, chaostest.Do(t, node, "GET", "k").Nil)

	require.ErrorContains(t, chaostest.Node(t).StepClock(t.Context(), time.Second), "without FakeClock")
}

func TestReservedPortsAreDistinct(t *testing.T) {
	t.Parallel()
	seen := map[int]bool{}
	for range 400 { // by chance alone, some would be equal
		seen[chaostest.Port(t).Number] = true
	}
	require.Len(t, seen, 400)
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	if os.Getenv("BE_THE_PARENT") != "" {
		node := chaostest.Node(t)
		require.NoError(t, node.Freeze())
		fmt.Println(node.Addr(), filepath.Dir(node.Dir()))
		time.Sleep(time.Minute)
	}
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a death signal")
	}
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "BE_THE_PARENT=1")
	output, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	var addr, dir string
	_, err = fmt.Fscan(bufio.NewReader(output), &addr, &dir)
	require.NoError(t, err)
	require.DirExists(t, dir)

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
			return false
		}
		_, err = os.Stat(dir)
		return os.IsNotExist(err)
	}, 20*time.Second, 10*time.Millisecond)
}

func TestSentinelTopologyReplicatesUnlessStalled(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	c, err := cluster.StartSentinel(t.Context(), cluster.Config{})
	require.NoError(t, err)
	defer c.Close()
	master, replica := c.Nodes[cluster.Master], c.Nodes[cluster.Replica]
	known := chaostest.Do(t, c.Nodes[cluster.Sentinel], "SENTINEL", "GET-MASTER-ADDR-BY-NAME", cluster.MasterName).Strings()
	require.Equal(t, master.PeerAddr(), net.JoinHostPort(known[0], known[1]))

	require.NoError(t, master.StallReplication(t.Context()))
	chaostest.Do(t, master, "SET", "k", "v")
	replicated := func() bool {
		reply, err := replica.Do(t.Context(), "GET", "k")
		return err == nil && !reply.Nil
	}
	for range 20 {
		require.False(t, replicated())
		time.Sleep(10 * time.Millisecond)
	}
	require.NoError(t, master.ResumeReplication(t.Context()))
	require.Eventually(t, replicated, 20*time.Second, 20*time.Millisecond)
}

func TestServerThatDiesUnderFaketimeIsUnavailableNotBroken(t *testing.T) {
	chaostest.Need(t, chaostest.Faketime)
	t.Setenv("REDIS_SERVER", "false")
	_, err := cluster.FindFaketime(t.Context())
	require.ErrorIs(t, err, cluster.ErrUnavailable)
	require.ErrorContains(t, err, "libfaketime")
}
