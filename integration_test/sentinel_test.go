package integration_test

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/topology"
	"github.com/quorumlock/quorumlock/internal/testcert"
	"github.com/quorumlock/quorumlock/redlock"
)

// setUp starts a topology, or skips the test if this machine cannot run it.
func setUp[T io.Closer](t *testing.T, start func(context.Context) (T, error)) T {
	t.Helper()
	chaostest.Need(t, chaostest.Redis)
	started, err := start(t.Context())
	if errors.Is(err, cluster.ErrUnavailable) {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, started.Close()) })
	return started
}

func startSentinels(t *testing.T, config topology.SentinelConfig) *topology.SentinelSet {
	t.Helper()
	return setUp(t, func(ctx context.Context) (*topology.SentinelSet, error) { return topology.StartSentinels(ctx, config) })
}

// initialised returns a client whose nodes vote.
func initialised(t *testing.T, nodes []string, settings ...setting) *redlock.Client {
	t.Helper()
	client := connect(t, nodes, settings...)
	require.NoError(t, client.Init(bounded(t)))
	return client
}

func from(host topology.Host) setting {
	return func(c *redlock.Config) { c.Dial = host.Dial }
}

// The lock never reaches the replica, and the holder renews it for as long as it is let.
func TestOneSentinelNodeNeverHasTwoHolders(t *testing.T) {
	t.Parallel()
	for fault, apply := range map[string]func(*testing.T, *topology.SentinelSet, topology.Host){
		"planned failover": func(t *testing.T, s *topology.SentinelSet, _ topology.Host) {
			t.Helper()
			_, err := s.Failover(bounded(t))
			require.NoError(t, err)
		},
		"killed master": func(t *testing.T, s *topology.SentinelSet, _ topology.Host) {
			t.Helper()
			require.NoError(t, s.Servers[0].Node.Kill())
		},
		"paused master": func(t *testing.T, s *topology.SentinelSet, holder topology.Host) {
			t.Helper()
			old := s.Servers[0]
			require.NoError(t, old.Node.Freeze())
			_, err := s.Master(bounded(t), old)
			require.NoError(t, err)
			s.Isolate(old.Host, holder) // Nobody tells it that it was replaced.
			require.NoError(t, old.Node.Thaw())
		},
		"master cut off with the holder and a Sentinel": func(_ *testing.T, s *topology.SentinelSet, holder topology.Host) {
			s.Isolate(s.Servers[0].Host, s.Sentinels[0].Host, holder)
		},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			s := startSentinels(t, topology.SentinelConfig{})
			host, old := s.NewHost(), s.Servers[0].Node
			// The holder lists only the Sentinel that may be cut off with it.
			first, _, _ := strings.Cut(s.URL(), "&")
			holder := initialised(t, []string{first}, timing(brief), from(host))
			require.NoError(t, old.StallReplication(bounded(t)))
			lease := lock(t, holder, name)
			next := await(t, connect(t, []string{s.URL()}, timing(brief)), name)
			next.requirePending()

			apply(t, s, host)
			requireSuccession(t, lease, next)
			require.ErrorIs(t, lease.Err(), redlock.ErrLost)
			_, err := holder.TryLock(within(t, brief), name)
			require.Error(t, err)

			s.Heal()
			unlock(t, next.lease)
			require.Greater(t, cycle(t, holder, name), next.lease.Token())
		})
	}
}

func TestGrantByMessageDoesNotCountWithoutTheSentinels(t *testing.T) {
	t.Parallel()
	s := startSentinels(t, topology.SentinelConfig{})
	host := s.NewHost()
	lease := lock(t, initialised(t, []string{s.URL()}), name)
	next := await(t, connect(t, []string{s.URL()}, from(host)), name)
	awaitSubscribers(t, s.Servers[0].Node, 1)
	next.requirePending()
	s.Cut(host, s.Sentinels[1].Host)
	s.Cut(host, s.Sentinels[2].Host)
	time.Sleep(2*time.Second + moment) // A Sentinel's word counts for two seconds.
	unlock(t, lease)
	next.requirePending()
	s.Heal()
	next.granted()
}

