// Package cluster starts throw-away Redis nodes and breaks them: kill, restart
// empty or from a snapshot, flush, freeze, step the clock.
//
// It touches only nodes that it started. They are reachable on loopback only,
// keep their port for life, persist nothing unless asked, and go away with the
// process that started them. Go tests should start them through package
// chaostest.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/internal/proc"
)

// ErrUnavailable marks an error that says what this machine lacks, such as a
// Redis binary, and how to install it.
var ErrUnavailable = errors.New("not available")

// Config describes nodes to start. The zero value means plain local processes.
type Config struct {
	// Backend runs the servers. The default is [Processes].
	Backend Backend
	// Args returns further redis-server arguments for a node, such as
	// "--maxmemory", "1mb". It is called once per node, before the first start,
	// and may use the node's Index, Port and Dir.
	Args func(*Node) []string
	// FakeClock runs the servers under libfaketime, for [Node.StepClock].
	FakeClock bool
}

// Cluster is a set of nodes that were started together and are removed together.
type Cluster struct {
	Nodes []*Node

	dir     string
	dismiss func()
}

// Start starts n independent masters and returns when all of them answer.
func Start(ctx context.Context, n int, config Config) (*Cluster, error) {
	c, err := newCluster()
	if err != nil {
		return nil, err
	}
	for range n {
		if _, err := c.add(config, ""); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	if err := c.each(func(node *Node) error { return node.Start(ctx) }); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func newCluster() (*Cluster, error) {
	dir, err := os.MkdirTemp("", "redlock-chaos-")
	if err != nil {
		return nil, err
	}
	dismiss, err := proc.IfOrphaned("rm", "-rf", dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Cluster{dir: dir, dismiss: dismiss}, nil
}

// add prepares one more node, without starting it. With a sentinelConfig it is a Sentinel.
func (c *Cluster) add(config Config, sentinelConfig string) (*Node, error) {
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}
	index := len(c.Nodes)
	node := &Node{index: index, port: port, dir: filepath.Join(c.dir, strconv.Itoa(index))}
	c.Nodes = append(c.Nodes, node)
	if err := node.prepare(config, sentinelConfig); err != nil {
		return nil, fmt.Errorf("prepare %s: %w", node, err)
	}
	return node, nil
}

// Addrs returns the host:port of every node, in order.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		addrs[i] = node.Addr()
	}
	return addrs
}

// Close kills every node and removes its files. It may be called again.
func (c *Cluster) Close() error {
	defer c.dismiss()
	return errors.Join(c.each((*Node).remove), os.RemoveAll(c.dir))
}

func (c *Cluster) each(do func(*Node) error) error {
	var group errgroup.Group
	for _, node := range c.Nodes {
		group.Go(func() error { return do(node) })
	}
	return group.Wait()
}
