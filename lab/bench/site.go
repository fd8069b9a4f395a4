package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
)

const defaultNodes = 5

// A layout says which servers a row needs.
type layout struct {
	nodes             int // defaultNodes if zero
	roundTrip, jitter time.Duration
	// oneSlow is the round trip to the first node alone, and oneDead makes that refuse clients.
	oneSlow time.Duration
	oneDead bool
	etcd    bool
}

// A site is the servers on which all contenders of a row run.
type site struct {
	layout
	cluster *cluster.Cluster
	addrs   []string // what clients dial

	etcdLeader, etcdVersion string

	cleanups []func()
}

func openSite(ctx context.Context, l layout) (*site, error) {
	s := &site{layout: l}
	if err := s.start(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *site) start(ctx context.Context) (err error) {
	if s.cluster, err = cluster.Start(ctx, cmp.Or(s.nodes, defaultNodes), cluster.Config{}); err != nil {
		return err
	}
	s.onClose(func() { _ = s.cluster.Close() })
	s.addrs = s.cluster.Addrs()
	if err := s.startProxies(); err != nil {
		return err
	}
	if s.etcd {
		return s.startEtcd(ctx)
	}
	return nil
}

// startProxies puts one only where the layout needs it, since a proxy costs CPU.
func (s *site) startProxies() error {
	for i, addr := range s.addrs {
		p := proxy{Target: addr, RoundTrip: s.roundTrip, Jitter: s.jitter}
		if i == 0 {
			p.RoundTrip, p.Dead = max(s.roundTrip, s.oneSlow), s.oneDead
		}
		if p == (proxy{Target: addr}) {
			continue
		}
		near, stop, err := p.start()
		if err != nil {
			return err
		}
		s.onClose(stop)
		s.addrs[i] = near
	}
	return nil
}

// reset leaves no run anything of the one before. No client may be open.
func (s *site) reset(ctx context.Context) error {
	for _, node := range s.cluster.Nodes {
		if err := node.Flush(ctx); err != nil {
			return err
		}
	}
	c, err := newQuorumlock(s.cluster.Addrs(), 0)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Init(ctx)
}

func (s *site) onClose(cleanup func()) {
	s.cleanups = append(s.cleanups, cleanup)
}

func (s *site) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
