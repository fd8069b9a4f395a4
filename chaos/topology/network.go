package topology

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/quorumlock/quorumlock/chaos/link"
)

// A Host is one machine of a [Network]. It is known by the loopback address that its
// connections come from.
type Host struct{ ip netip.Addr }

// Outsider is the host of every client that dials in the ordinary way.
var Outsider = Host{netip.MustParseAddr(loopback)}

// Dial connects from this host. It suits redlock's Config.Dial.
func (h Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(h.ip, 0))}
	return dialer.DialContext(ctx, network, address)
}

// A Network carries connections between hosts, and can cut them as [link.Link.Cut] does.
// Sentinels tell everybody the same address for a server, so a client cannot be given
// links of its own. Instead each server has one gate, which looks at who is calling.
// It needs all of 127.0.0.0/8, as on Linux, and is safe for concurrent use.
type Network struct {
	workers sync.WaitGroup

	mu     sync.Mutex
	hosts  []Host
	gates  []net.Listener
	links  map[route]*link.Link // made at first use
	cuts   []func(route) bool
	closed bool
}

type route struct{ from, to Host }

// NewHost adds a host, such as that of a client.
func (n *Network) NewHost() Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := Outsider
	if len(n.hosts) > 0 {
		last = n.hosts[len(n.hosts)-1]
	}
	n.hosts = append(n.hosts, Host{last.ip.Next()})
	return n.hosts[len(n.hosts)-1]
}

// Isolate cuts hosts off from all others. They still reach each other.
func (n *Network) Isolate(hosts ...Host) {
	n.cut(func(r route) bool { return slices.Contains(hosts, r.from) != slices.Contains(hosts, r.to) })
}

// Cut keeps two hosts from reaching each other.
func (n *Network) Cut(a, b Host) {
	n.cut(func(r route) bool { return r == route{a, b} || r == route{b, a} })
}

func (n *Network) cut(covers func(route) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts = append(n.cuts, covers)
	for r, l := range n.links {
		if covers(r) {
			l.Cut()
		}
	}
}

// Heal undoes every cut. What was sent meanwhile then arrives.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts = nil
	for _, l := range n.links {
		l.Heal()
	}
}

// openGate returns the address at which all hosts reach the server of host at target.
func (n *Network) openGate(host Host, target string) (string, error) {
	gate, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gates = append(n.gates, gate)
	n.workers.Go(func() {
		for {
			caller, err := gate.Accept()
			if err != nil {
				return
			}
			n.workers.Go(func() { n.carry(caller, host, target) })
		}
	})
	return gate.Addr().String(), nil
}

func (n *Network) carry(caller net.Conn, to Host, target string) {
	defer caller.Close()
	from := Host{caller.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()}
	onward, err := n.dial(route{from, to}, target)
	if err != nil {
		return
	}
	defer onward.Close()
	n.workers.Go(func() {
		_, _ = io.Copy(onward, caller)
		_ = onward.(*net.TCPConn).CloseWrite()
	})
	_, _ = io.Copy(caller, onward)
}

func (n *Network) dial(r route, target string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, net.ErrClosed
	}
	if n.links[r] == nil {
		l, err := link.Open(target)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(n.cuts, func(covers func(route) bool) bool { return covers(r) }) {
			l.Cut()
		}
		n.links[r] = l
	}
	return net.Dial("tcp", n.links[r].Addr())
}

func (n *Network) close() {
	n.mu.Lock()
	n.closed = true
	for _, gate := range n.gates {
		_ = gate.Close()
	}
	for _, l := range n.links {
		l.Close()
	}
	n.mu.Unlock()
	n.workers.Wait()
}
