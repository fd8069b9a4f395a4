//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/internal/testcert"
)

func TestNodeListsAsPeopleTypeThem(t *testing.T) {
	s := newSite(t)
	for _, separator := range []string{",", ", ", " ", "\r\n"} {
		list := strings.Join(s.addrs, separator) + separator
		require.Contains(t, s.with("REDLOCK_NODES="+list).ok("doctor"), "3 of 3")
	}
	require.Contains(t, s.ok("doctor", "--nodes", s.addrs[0], "--nodes", s.addrs[1]), "2 of 2")
}

func TestPasswords(t *testing.T) {
	s := newSite(t)
	s.onAll("ACL", "SETUSER", "default", ">s3 cret")
	s.fails(69, "password", "run", "a", "--", "true")
	s.with("REDLOCK_PASSWORD=s3 cret").ok("run", "a", "--", "true")
	for _, saved := range []string{"s3 cret", "s3 cret\n", "\ufeffs3 cret \r\n\r\n", "\xff\xfes\x003\x00 \x00c\x00r\x00e\x00t\x00\r\x00\n\x00"} {
		s.with("REDLOCK_PASSWORD=old").ok("doctor", "--password-file", s.write("password", saved))
	}
	s.fails(64, "empty", "doctor", "--password-file", s.write("password", "\n"))
	s.fails(64, "limit", "doctor", "--password-file", s.write("password", strings.Repeat("x", maxFileSize+1)))

	for _, r := range []result{
		s.fails(64, "several lines", "doctor", "--password-file", s.write("password", "# note\nhunter2\n")),
		s.fails(64, "no such file", "doctor", "--password-file", "hunter2"),
		s.with("REDLOCK_PASSWORD=hunter2").fails(69, "wrong user name or password", "doctor", "--json"),
		s.fails(69, "wrong user name or password", "run", "--nodes", "redis://:hunter2@"+s.addrs[0], "a", "--", "true"),
		s.fails(64, "nodes", "list", "--nodes", "redis://:hunter2@127.0.0.1:port"),
		s.fails(64, s.addrs[1], "doctor", "--nodes", s.addrs[0]+",", "redis://:hunter2@"+s.addrs[1]),
		s.fails(64, s.addrs[1], "--nodes", s.addrs[0]+",", "redis://me:hunter2@"+s.addrs[1], "doctor"),
		s.fails(127, "no-such-mysql", "run", "a", "no-such-mysql", "-phunter2"),
		s.fails(64, "in quotes", "run", "--nodes", s.addrs[0]+",", "redis://:hunter2@"+s.addrs[1], "env", "--", "true"),
	} {
		require.NotContains(t, r.stdout+r.stderr, "hunter2")
	}
}

