package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/store"
)

const maxClients = 26 // they are named A to Z

// Config describes a stage.
type Config struct {
	Driver  string        // a name given to [Serve]
	TTL     time.Duration // passed on to the driver
	Clients int           // default 2

	Nodes    int            // independent masters; default 5
	Sentinel bool           // in their place a master, a replica and a Sentinel
	Cluster  cluster.Config // backend, server arguments, fake clocks
	// Prepare, if set, is given the nodes' own addresses before any client starts.
	Prepare func(ctx context.Context, nodes []string) error

	Fenced bool  // the store refuses old tokens
	Stock  int64 // the first count of each item in the store; default 100
}

// Stage is the nodes, clients and store of one run. It is safe for concurrent use.
//
// Its methods, and those of its clients and jobs, return no errors. The first
// failure of the harness stops the run: from then on every call returns at
// once, and [Run] returns that failure.
type Stage struct {
	Clients []*Client

	config   Config
	ctx      context.Context
	fail     context.CancelCauseFunc
	nodes    *cluster.Cluster
	storage  *cluster.Cluster
	record   *recorder
	routines sync.WaitGroup
}

// Run sets a stage, plays the script on it, removes everything that it started,
// and returns what happened. With an error, the history is not whole.
func Run(ctx context.Context, config Config, script func(*Stage)) (_ history.History, err error) {
	config.Nodes, config.Clients, config.Stock = cmp.Or(config.Nodes, 5), cmp.Or(config.Clients, 2), cmp.Or(config.Stock, 100)
	if drivers[config.Driver] == nil {
		return history.History{}, fmt.Errorf("no driver %q: name it in chaos.Serve, first thing in main or TestMain", config.Driver)
	}
	if config.Nodes < 0 || config.Clients < 0 || config.Clients > maxClients {
		return history.History{}, fmt.Errorf("a stage has at least one node, and 1 to %d clients", maxClients)
	}
	s := &Stage{config: config}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.open(); err != nil {
		return history.History{}, cmp.Or(context.Cause(s.ctx), err)
	}
	script(s)
	s.routines.Wait()
	s.stopClients()
	return s.history()
}

func (s *Stage) open() (err error) {
	var starting errgroup.Group
	starting.Go(s.startNodes)
	starting.Go(func() (err error) {
		s.storage, err = cluster.Start(s.ctx, 1, cluster.Config{Backend: s.config.Cluster.Backend})
		return err
	})
	if err := starting.Wait(); err != nil {
		return err
	}
	for i := range s.config.Clients {
		client, err := newClient(s, string(rune('A'+i)))
		if err != nil {
			return err
		}
		s.Clients = append(s.Clients, client)
	}
	for _, client := range s.Clients {
		starting.Go(client.start)
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	s.record, err = newRecorder()
	return err
}

func (s *Stage) startNodes() (err error) {
	if s.config.Sentinel {
		s.nodes, err = cluster.StartSentinel(s.ctx, s.config.Cluster)
	} else {
		s.nodes, err = cluster.Start(s.ctx, s.config.Nodes, s.config.Cluster)
	}
	if err != nil || s.config.Prepare == nil {
		return err
	}
	return s.config.Prepare(s.ctx, s.nodes.Addrs())
}

func (s *Stage) storeConfig() store.Config {
	return store.Config{Addr: s.storage.Nodes[0].Addr(), Fenced: s.config.Fenced, Initial: s.config.Stock}
}

func (s *Stage) history() (history.History, error) {
	h := s.record.finish()
	for _, client := range s.Clients {
		h.Clients = append(h.Clients, client.name)
	}
	for i := range s.nodes.Nodes {
		h.Nodes = append(h.Nodes, s.nodeName(i))
	}
	if err := context.Cause(s.ctx); err != nil {
		return h, err
	}
	stock, err := store.Open(s.storeConfig())
	if err != nil {
		return h, err
	}
	defer stock.Close()
	h.Accesses, err = stock.Journal(s.ctx, s.record.clock.local)
	return h, err
}

func (s *Stage) nodeName(i int) string {
	if s.config.Sentinel {
		return [...]string{cluster.Master: "master", cluster.Replica: "replica", cluster.Sentinel: "sentinel"}[i]
	}
	return fmt.Sprint("node ", i)
}

func (s *Stage) stopClients() {
	for _, client := range s.Clients {
		client.stop(history.Open)
	}
}

// close also runs when a script panics, or fails its test.
func (s *Stage) close() error {
	s.fail(context.Canceled)
	s.routines.Wait()
	s.stopClients()
	for _, client := range s.Clients {
		client.links.Close()
	}
	var closing errgroup.Group
	for _, nodes := range []*cluster.Cluster{s.nodes, s.storage} {
		if nodes != nil {
			closing.Go(nodes.Close)
		}
	}
	return closing.Wait()
}

// do runs a step of the harness, unless the run has stopped, and stops the run if it fails.
func (s *Stage) do(step func() error) {
	if s.Stopped() {
		return
	}
	if err := step(); err != nil {
		s.fail(err)
	}
}

// Stopped reports whether the run has failed or was cancelled. Loops in a script must watch it.
func (s *Stage) Stopped() bool { return s.ctx.Err() != nil }

// Sleep lets time pass.
func (s *Stage) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
}

// Go plays part of a script beside the rest, and returns a function that waits
// for it. The run does not end before it has.
func (s *Stage) Go(part func()) (wait func()) {
	done := make(chan struct{})
	s.routines.Go(func() {
		defer close(done)
		part()
	})
	return func() { <-done }
}

// Calm demands progress: each name must be granted to somebody between now and
// the call of end, or the checker reports a stall.
func (s *Stage) Calm(names ...string) (end func()) { return s.record.calm(names) }
