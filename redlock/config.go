package redlock

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/internal/redis"
)

// Limits. Past one, a call fails at once with [ErrInvalid], or [ErrOverloaded] for MaxQueued.
const (
	MaxNodes = redis.MaxNodes
	// MaxNameLength is in bytes, and applies to [Config.Prefix] too.
	MaxNameLength = 1024
	// MaxLabelLength is in bytes.
	MaxLabelLength = 1024
	// MaxNames is for one call of [Client.LockAll].
	MaxNames   = 1000
	MaxPermits = 1024
	// MinTTL and MaxTTL apply to fixed leases and the restart guard too.
	MinTTL = 10 * time.Millisecond
	MaxTTL = 30 * 24 * time.Hour
	// MaxQueued is how many operations may wait to be sent to one node.
	MaxQueued = node.MaxQueued
)

const (
	defaultTTL          = 30 * time.Second
	defaultRestartGuard = 30 * time.Second
	defaultLongHold     = 10 * time.Minute
)

// Config describes a [Client]. Only Nodes is required.
type Config struct {
	// Nodes are independent Redis masters: host, host:port, or a redis://,
	// rediss:// or unix:// URL. An entry may also be a list, separated by commas
	// or white space.
	//
	// The master that some Sentinels name is one node, written as
	// redis://sentinel-a?master_set=NAME&addr=sentinel-b&addr=sentinel-c. So is a Redis
	// Cluster, written as any of its members; ?tag=T picks its hash tag.
	Nodes []string
	// Username and Password are for the nodes whose URL has none.
	Username, Password string
	// Credentials, if set, is called for each new connection to a node whose URL has no
	// password. node is its [NodeStatus.Addr]. An empty result stands for Username or
	// Password. It must be safe for concurrent use, and return when ctx ends.
	Credentials func(ctx context.Context, node string) (username, password string, err error)
	// TLS, if set, is used for every node that is not a unix socket.
	TLS *tls.Config
	// LoadTLS, if set, takes the place of TLS and is called for each new connection, so
	// that authorities and certificates can change. It must be safe for concurrent use.
	LoadTLS func() (*tls.Config, error)
	// Dial, if set, opens each connection. TLS goes on top of it.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Prefix goes before every name to make its key.
	Prefix string
	// TTL is how long the lock of a crashed holder stays taken. The default is 30 s.
	TTL time.Duration
	// RestartGuard is how long a node that may have forgotten locks does not vote. It also
	// caps how long a lease is valid without a renewal. All clients of the nodes
	// must agree on it. The default is 30 s.
	RestartGuard time.Duration
	// LongHold is how long a lock is held before that is reported. The default is 10 minutes.
	LongHold time.Duration

	// ReadOnly makes a client for diagnostics. It takes no locks, accepts whatever restart
	// guard the nodes have, and neither starts a node's guard nor changes the roster.
	ReadOnly bool

	// Logger is told of trouble. The default is [slog.Default].
	Logger *slog.Logger
	// Observer, if set, is told of every [Event].
	Observer Observer

	// UnsafeNoRestartGuard counts the votes of nodes that may have forgotten locks, or
	// that the roster does not seat. A restart or a wrong list can then give a lock to two holders.
	UnsafeNoRestartGuard bool
	// UnsafeAllowEviction counts the votes of nodes that have evicted keys, for a cache
	// that does so all the time. An eviction can then give a lock to two holders.
	UnsafeAllowEviction bool
	// UnsafeTrustMarker is for servers whose scripts cannot call INFO. It still notices a
	// node that comes back empty. It misses a restart from a snapshot, a failover and an
	// eviction, each of which can then give a lock to two holders.
	UnsafeTrustMarker bool
}

// complete fills in the defaults and checks all but the nodes.
func (c *Config) complete() error {
	c.TTL = cmp.Or(c.TTL, defaultTTL)
	c.RestartGuard = cmp.Or(c.RestartGuard, defaultRestartGuard)
	c.LongHold = cmp.Or(c.LongHold, defaultLongHold)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case c.LongHold < 0:
		return invalid("LongHold", "it is negative")
	case len(c.Prefix) > MaxNameLength:
		return tooLong("Prefix", len(c.Prefix), MaxNameLength)
	case strings.HasPrefix(c.Prefix, node.Reserved):
		return reserved("Prefix")
	}
	if err := cmp.Or(checkTTL("TTL", c.TTL), checkTTL("RestartGuard", c.RestartGuard)); err != nil {
		return err
	}
	c.RestartGuard = time.Duration(drift.Milliseconds(c.RestartGuard)) * time.Millisecond // as the nodes store it
	return nil
}

func (c *Config) policy() redis.Policy {
	return redis.Policy{Guard: c.RestartGuard, IgnoreEviction: c.UnsafeAllowEviction, TrustMarker: c.UnsafeTrustMarker, ReadOnly: c.ReadOnly}
}

func (c *Config) members(addresses []redis.Address) (members []nodeset.Member) {
	access := redis.Access{Username: c.Username, Password: c.Password, Credentials: c.Credentials, TLS: c.LoadTLS, Dial: c.Dial}
	if c.LoadTLS == nil && c.TLS != nil {
		fixed := c.TLS.Clone()
		access.TLS = func() (*tls.Config, error) { return fixed, nil }
	}
	for _, address := range addresses {
		address = address.WithDefaults(access)
		members = append(members, nodeset.Member{Name: address.Name, Seat: address.Seat(), Transport: redis.NewServer(address, c.policy())})
	}
	return members
}

// key checks a name and returns its key. Names are taken exactly as given.
func (c *Config) key(name string) (string, error) {
	if len(name) > MaxNameLength {
		return "", tooLong("name", len(name), MaxNameLength)
	}
	key := c.Prefix + name
	switch {
	case name == "":
		return "", invalid("name", "it is empty")
	case strings.HasPrefix(key, node.Reserved):
		return "", reserved("name")
	}
	return key, nil
}

func checkTTL(what string, d time.Duration) error {
	switch {
	case d < MinTTL:
		return invalid(what, fmt.Sprintf("%v is too short for the clock drift margin of 1%% + 2ms; use at least %v", d, MinTTL))
	case d > MaxTTL:
		return invalid(what, fmt.Sprintf("%v is over the limit of %v", d, MaxTTL))
	}
	return nil
}

func tooLong(what string, length, limit int) error {
	return invalid(what, fmt.Sprintf("its %d bytes are over the limit of %d", length, limit))
}

func reserved(what string) error {
	return invalid(what, "keys that start with "+node.Reserved+" are the library's own")
}
