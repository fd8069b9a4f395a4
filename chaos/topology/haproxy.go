package topology

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/internal/proc"
)

// HAProxy leads new connections to whichever server says that it is a master. As with a
// change of DNS, connections that are open stay where they are.
const haproxyFile = `global
  maxconn 1000
  nbthread 1
listen redis
  mode tcp
  bind %s
  balance roundrobin
  timeout connect 5s
  timeout check 5s
  timeout client 1h
  timeout server 1h
  option tcp-check
  tcp-check send "INFO replication\r\nQUIT\r\n"
  tcp-check expect string role:master
  default-server check inter 50ms rise 1 fall 1
  server first %s
  server second %s
`

// A Proxied is a master and its replica behind HAProxy. Nodes[0] is the first master.
type Proxied struct {
	*cluster.Cluster
	port   *cluster.Port
	proxy  *proc.Process
	master int
}

// StartHAProxy returns when the proxy leads to the master. Without haproxy on PATH it
// returns [cluster.ErrUnavailable].
func StartHAProxy(ctx context.Context) (*Proxied, error) {
	program, err := exec.LookPath("haproxy")
	if err != nil {
		return nil, fmt.Errorf("haproxy is %w: %w", cluster.ErrUnavailable, err)
	}
	nodes, err := cluster.Start(ctx, 2, cluster.Config{Args: func(*cluster.Node) []string { return promptSync }})
	if err != nil {
		return nil, err
	}
	p := &Proxied{Cluster: nodes}
	if err := p.start(ctx, program); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Proxied) start(ctx context.Context, program string) (err error) {
	master, replica := p.Nodes[0], p.Nodes[1]
	if err := replicaOf(ctx, replica, master.Addr()); err != nil {
		return err
	}
	if p.port, err = cluster.ReservePort(); err != nil {
		return err
	}
	path := filepath.Join(master.Dir(), "haproxy.cfg")
	if err := os.WriteFile(path, fmt.Appendf(nil, haproxyFile, p.Addr(), master.Addr(), replica.Addr()), 0o600); err != nil {
		return err
	}
	if p.proxy, err = proc.Start(exec.Command(program, "-db", "-f", path)); err != nil {
		return err
	}
	return errors.Join(awaitReplicas(ctx, master, replica), await(ctx, p.checkRoute))
}

// Addr returns the proxy's host:port.
func (p *Proxied) Addr() string { return p.port.Addr() }

// Master returns the server that the proxy leads to.
func (p *Proxied) Master() *cluster.Node { return p.Nodes[p.master] }

// Failover promotes the replica, and returns when the proxy leads to it. If the master
// has not been killed, it first becomes a replica.
func (p *Proxied) Failover(ctx context.Context) error {
	old, next := p.Master(), p.Nodes[1-p.master]
	if old.Pid() != 0 {
		if err := errors.Join(awaitReplicas(ctx, old, next), replicaOf(ctx, old, next.Addr())); err != nil {
			return err
		}
	}
	if err := do(ctx, next, "REPLICAOF", "NO", "ONE"); err != nil {
		return err
	}
	p.master = next.Index()
	return await(ctx, p.checkRoute)
}

// checkRoute connects twice, since the proxy takes turns while it trusts both servers.
func (p *Proxied) checkRoute(ctx context.Context) error {
	return errors.Join(p.probe(ctx), p.probe(ctx))
}

func (p *Proxied) probe(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = io.WriteString(conn, "INFO server\r\nQUIT\r\n") // A failure shows in the reply.
	reply, err := io.ReadAll(conn)
	if !strings.Contains(string(reply), "tcp_port:"+portOf(p.Master().Addr())) {
		return errors.Join(fmt.Errorf("HAProxy does not lead to %s", p.Master()), err)
	}
	return nil
}

// Close removes the proxy and the servers.
func (p *Proxied) Close() error {
	if p.proxy != nil {
		p.proxy.Kill()
	}
	if p.port != nil {
		p.port.Release()
	}
	return p.Cluster.Close()
}
