// Package topology starts the replicated set-ups that people have, as real processes on
// loopback: a master under Sentinels, a Redis Cluster, and a pair behind HAProxy.
//
// Their servers are nodes of package cluster, so they can be killed and frozen too.
package topology

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
)

const (
	loopback = "127.0.0.1"
	// patience bounds each wait for a set-up to settle.
	patience = 30 * time.Second
)

// await calls check until that succeeds. If it never does, the error has its last word.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for last := error(nil); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		// A check that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), last)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// do is [cluster.Node.Do] for a command whose reply does not matter.
func do(ctx context.Context, node *cluster.Node, command ...string) error {
	_, err := node.Do(ctx, command...)
	return err
}

// expect fails unless the reply to command contains text.
func expect(ctx context.Context, node *cluster.Node, text string, command ...string) error {
	reply, err := node.Do(ctx, command...)
	if err == nil && !strings.Contains(reply.Text, text) {
		return fmt.Errorf("%s: %s does not show %q", node, strings.Join(command, " "), text)
	}
	return err
}

// promptSync spares a new replica the seconds that a master waits for others.
var promptSync = []string{"--repl-diskless-sync-delay", "0"}

func replicaOf(ctx context.Context, replica *cluster.Node, masterAddr string) error {
	return do(ctx, replica, "REPLICAOF", loopback, portOf(masterAddr))
}

// awaitReplicas returns once master and its replicas agree that they are linked.
func awaitReplicas(ctx context.Context, master *cluster.Node, replicas ...*cluster.Node) error {
	return await(ctx, func(ctx context.Context) error {
		for _, replica := range replicas {
			if err := expect(ctx, replica, "master_link_status:up", "INFO", "replication"); err != nil {
				return err
			}
		}
		info, err := master.Do(ctx, "INFO", "replication")
		if online := strings.Count(info.Text, "state=online"); err == nil && online < len(replicas) {
			return fmt.Errorf("%s has %d of %d replicas", master, online, len(replicas))
		}
		return err
	})
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
