package redlocktest

import (
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// A node is a miniredis with an identity, which that lacks.
type node struct {
	server  *miniredis.Miniredis
	addr    string
	info    string
	stopped atomic.Bool
}

// startNode listens on loopback, or else is reached only through its server's Dial.
func startNode(i int, listen bool) *node {
	n := &node{server: miniredis.NewMiniRedis(), addr: fmt.Sprintf("node%d.invalid:6379", i)}
	n.info = fmt.Sprintf("# Server\r\nredis_version:miniredis\r\nredis_mode:standalone\r\nrun_id:%s\r\n"+
		"role:master\r\nmaster_replid:%s\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n", rand.Text(), rand.Text())
	n.server.ClockTTL(true)
	if listen {
		must(n.server.Start())
		n.addr = n.server.Addr()
	} else {
		conn, err := n.server.Dial() // The first connection starts the server.
		must(err)
		must(conn.Close())
	}
	n.server.Server().SetPreHook(n.intercept)
	return n
}

// inBubble reports whether this goroutine runs under testing/synctest, whose clock
// alone has no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal ignores that reading.
}

// intercept sees every command, those of scripts too, and reports whether it has answered.
func (n *node) intercept(peer *server.Peer, command string, _ ...string) bool {
	switch command {
	case "INFO":
		peer.WriteBulk(n.info)
		return true
	case "EVAL", "EVALSHA":
		// Keeping the port and the connections makes stopping and starting immediate.
		if n.stopped.Load() {
			peer.WriteError("ERR stopped by the test")
			return true
		}
	}
	return false
}

// forget deletes a lock, and the key of its permit if it has one.
func (n *node) forget(key string, permit int) {
	n.server.Del(key)
	n.server.Del(fmt.Sprintf("__redlock__:permit:%d:%s", permit, key))
}
