package integration_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/internal/testcert"
	"github.com/quorumlock/quorumlock/redlock"
)

// An identity is a self-signed certificate for 127.0.0.1, as server or client.
type identity struct {
	tls.Certificate
	roots *x509.CertPool
	file  string // the certificate and its key
}

func newIdentity(t *testing.T) identity {
	t.Helper()
	certificate, key := testcert.SelfSigned(t)
	text := []byte(certificate + key)
	id := identity{roots: x509.NewCertPool(), file: filepath.Join(t.TempDir(), "identity.pem")}
	require.NoError(t, os.WriteFile(id.file, text, 0o600))
	require.True(t, id.roots.AppendCertsFromPEM(text))
	var err error
	id.Certificate, err = tls.X509KeyPair(text, text)
	require.NoError(t, err)
	return id
}

// startTLS returns nodes and their TLS addresses. authClients is "yes" or "no".
func startTLS(t *testing.T, n int, id identity, authClients string) (b *bed, addrs []string) {
	t.Helper()
	var ports []*cluster.Port
	for range n {
		port := chaostest.Port(t)
		ports, addrs = append(ports, port), append(addrs, port.Addr())
	}
	return adopt(t, chaostest.StartWith(t, n, cluster.Config{Args: func(node *cluster.Node) []string {
		return []string{
			"--tls-port", fmt.Sprint(ports[node.Index()].Number), "--tls-auth-clients", authClients,
			"--tls-cert-file", id.file, "--tls-key-file", id.file, "--tls-ca-cert-file", id.file,
		}
	}})), addrs
}

func secured(roots *x509.CertPool, certificates ...tls.Certificate) setting {
	return func(c *redlock.Config) { c.TLS = &tls.Config{RootCAs: roots, Certificates: certificates} }
}

func TestLocksWorkOverTLSWithClientCertificates(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	b, addrs := startTLS(t, 3, id, "yes")
	addrs[0] = "rediss://" + addrs[0]
	client, rival := connect(t, addrs, secured(id.roots, id.Certificate)), connect(t, addrs, secured(id.roots, id.Certificate))
	requireHandover(t, client, rival)
	awaitSubscribers(t, b.Nodes[0], 1)
	require.Equal(t, 3, status(t, client).Voting)

	require.NoError(t, b.Nodes[0].Freeze())
	requireHandover(t, client, rival)
	require.NoError(t, receive(t, background(client.Close)))
}

func TestRedissURLVerifiesTheServerUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	_, addrs := startTLS(t, 1, newIdentity(t), "no")
	requireMentions(t, incurable(t, connect(t, []string{"rediss://" + addrs[0]}), name), addrs[0], "certificate")
	cycle(t, connect(t, []string{"rediss://" + addrs[0] + "?skip_verify=true"}), name)
}

func TestCertificateTroubleFailsAtOnceWithTheCause(t *testing.T) {
	t.Parallel()
	id, stranger := newIdentity(t), newIdentity(t)
	_, addrs := startTLS(t, 1, id, "yes")
	for trouble, c := range map[string]struct {
		setting
		cure string
	}{
		"untrusted server":      {secured(stranger.roots, id.Certificate), "certificate authority"},
		"no client certificate": {secured(id.roots), "client certificate"},
		"untrusted client":      {secured(id.roots, stranger.Certificate), "client certificate"},
	} {
		t.Run(trouble, func(t *testing.T) {
			requireMentions(t, incurable(t, connect(t, addrs, c.setting), name), addrs[0], c.cure)
		})
	}
}

func TestMixingUpTLSAndPlainPortsNamesTheNode(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	b, addrs := startTLS(t, 1, id, "no")
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, connect(t, addrs), name), addrs[0])
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, b.client(secured(id.roots)), name), b.Addrs()[0])
}

func trusting(t *testing.T, certificate string) *x509.CertPool {
	t.Helper()
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(certificate)))
	return roots
}
