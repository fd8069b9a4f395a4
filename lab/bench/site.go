package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/link"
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
	if err := s.openLinks(); err != nil {
		return err
	}
	if s.etcd {
		return s.startEtcd(ctx)
	}
	return nil
}

// openLinks puts a proxy only where the layout needs one, since a proxy costs CPU.
func (s *site) openLinks() error {
	var far []string
	switch {
	case s.roundTrip > 0:
		far = s.addrs
	case s.oneSlow > 0 || s.oneDead:
		far = s.addrs[:1]
	}
	links, err := link.OpenAll(far)
	if err != nil {
		return err
	}
	s.onClose(links.Close)
	links.Delay(max(s.roundTrip, s.oneSlow), 0)
	links.Jitter(s.jitter)
	if s.oneDead {
		links.Refuse()
	}
	copy(s.addrs, links.Addrs())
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
