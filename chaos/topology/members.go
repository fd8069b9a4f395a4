package topology

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quorumlock/quorumlock/chaos/cluster"
)

// sourceOption makes a member's connections come from its own host.
const sourceOption = "bind-source-addr"

// A commandLine completes a member's arguments, each time that it starts.
type commandLine func(m *Member, args []string) ([]string, error)

// launch starts n members. All of them have their addresses before the first one starts.
func (s *SentinelSet) launch(ctx context.Context, members *[]*Member, n int, complete commandLine) error {
	var failed error
	prepare := func(node *cluster.Node) []string {
		m := &Member{Node: node, Host: s.NewHost()}
		*members = append(*members, m)
		args, err := s.connect(m)
		failed = errors.Join(failed, err)
		return args
	}
	c, err := cluster.Start(ctx, n, cluster.Config{Args: prepare, Backend: backend{members, complete}})
	if err == nil {
		s.clusters = append(s.clusters, c)
	}
	return errors.Join(failed, err)
}

// connect gives m its gate, and returns the arguments that put it on the network.
func (s *SentinelSet) connect(m *Member) (args []string, err error) {
	args, target := []string{"--" + sourceOption, m.Host.ip.String()}, m.Node.Addr()
	if s.config.Certificate != "" {
		port, err := cluster.ReservePort()
		if err != nil {
			return nil, err
		}
		s.tlsPorts, target = append(s.tlsPorts, port), port.Addr()
		pem := filepath.Join(m.Node.Dir(), "tls.pem")
		if err := os.WriteFile(pem, []byte(s.config.Certificate+s.config.Key), 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--tls-port", strconv.Itoa(port.Number), "--tls-cert-file", pem, "--tls-key-file", pem,
			"--tls-ca-cert-file", pem, "--tls-auth-clients", "no", "--tls-replication", "yes")
	}
	m.Addr, err = s.openGate(m.Host, target)
	return args, err
}

type backend struct {
	members  *[]*Member
	complete commandLine
}

func (b backend) Launch(spec cluster.Spec) (server cluster.Server, err error) {
	i := slices.IndexFunc(*b.members, func(m *Member) bool { return m.Node.Port() == spec.Port })
	if spec.Args, err = b.complete((*b.members)[i], spec.Args); err != nil {
		return nil, err
	}
	return cluster.Processes{}.Launch(spec)
}

func (s *SentinelSet) serverArgs(m *Member, args []string) ([]string, error) {
	return slices.Concat(args, promptSync, []string{
		"--replica-announce-ip", loopback, "--replica-announce-port", portOf(m.Addr),
		"--requirepass", s.config.Password, "--masterauth", s.config.Password,
	}), nil
}

// savedUsers are in the file that a Sentinel rewrites. It refuses to be given them twice.
var savedUsers = regexp.MustCompile(`(?m)^user .*$`)

// sentinelArgs keeps what a Sentinel has learnt across its restarts.
func (s *SentinelSet) sentinelArgs(m *Member, args []string) ([]string, error) {
	path := filepath.Join(m.Node.Dir(), "sentinel.conf")
	text, err := os.ReadFile(path)
	if err != nil {
		text = []byte(s.sentinelFile(m))
	}
	return slices.Concat([]string{path, "--sentinel"}, args, []string{"--requirepass", s.config.SentinelPassword}),
		os.WriteFile(path, savedUsers.ReplaceAll(text, nil), 0o600)
}

// sentinelFile names every other member, which saves the seconds that finding them takes.
func (s *SentinelSet) sentinelFile(m *Member) string {
	id := func(sentinel *Member) string { return fmt.Sprintf("%040d", sentinel.Node.Port()) }
	at := func(other *Member) string { return MasterName + " " + loopback + " " + portOf(other.Addr) }
	lines := []string{
		"myid " + id(m), "announce-ip " + loopback, "announce-port " + portOf(m.Addr),
		fmt.Sprintf("monitor %s %d", at(s.Servers[0]), sentinelQuorum),
		fmt.Sprintf("down-after-milliseconds %s %d", MasterName, patience.Milliseconds()), // until the set is ready
		"failover-timeout " + MasterName + " 3000",
	}
	if s.config.Password != "" {
		lines = append(lines, fmt.Sprintf("auth-pass %s %q", MasterName, s.config.Password))
	}
	for _, replica := range s.Servers[1:] {
		lines = append(lines, "known-replica "+at(replica))
	}
	for _, other := range s.Sentinels {
		if other != m {
			lines = append(lines, "known-sentinel "+at(other)+" "+id(other))
		}
	}
	return "sentinel " + strings.Join(lines, "\nsentinel ") + "\n"
}
