package integration_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

// An ailment keeps a running node from taking locks.
type ailment struct {
	args []string
	// sign is what errors say of it.
	sign        string
	begin, cure func(*testing.T, *cluster.Node)
}

func command(words ...string) func(*testing.T, *cluster.Node) {
	return func(t *testing.T, node *cluster.Node) {
		t.Helper()
		chaostest.Do(t, node, words...)
	}
}

var ailments = map[string]ailment{
	"cannot save":      {sign: "MISCONF", begin: failToSave, cure: command("CONFIG", "SET", "save", "")},
	"out of memory":    {sign: "out of memory", begin: command("CONFIG", "SET", "maxmemory", "1"), cure: command("CONFIG", "SET", "maxmemory", "0")},
	"read-only":        {sign: "replica", begin: demote, cure: command("REPLICAOF", "NO", "ONE")},
	"lacks replicas":   {sign: "NOREPLICAS", begin: command("CONFIG", "SET", "min-replicas-to-write", "1"), cure: command("CONFIG", "SET", "min-replicas-to-write", "0")},
	"busy in a script": {sign: "BUSY", args: []string{"--lua-time-limit", "10"}, begin: runEndlessScript, cure: command("SCRIPT", "KILL")},
	"loading": {
		sign: "LOADING", args: []string{"--enable-debug-command", "yes", "--loading-process-events-interval-bytes", "1024", "--rdbcompression", "no"},
		begin: loadSlowly, cure: command("CONFIG", "SET", "key-load-delay", "0"),
	},
}

func failToSave(t *testing.T, node *cluster.Node) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Join(node.Dir(), "dump.rdb", "in the way"), 0o700))
	chaostest.Do(t, node, "CONFIG", "SET", "save", "3600 1")
	chaostest.Do(t, node, "BGSAVE")
	awaitRefusal(t, node, "MISCONF")
}

func demote(t *testing.T, node *cluster.Node) {
	t.Helper()
	chaostest.Do(t, node, "REPLICAOF", "127.0.0.1", fmt.Sprint(chaostest.Port(t).Number))
}

func runEndlessScript(t *testing.T, node *cluster.Node) {
	t.Helper()
	occupy(t, node, "BUSY", "EVAL", "while true do end", "0")
}

func loadSlowly(t *testing.T, node *cluster.Node) {
	t.Helper()
	chaostest.Do(t, node, "DEBUG", "POPULATE", "5000", "filler", "1024")
	chaostest.Do(t, node, "CONFIG", "SET", "key-load-delay", "10000")
	occupy(t, node, "LOADING", "DEBUG", "RELOAD")
}

// occupy starts a command that does not end by itself, and waits until the node refuses others.
func occupy(t *testing.T, node *cluster.Node, refusal string, command ...string) {
	t.Helper()
	go func() { _, _ = node.Do(t.Context(), command...) }()
	awaitRefusal(t, node, refusal)
}

func awaitRefusal(t *testing.T, node *cluster.Node, refusal string) {
	t.Helper()
	eventually(t, "the node answers "+refusal, func() bool {
		_, err := node.Do(bounded(t), "PING")
		return err != nil && strings.Contains(err.Error(), refusal)
	})
}

func TestAilingNodeIsOutvotedNamedAndRejoinsOnceCured(t *testing.T) {
	t.Parallel()
	for title, ailment := range ailments {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			if (title == "loading" || title == "lacks replicas") && isRedis60(t) {
				t.Skip("Redis 6.0 cannot be made to refuse scripts in this way")
			}
			nodes := chaostest.StartWith(t, 3, cluster.Config{Args: func(*cluster.Node) []string { return ailment.args }})
			b, patient := adopt(t, nodes, timing(brief)), nodes.Nodes[0]
			client, rival := b.client(), b.client()
			requireHandover(t, client, rival)
			held := lock(t, client, "held")
			b.awaitCopies("held", 3)

			ailment.begin(t, patient)
			requireHandover(t, client, rival)
			require.NoError(t, held.Verify(bounded(t)))
			require.ErrorContains(t, status(t, client).Nodes[0].Err, ailment.sign)

			require.NoError(t, nodes.Nodes[1].Kill())
			for _, asker := range []*redlock.Client{client, b.client()} {
				requireMentions(t, refusal(t, redlock.ErrNoQuorum, asker, "free"), patient.Addr(), ailment.sign)
			}

			ailment.cure(t, patient)
			if title == "read-only" {
				// A node that has been a replica may have a former master that still grants with the silent one (R7).
				eventually(t, "the error names the silent node", func() bool {
					return strings.Contains(fmt.Sprint(errorOf(client.TryLock(bounded(t), "free"))), "wait to hear from "+nodes.Nodes[1].Addr())
				})
				require.NoError(t, restart(nodes.Nodes[1]))
			}
			cycle(t, client, "free")
		})
	}
}

// rueidis panics if a node answers MISCONF while a subscription is being ended.
func TestWaitersComeAndGoOnANodeThatCannotSave(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	lock(t, b.client(), name)
	client := b.client()
	w := await(t, client, name)
	awaitSubscribers(t, b.Nodes[0], 1)
	failToSave(t, b.Nodes[0])
	w.cancel()
	require.ErrorIs(t, w.result(), context.Canceled)
	require.ErrorContains(t, incurable(t, client, "free", redlock.WithWait(moment)), "MISCONF")
	require.NoError(t, client.Close())
}

func TestFullNodesStillRenewAndRelease(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	lease := lock(t, b.client(), name)
	b.awaitCopies(name, 3)
	b.each("CONFIG", "SET", "maxmemory", "1")
	outlive(t, lease, brief+moment)
	unlock(t, lease)
	b.awaitClean()
}
