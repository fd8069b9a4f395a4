package redlocktest

import (
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// A node is a miniredis with what that lacks: an identity, and TTLs that run.
type node struct {
	server  *miniredis.Miniredis
	info    string
	stopped atomic.Bool

	mu   sync.Mutex
	aged time.Time // up to when the TTLs have run
}

func startNode() *node {
	n := &node{server: miniredis.NewMiniRedis(), aged: time.Now()}
	n.info = fmt.Sprintf("# Server\r\nredis_version:miniredis\r\nredis_mode:standalone\r\nrun_id:%s\r\n"+
		"role:master\r\nmaster_replid:%s\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n", rand.Text(), rand.Text())
	must(n.server.Start())
	n.server.Server().SetPreHook(n.intercept)
	return n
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
		n.age()
	}
	return false
}

// age lets the TTLs catch up with the clock.
func (n *node) age() {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	n.server.FastForward(now.Sub(n.aged))
	n.aged = now
}

// forget deletes a lock, and the key of its permit if it has one.
func (n *node) forget(key string, permit int) {
	n.server.Del(key)
	n.server.Del(fmt.Sprintf("__redlock__:permit:%d:%s", permit, key))
}
