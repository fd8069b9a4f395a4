package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// The places of the nodes in a cluster from [StartSentinel].
const (
	Master = iota
	Replica
	Sentinel
)

// MasterName is the name under which the Sentinel knows the master.
const MasterName = "chaos"

// A Sentinel dials at most once a second, and may take that long to reach the
// master that it has just promoted. With a shorter down-after it fails over again.
const sentinelConfig = `sentinel monitor %[1]s %[2]s %[3]s 1
sentinel down-after-milliseconds %[1]s 1200
sentinel failover-timeout %[1]s 1000
`

// StartSentinel starts a master, its replica and a Sentinel, and returns when
// the Sentinel is ready to fail over, which takes it two to three seconds.
func StartSentinel(ctx context.Context, config Config) (*Cluster, error) {
	c, err := Start(ctx, 2, config)
	if err != nil {
		return nil, err
	}
	if err := c.addSentinel(ctx, config.Backend); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) addSentinel(ctx context.Context, backend Backend) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	host, port, err := net.SplitHostPort(c.Nodes[Master].PeerAddr())
	if err != nil {
		return err
	}
	// Replication comes first, since a Sentinel looks for replicas only every 10 s.
	if err := c.Nodes[Replica].Replicate(ctx, c.Nodes[Master]); err != nil {
		return err
	}
	sentinel, err := c.add(Config{Backend: backend}, fmt.Sprintf(sentinelConfig, MasterName, host, port))
	if err != nil {
		return err
	}
	if err := sentinel.Start(ctx); err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		replicas, err := sentinel.Do(ctx, "SENTINEL", "REPLICAS", MasterName)
		if err != nil || len(replicas.Items) == 0 {
			return err != nil, err
		}
		fields := replicas.Items[0].Strings()
		return fields[slices.Index(fields, "master-link-status")+1] == "ok", nil
	})
}

// Replicate makes the node a replica of master, and returns when it has caught up.
func (n *Node) Replicate(ctx context.Context, master *Node) error {
	host, port, err := net.SplitHostPort(master.PeerAddr())
	if err != nil {
		return err
	}
	if _, err := master.Do(ctx, "CONFIG", "SET", "repl-diskless-sync-delay", "0"); err != nil {
		return err
	}
	if _, err := n.Do(ctx, "REPLICAOF", host, port); err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		above, errAbove := master.Info(ctx, "replication")
		below, errBelow := n.Info(ctx, "replication")
		err := errors.Join(errAbove, errBelow)
		return err != nil || strings.Contains(above["slave0"], "state=online") && below["master_link_status"] == "up", err
	})
}

// StallReplication keeps a master's further writes from its replicas, as a
// lagging link would. Freezing the replica would not: they would wait in its socket.
func (n *Node) StallReplication(ctx context.Context) error {
	if _, err := n.Do(ctx, "ACL", "SETUSER", "default", "-psync", "-sync"); err != nil {
		return err
	}
	_, err := n.Do(ctx, "CLIENT", "KILL", "TYPE", "replica")
	return err
}

// ResumeReplication undoes [Node.StallReplication].
func (n *Node) ResumeReplication(ctx context.Context) error {
	_, err := n.Do(ctx, "ACL", "SETUSER", "default", "+psync", "+sync")
	return err
}

// ForgetOutage makes a replica whose replication is stalled forget since when. A
// Sentinel then promotes it however long the stall has lasted.
func (n *Node) ForgetOutage(ctx context.Context) error {
	info, err := n.Info(ctx, "replication")
	if err != nil || info["role"] != "slave" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	conn, err := n.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// It is one step, so that nobody sees the replica as a master.
	for _, command := range [][]string{{"MULTI"}, {"REPLICAOF", "NO", "ONE"}, {"REPLICAOF", info["master_host"], info["master_port"]}, {"EXEC"}} {
		if _, err := conn.Do(command...); err != nil {
			return err
		}
	}
	return nil
}
