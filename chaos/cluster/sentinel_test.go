package cluster_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

func TestSentinelDoesNotTakeItsNewMasterForDead(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	c, err := cluster.StartSentinel(t.Context(), cluster.Config{})
	require.NoError(t, err)
	defer c.Close()
	sentinel := c.Nodes[cluster.Sentinel]
	log := func() string {
		text, _ := os.ReadFile(sentinel.Dir() + ".log") // An empty one fails below.
		return string(text)
	}

	// The switch then comes just after a dial of the dead master, when the next is furthest off.
	time.Sleep(time.Second)
	require.NoError(t, c.Nodes[cluster.Master].Kill())
	chaostest.Do(t, sentinel, "SENTINEL", "FAILOVER", cluster.MasterName)
	require.Eventually(t, func() bool { return strings.Contains(log(), "+switch-master") }, time.Minute, 20*time.Millisecond)
	time.Sleep(1500 * time.Millisecond)
	require.NotContains(t, log(), fmt.Sprintf("+sdown master %s 127.0.0.1 %d", cluster.MasterName, c.Nodes[cluster.Replica].Port()))
}
