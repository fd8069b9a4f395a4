package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	startTimeout = 20 * time.Second
	snapshotFile = "dump.rdb"
)

// Node is one Redis at a fixed address, across kills and restarts. It is safe
// for concurrent use.
type Node struct {
	index    int
	port     *Port
	dir      string
	password string // of adminUser
	backend  Backend
	spec     Spec

	mu      sync.Mutex
	server  Server // nil while the node is down
	started bool   // it has run before
	clock   *fakeClock
}

// Snapshot is a node's data at one moment, as an RDB file.
type Snapshot []byte

func (n *Node) prepare(config Config, sentinelConfig string) error {
	if err := os.Mkdir(n.dir, 0o700); err != nil {
		return err
	}
	n.password = rand.Text()
	n.backend = config.Backend
	if n.backend == nil {
		n.backend = Processes{}
	}
	admin := []string{adminUser, "on", ">" + n.password, "~*", "&*", "+@all"}
	n.spec = Spec{Port: n.Port(), Dir: n.dir, Args: append([]string{"--save", "", "--user"}, admin...)}
	if sentinelConfig != "" {
		// A Sentinel writes its users to this file, and would not start again with one in its arguments too.
		path := filepath.Join(n.dir, "sentinel.conf")
		if err := os.WriteFile(path, fmt.Appendln([]byte(sentinelConfig), "user", strings.Join(admin, " ")), 0o600); err != nil {
			return err
		}
		n.spec.Args = []string{path, "--sentinel"}
	}
	n.spec.Args = append(n.spec.Args, "--port", strconv.Itoa(n.Port()), "--dir", n.dir)
	if config.Args != nil {
		n.spec.Args = append(n.spec.Args, config.Args(n)...)
	}
	var err error
	if config.FakeClock {
		n.clock, err = newFakeClock(&n.spec)
	}
	return err
}

// Index returns the node's place in its cluster, from 0.
func (n *Node) Index() int { return n.index }

// Addr returns host:port, which never changes.
func (n *Node) Addr() string { return n.port.Addr() }

// Port returns the port of [Node.Addr].
func (n *Node) Port() int { return n.port.Number }

// Dir returns the server's working directory, a place for sockets and certificates.
func (n *Node) Dir() string { return n.dir }

func (n *Node) String() string { return "node " + n.Addr() }

// Pid returns the server's process id, or 0 while the node is down.
func (n *Node) Pid() (pid int) {
	_ = n.whileUp(func(server Server) error { pid = server.Pid(); return nil })
	return pid
}

// PeerAddr returns the host:port at which other nodes reach this one, or ""
// while it is down. With containers it is not [Node.Addr].
func (n *Node) PeerAddr() (addr string) {
	_ = n.whileUp(func(server Server) error {
		addr = net.JoinHostPort(server.PeerHost(), strconv.Itoa(n.Port()))
		return nil
	})
	return addr
}

// Kill ends the server with SIGKILL, frozen or not, and returns when it is
// gone. It does nothing to a node that is down.
func (n *Node) Kill() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.kill()
}

func (n *Node) kill() error {
	if n.server == nil {
		return nil
	}
	err := n.server.Kill()
	n.server = nil
	return err
}

// Start starts the node with no data, and returns when it answers. A node that
// is running is killed first, so this is also a restart.
func (n *Node) Start(ctx context.Context) error { return n.StartFrom(ctx, nil) }

// StartFrom is like [Node.Start], but the node loads the snapshot.
func (n *Node) StartFrom(ctx context.Context, snapshot Snapshot) error {
	return n.restart(ctx, func() error {
		for _, name := range []string{snapshotFile, "appendonlydir", "appendonly.aof"} {
			if err := os.RemoveAll(filepath.Join(n.dir, name)); err != nil {
				return err
			}
		}
		if snapshot == nil {
			return nil
		}
		return os.WriteFile(filepath.Join(n.dir, snapshotFile), snapshot, 0o600)
	})
}

// StartFromDisk is like [Node.Start], but the node loads whatever it has
// persisted, for instance with "--appendonly", "yes".
func (n *Node) StartFromDisk(ctx context.Context) error {
	return n.restart(ctx, func() error { return nil })
}

func (n *Node) restart(ctx context.Context, layFiles func() error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.kill(); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(n.dir, 0o700), layFiles()); err != nil {
		return err
	}
	server, err := n.backend.Launch(n.spec)
	if err != nil {
		return err
	}
	n.server = server
	switch err := n.awaitAnswer(ctx); {
	case err == nil:
		n.started = true
		return nil
	case n.clock != nil && !n.started && !server.Running():
		return errors.Join(errFaketimeCrash, n.kill())
	default:
		output := strings.ReplaceAll(server.Output(), n.password, "...") // A server quotes the line that it rejects.
		return errors.Join(fmt.Errorf("start %s: %w\n%s", n, err, output), n.kill())
	}
}

// awaitAnswer can be answered by our server only: no other knows the password.
func (n *Node) awaitAnswer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return poll(ctx, func() (bool, error) {
		if !n.server.Running() {
			return true, errors.New("the server exited")
		}
		_, err := n.Do(ctx, "PING")
		return err == nil, err
	})
}

// poll calls check until it is done, and returns its last error.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	for {
		done, err := check()
		if done {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Freeze stops the server as SIGSTOP does. Its connections stay open, new ones
// are accepted by the kernel, and what they send runs after [Node.Thaw].
func (n *Node) Freeze() error { return n.whileUp(Server.Freeze) }

// Thaw undoes [Node.Freeze].
func (n *Node) Thaw() error { return n.whileUp(Server.Thaw) }

func (n *Node) whileUp(do func(Server) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == nil {
		return fmt.Errorf("%s is down", n)
	}
	return do(n.server)
}

// Flush deletes all of the node's data. Its run_id and connections stay.
func (n *Node) Flush(ctx context.Context) error {
	_, err := n.Do(ctx, "FLUSHALL")
	return err
}

// Snapshot saves the node's data, for [Node.StartFrom].
func (n *Node) Snapshot(ctx context.Context) (Snapshot, error) {
	if _, err := n.Do(ctx, "SAVE"); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(n.dir, snapshotFile))
}

func (n *Node) remove() error {
	defer n.port.Release()
	return n.Kill()
}
