package integration_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

// leastRights are all that a client needs, for the prefix "lock:".
func leastRights(t *testing.T) string {
	t.Helper()
	const common = "~lock:* ~__redlock__:* +eval +evalsha +info +time +ping +subscribe +publish +exists +pttl +pexpire " +
		"+hget +hmget +hset +hdel +hgetall +zadd +zrange +zrem +scan "
	if isRedis60(t) {
		return common + "+hscan"
	}
	return common + "+hrandfield resetchannels &__redlock__:*"
}

// isRedis60 reports whether the server is the one with no HRANDFIELD and no rights for channels.
func isRedis60(t *testing.T) bool {
	t.Helper()
	version, err := exec.CommandContext(t.Context(), chaostest.Need(t, chaostest.Redis), "--version").Output()
	require.NoError(t, err)
	return strings.Contains(string(version), " v=6.0.")
}

// restricted returns n nodes whose clients have only the given rights.
func restricted(t *testing.T, n int, rights string) *bed {
	t.Helper()
	b := start(t, n)
	b.each(append([]string{"ACL", "SETUSER", "locker", "on", ">" + password}, strings.Fields(rights)...)...)
	b.each("ACL", "SETUSER", "default", "off")
	b.settings = []setting{login("locker", password), prefixed("lock:")}
	return b
}

func TestLeastRightsSufficeForEveryCall(t *testing.T) {
	t.Parallel()
	b := restricted(t, 1, leastRights(t))
	client, rival := b.client(), b.client()
	require.NoError(t, client.Init(bounded(t)))
	requireHandover(t, client, rival)
	awaitSubscribers(t, b.Nodes[0], 1)
	for _, opt := range []redlock.Option{redlock.WithShared(), redlock.WithPermits(2), redlock.WithFair(), redlock.WithMinHold(moment)} {
		lease := lock(t, client, name, opt)
		require.NoError(t, lease.Extend(bounded(t), time.Minute))
		unlock(t, lease)
	}
	awaitAll(t, client, []string{"a", "b"}).granted()
	require.Contains(t, list(t, client, ""), "a")
	require.NoError(t, client.Revoke(bounded(t), "a"))
	require.NoError(t, status(t, client).Nodes[0].Err)
	require.Empty(t, chaostest.Do(t, b.Nodes[0], "ACL", "LOG").Items)
}

func TestUserWithoutChannelsOrAdminCommandsStillWorks(t *testing.T) {
	t.Parallel()
	if isRedis60(t) {
		t.Skip("Redis 6.0 has no rights for channels")
	}
	b := restricted(t, 3, "~* resetchannels +@all -config -client -cluster")
	client, rival := b.client(), b.client()
	requireHandover(t, client, rival)
	passOn(t, b, client, rival, redlock.WithFair())
	found := status(t, client)
	require.Equal(t, 3, found.Voting)
	require.Equal(t, []string{"publish"}, found.Nodes[0].MissingRights)
}

func TestMissingRightFailsAtOnceAndLeavesNoKey(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"info", "time", "hset", "pexpire", "hmget", "@scripting"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			b := restricted(t, 1, leastRights(t)+" -"+command)
			client := b.client()
			requireMentions(t, incurable(t, client, name), b.Addrs()[0], "rights")
			require.Equal(t, redlock.NodeUnfit, status(t, client).Nodes[0].State)
			require.Zero(t, b.copies("lock:"+name))
		})
	}
}

func TestForbiddenNameDoesNotFailTheCallsBatchedWithIt(t *testing.T) {
	t.Parallel()
	client, ctx := restricted(t, 1, leastRights(t)).client(prefixed("")), bounded(t)
	forEach(t, numbered("", 400), func(i int, name string) error {
		if i%2 == 0 {
			return client.Do(ctx, "lock:"+name, nothing)
		}
		assert.ErrorContains(t, client.Do(ctx, "other:"+name, nothing), "rights")
		return nil
	})
}

func TestRightsForThePrefixAloneNameTheMissingPattern(t *testing.T) {
	t.Parallel()
	client := restricted(t, 1, "~lock:* +@all").client()
	requireMentions(t, incurable(t, client, name), "~__redlock__:*")
	requireMentions(t, status(t, client).Nodes[0].Err, "~__redlock__:*")
}