// Sentinels may promote a former master that is still a master. Here they are told to.
func TestMasterThatIsNamedAgainHasForgotten(t *testing.T) {
	t.Parallel()
	s := startSentinels(t, topology.SentinelConfig{})
	cycle(t, initialised(t, []string{s.URL()}, timing(lasting)), name)
	_, port, _ := strings.Cut(s.Servers[0].Addr, ":")
	hello := "127.0.0.1,1," + strings.Repeat("f", 40) + ",2," + topology.MasterName + ",127.0.0.1," + port + ",2"
	for _, sentinel := range s.Sentinels {
		chaostest.Do(t, sentinel.Node, "PUBLISH", "__sentinel__:hello", hello)
	}
	err := refusal(t, redlock.ErrNoQuorum, connect(t, []string{s.URL()}, timing(lasting)), name)
	require.Regexp(t, `votes in 1h0m3[78]`, err.Error(), "the guard, the Sentinels' two seconds and the drift margin")
}

func TestSentinelsWithPasswordsAndTLS(t *testing.T) {
	t.Parallel()
	const own = "s3cr3t+,&"
	config := topology.SentinelConfig{Password: password, SentinelPassword: own}
	config.Certificate, config.Key = testcert.SelfSigned(t)
	s := startSentinels(t, config)
	settings := []setting{secured(trusting(t, config.Certificate)), login("", password)}
	nodes := []string{s.URL() + "&sentinel_password=" + url.QueryEscape(own)}
	client := initialised(t, nodes, settings...)
	require.NoError(t, s.Sentinels[0].Node.Kill())
	requireHandover(t, client, connect(t, nodes, settings...))

	require.NoError(t, s.Sentinels[0].Node.Start(bounded(t)))
	for node, cause := range map[string]string{
		s.URL(): "sentinel_password",
		strings.Replace(nodes[0], topology.MasterName, "other", 1):             "no master of that name",
		"rediss://" + s.Servers[0].Addr + "?master_set=" + topology.MasterName: "not a Sentinel",
	} {
		err := incurable(t, connect(t, []string{node}, settings...), name)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "s3cr3t")
	}
}

func TestOneSentinelUnderTwoAddressesIsNoMajority(t *testing.T) {
	t.Parallel()
	s := startSentinels(t, topology.SentinelConfig{Password: password, SentinelPassword: password})
	alias := chaostest.Links(t, []string{s.Sentinels[0].Addr}).Addrs()[0]
	nodes := []string{nodeURL("", s.Sentinels[0].Addr) + "?master_set=" + topology.MasterName + "&addr=" + alias}
	cycle(t, initialised(t, nodes), name)
	strike(t, []*cluster.Node{s.Sentinels[1].Node, s.Sentinels[2].Node}, (*cluster.Node).Kill)
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, connect(t, nodes), name), "no majority of its 3 Sentinels")
}

func startLoneSentinel(t *testing.T) *cluster.Cluster {
	t.Helper()
	if isRedis60(t) {
		t.Skip("the harness logs in as a user, and a Sentinel of Redis 6.0 has none")
	}
	return setUp(t, func(ctx context.Context) (*cluster.Cluster, error) {
		return cluster.StartSentinel(ctx, cluster.Config{})
	})
}

func TestLoneSentinelIsFollowedIntoADatabase(t *testing.T) {
	t.Parallel()
	set := startLoneSentinel(t)
	nodes := []string{"redis://" + set.Nodes[cluster.Sentinel].Addr() + "/2?master_set=" + cluster.MasterName}
	lease := lock(t, initialised(t, nodes, timing(brief)), name)
	require.NoError(t, set.Nodes[cluster.Master].Kill())
	requireSuccession(t, lease, await(t, connect(t, nodes, timing(brief)), name))
	require.NotEmpty(t, info(t, set.Nodes[cluster.Replica], "keyspace", "db2"))
}