func TestTLSFiles(t *testing.T) {
	t.Parallel()
	s, port := &site{t: t, dir: t.TempDir()}, chaostest.Port(t)
	certificate, key := testcert.SelfSigned(t)
	certFile, keyFile := s.write("cert.pem", certificate), s.write("key.pem", key)
	chaostest.Node(t, "--tls-port", strconv.Itoa(port.Number), "--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-ca-cert-file", certFile)
	s = s.with("REDLOCK_NODES=" + port.Addr())

	s.ok("init", "--tls-ca", certFile, "--tls-cert", certFile, "--tls-key", keyFile)
	s.with("REDLOCK_TLS_CA="+certFile, "REDLOCK_TLS_CERT="+s.write("both.pem", key+certificate)).ok("doctor")
	fromNotepad := func(name, text string) string { return s.write(name, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")) }
	s.ok("doctor", "--tls-ca", fromNotepad("ca.txt", certificate), "--tls-cert", fromNotepad("cert.txt", certificate), "--tls-key", fromNotepad("key.txt", key))
	pasted := s.with("REDLOCK_TLS_KEY="+key).fails(64, "--tls-key", "doctor", "--tls-cert", certFile)
	require.NotContains(t, pasted.stderr, "PRIVATE KEY")
	s.fails(69, "certificate authority", "doctor", "--tls")
	s.fails(69, "No lock can be taken", "doctor", "--tls-ca", certFile)
	s.fails(64, "no PEM certificate", "doctor", "--tls-ca", keyFile)
}

func TestJobOutlivesARotationOfThePasswordAndTheCertificates(t *testing.T) {
	t.Parallel()
	s, port := &site{t: t, dir: t.TempDir()}, chaostest.Port(t)
	issue := func(password string) (pem, passwordFile string) {
		certificate, key := testcert.SelfSigned(t)
		return s.write("tls.pem", certificate+key), s.write("password", password)
	}
	pem, passwordFile := issue("first")
	node := chaostest.Node(t, "--requirepass", "first",
		"--tls-port", strconv.Itoa(port.Number), "--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", pem)
	s = s.with("PATH="+os.Getenv("PATH"), "REDLOCK_NODES="+port.Addr(),
		"REDLOCK_TLS_CA="+pem, "REDLOCK_TLS_CERT="+pem, "REDLOCK_PASSWORD_FILE="+passwordFile)
	s.ok("init")
	job := s.hold("a")

	issue("second")
	// Redis reads all of its files again when it is given another name for one.
	renewed := filepath.Join(s.dir, "renewed.pem")
	require.NoError(t, os.Link(pem, renewed))
	chaostest.Do(t, node, "CONFIG", "SET", "tls-cert-file", renewed)
	chaostest.Do(t, node, "CONFIG", "SET", "requirepass", "second")
	require.Positive(t, chaostest.Do(t, node, "CLIENT", "KILL", "USER", "default").Int)
	require.Empty(t, job.wait().stderr)
	require.Zero(t, chaostest.Do(t, node, "EXISTS", "a").Int, "the release needed a new connection")
}

func TestPasswordMayComeFromAPipe(t *testing.T) {
	s := newSite(t)
	s.onAll("CONFIG", "SET", "requirepass", "piped")
	pipe := filepath.Join(s.dir, "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	doctor := s.start("doctor", "--password-file", pipe)
	s.write("pipe", "piped")
	require.Contains(t, doctor.wait().stdout, "3 of 3")
}

func TestTheDocumentedRightsSuffice(t *testing.T) {
	s := newBareSite(t, cluster.Config{}, "REDLOCK_USERNAME=redlock", "REDLOCK_PASSWORD=PASSWORD", "REDLOCK_PREFIX=lock:")
	manual, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	line := regexp.MustCompile(`(?m)^ACL SETUSER .*`).Find(manual)
	require.NotEmpty(t, line)
	rights := string(line)
	if strings.Contains(chaostest.Do(t, s.nodes[0], "INFO", "server").Text, "redis_version:6.0.") {
		rights = strings.NewReplacer("resetchannels &__redlock__:*", "", "+hrandfield", "+hscan").Replace(rights)
	}
	s.onAll(strings.Fields(rights)...)
	s.onAll("ACL", "SETUSER", "default", "off")
	s.onAll("ACL", "LOG", "RESET")
	s = s.with("REDLOCK_NODES=redis://" + strings.Join(s.addrs, "/1,redis://") + "/1")

	s.ok("init")
	require.NotContains(t, s.ok("doctor"), "lacks")
	for _, kind := range []string{"--fair", "--shared"} {
		holder, waiter := s.hold("a"), s.start("run", kind, "a", "--", "true")
		s.awaitWaiters(1)
		holder.wait()
		require.Equal(t, result{}, waiter.wait())
	}
	s.ok("run", "--permits", "2", "--min-hold", "1", "p", "--", "true")
	s.ok("run", "--ttl", "2", "renewed", "--", "sleep", "2.2")
	s.hold("b")
	require.Contains(t, s.ok("list"), "\nb ")
	s.ok("revoke", "b")
	for _, node := range s.nodes {
		require.Empty(t, chaostest.Do(t, node, "ACL", "LOG").Items, "no refusal may be swallowed")
	}

	s.onAll("ACL", "SETUSER", "redlock", "-publish")
	require.Contains(t, s.ok("doctor"), "lacks publish")
	s.onAll("ACL", "SETUSER", "redlock", "-hdel")
	s.fails(69, "hdel", "doctor")
}
