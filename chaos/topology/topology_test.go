package topology_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/topology"
	"github.com/quorumlock/quorumlock/internal/testcert"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The tests mostly wait.
	goleak.VerifyTestMain(m)
}

func started[T io.Closer](t *testing.T, start func(context.Context) (T, error)) T {
	t.Helper()
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	setUp, err := start(t.Context())
	if errors.Is(err, cluster.ErrUnavailable) {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, setUp.Close()) })
	return setUp
}

func sentinels(t *testing.T, config topology.SentinelConfig) *topology.SentinelSet {
	t.Helper()
	return started(t, func(ctx context.Context) (*topology.SentinelSet, error) { return topology.StartSentinels(ctx, config) })
}

// converse sends inline commands on conn, and returns all that comes back within wait.
func converse(t *testing.T, conn net.Conn, wait time.Duration, commands string) (string, error) {
	t.Helper()
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(wait)))
	_, err := io.WriteString(conn, commands+"\r\nQUIT\r\n")
	require.NoError(t, err)
	reply, err := io.ReadAll(conn)
	return string(reply), err
}

func dial(t *testing.T, from topology.Host, addr string) net.Conn {
	t.Helper()
	conn, err := from.Dial(t.Context(), "tcp", addr)
	require.NoError(t, err)
	return conn
}

func ask(t *testing.T, from topology.Host, addr, commands string) string {
	t.Helper()
	reply, err := converse(t, dial(t, from, addr), patience, commands)
	require.NoError(t, err)
	return reply
}

func TestAMasterIsIsolatedWithAClientAndASentinel(t *testing.T) {
	s := sentinels(t, topology.SentinelConfig{})
	old, client := s.Servers[0], s.NewHost()
	s.Isolate(old.Host, s.Sentinels[0].Host, client)
	next, err := s.Master(t.Context(), old)
	require.NoError(t, err)

	require.Contains(t, ask(t, client, old.Addr, "INFO replication"), "role:master")
	require.Contains(t, ask(t, topology.Outsider, next.Addr, "INFO replication"), "role:master")
	_, oldPort, _ := net.SplitHostPort(old.Addr)
	require.Equal(t, oldPort, chaostest.Do(t, s.Sentinels[0].Node, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", topology.MasterName).Items[1].Text)
	for from, addr := range map[topology.Host]string{client: s.Sentinels[1].Addr, topology.Outsider: old.Addr} {
		reply, err := converse(t, dial(t, from, addr), 200*time.Millisecond, "PING")
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.Empty(t, reply)
	}

	s.Heal()
	require.Contains(t, ask(t, client, next.Addr, "PING"), "PONG")
	s.Cut(next.Host, client)
	_, err = converse(t, dial(t, client, next.Addr), 200*time.Millisecond, "PING")
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestSentinelsFailOverWithPasswordsAndTLS(t *testing.T) {
	certificate, key := testcert.SelfSigned(t)
	s := sentinels(t, topology.SentinelConfig{Replicas: 2, Password: "one", SentinelPassword: "two", Certificate: certificate, Key: key})
	require.Regexp(t, `^rediss://[\d.:]+\?master_set=chaos(&addr=[\d.:]+){2}$`, s.URL())
	require.NoError(t, s.Sentinels[2].Node.Start(t.Context()), "a Sentinel can be restarted")
	next, err := s.Failover(t.Context())
	require.NoError(t, err)
	require.NotSame(t, s.Servers[0], next)

	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	trust.RootCAs.AppendCertsFromPEM([]byte(certificate))
	for member, password := range map[*topology.Member]string{next: "one", s.Sentinels[2]: "two"} {
		conn := tls.Client(dial(t, topology.Outsider, member.Addr), trust)
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err := io.WriteString(conn, "PING\r\nAUTH "+password+"\r\nPING\r\n")
		require.NoError(t, err)
		const want = "-NOAUTH Authentication required.\r\n+OK\r\n+PONG\r\n"
		reply := make([]byte, len(want))
		_, err = io.ReadFull(conn, reply)
		require.NoError(t, errors.Join(err, conn.Close()))
		require.Equal(t, want, string(reply))
	}
}

func TestAClusterKeepsKeysThroughAFailoverAndAMigration(t *testing.T) {
	c, ctx := started(t, topology.StartCluster), t.Context()
	for shard, tag := range []string{"{b}", "{c}", "{a}"} {
		master, err := c.Master(ctx, tag)
		require.NoError(t, err)
		require.Same(t, c.Nodes[shard], master)
	}
	chaostest.Do(t, c.Nodes[0], "MSET", "{b}1", "x", "{b}2", "x")
	master, err := c.Failover(ctx, "{b}")
	require.NoError(t, err)
	require.Same(t, c.Nodes[3], master)

	migration, err := c.Migrate(ctx, "{b}")
	require.NoError(t, err)
	moved, err := migration.Move(ctx, 1)
	require.NoError(t, err)
	require.Len(t, moved, 1)
	_, err = master.Do(ctx, "GET", moved[0])
	require.ErrorContains(t, err, "ASK")
	require.NoError(t, migration.Finish(ctx))
	require.Equal(t, []string{"x", "x"}, chaostest.Do(t, c.Nodes[1], "MGET", "{b}1", "{b}2").Strings())
}

func TestAClusterReplacesAKilledMaster(t *testing.T) {
	c := started(t, topology.StartCluster)
	require.NoError(t, c.Nodes[2].Kill())
	master, err := c.Master(t.Context(), "{a}")
	require.NoError(t, err)
	require.Same(t, c.Nodes[5], master)
}

func TestHAProxyLeadsNewConnectionsToTheMaster(t *testing.T) {
	chaostest.Need(t, "haproxy")
	p := started(t, topology.StartHAProxy)
	early := dial(t, topology.Outsider, p.Addr())
	_, err := io.WriteString(early, "PING\r\n")
	require.NoError(t, err)
	_, err = io.ReadFull(early, make([]byte, len("+PONG\r\n")))
	require.NoError(t, err)

	require.NoError(t, p.Failover(t.Context()))
	require.Same(t, p.Nodes[1], p.Master())
	require.Equal(t, "+OK\r\n+OK\r\n", ask(t, topology.Outsider, p.Addr(), "SET a 1"))
	reply, err := converse(t, early, patience, "SET a 2")
	require.NoError(t, err)
	require.Contains(t, reply, "READONLY")
}
