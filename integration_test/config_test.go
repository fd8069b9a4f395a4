package integration_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

const password = "s3cr3t-p@ss/word"

func nodeURL(user, addr string) string {
	return (&url.URL{Scheme: "redis", User: url.UserPassword(user, password), Host: addr}).String()
}

func login(user, password string) setting {
	return func(c *redlock.Config) { c.Username, c.Password = user, password }
}

func TestBadConfigurationIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	addr := chaostest.Port(t).Addr()
	one := []string{addr}
	for cause, config := range map[string]redlock.Config{
		"no nodes":                {},
		"list at least one":       {Nodes: []string{" , "}},
		addr + " is listed twice": {Nodes: []string{addr, nodeURL("", addr) + "/1"}},
		"drift":                   {Nodes: one, TTL: 2 * time.Millisecond},
		"RestartGuard":            {Nodes: one, RestartGuard: -time.Second},
		"Prefix":                  {Nodes: one, Prefix: "__redlock__:"},
		"scheme":                  {Nodes: []string{"http://" + addr}},
		"port":                    {Nodes: []string{nodeURL("", "127.0.0.1:99999")}},
		"percent-encode":          {Nodes: []string{"redis://:s3cr3t%@" + addr}},
		"host is a number":        {Nodes: []string{addr + ",6380"}},
		"as host:port":            {Nodes: []string{"127.0.0.1 6379"}},
		"give one of them":        {Nodes: []string{"redis://" + addr + "?master_set=m&tag=t"}},
		"letters, digits":         {Nodes: []string{"redis://" + addr + "?tag={t}"}},
		"needs master_set":        {Nodes: []string{"redis://" + addr + "?sentinel_password=s3cr3t"}},
		"in sentinel_password":    {Nodes: []string{"redis://" + addr + "?master_set=m&sentinel_password=a,s3cr3t"}},
		"user or a password":      {Nodes: []string{"redis://s3cr3t@" + addr}},
	} {
		client, err := redlock.New(config)
		require.Nil(t, client, cause)
		require.ErrorIs(t, err, redlock.ErrInvalid)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "s3cr3t")
	}
}

// The list is refused as a repeat, so nothing is dialled.
func TestHostWithoutAPortMeansTheDefaultPort(t *testing.T) {
	t.Parallel()
	_, err := redlock.New(redlock.Config{Nodes: []string{"localhost", "LOCALHOST:6379"}})
	require.ErrorContains(t, err, "localhost:6379 is listed twice")
}

func TestNodeListsMayBeWrittenAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	a := b.Addrs()
	for _, nodes := range [][]string{
		{strings.Join(a, ",")},
		{" " + strings.Join(a, " , ") + ",\r\n"},
		{"redis://" + a[0] + "/", "REDIS://" + a[1] + "/0", "", a[2]},
	} {
		lease := lockNow(t, connect(t, nodes), name)
		b.awaitCopies(name, 3)
		unlock(t, lease)
		b.awaitCopies(name, 0)
	}
}

func TestURLChoosesTheDatabase(t *testing.T) {
	t.Parallel()
	node := chaostest.Node(t)
	client := connect(t, []string{"redis://" + node.Addr() + "/3"})
	require.NoError(t, client.Init(bounded(t)))
	lock(t, client, name)
	require.Contains(t, info(t, node, "keyspace", "db3"), "keys=3")
	require.Empty(t, info(t, node, "keyspace", "db0"))
	requireMentions(t, incurable(t, connect(t, []string{"redis://" + node.Addr() + "/99"}), name), node.Addr(), "database")
}

func TestPasswordComesFromTheURLOrTheConfig(t *testing.T) {
	t.Parallel()
	b := start(t, 2)
	chaostest.Do(t, b.Nodes[0], "CONFIG", "SET", "requirepass", password)
	chaostest.Do(t, b.Nodes[1], "CONFIG", "SET", "requirepass", "another")
	cycle(t, connect(t, []string{nodeURL("", b.Addrs()[0]), b.Addrs()[1]}, login("", "another")), name)
}

func TestWrongOrMissingPasswordFailsAtOnceAndIsNeverShown(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	b.each("CONFIG", "SET", "requirepass", "the right one")
	addr := b.Addrs()[0]
	for _, node := range []string{addr, nodeURL("", addr), nodeURL("nobody", addr)} {
		var log journal
		client := connect(t, []string{node}, log.attach)
		err := incurable(t, client, name)
		require.ErrorIs(t, err, redlock.ErrNoQuorum)
		requireMentions(t, err, addr, "password")
		log.awaitLog(t, addr)
		require.NotContains(t, fmt.Sprint(err, client.Init(bounded(t)), status(t, client), log.logged()), "s3cr3t")
	}
}

func TestEvenNumberOfNodesIsWarnedOfOnce(t *testing.T) {
	t.Parallel()
	for n, warnings := range map[int]int{2: 1, 3: 0} {
		var log journal
		client := start(t, n).client(log.attach)
		cycle(t, client, name)
		require.NoError(t, client.Close())
		require.Equal(t, warnings, strings.Count(log.logged(), "use an odd number"))
	}
}
