package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/probe"
	"github.com/quorumlock/quorumlock/chaos/link"
	"github.com/quorumlock/quorumlock/chaos/store"
)

const (
	maxClients   = 26 // they are named A to Z
	maxWaiting   = 4  // steps that an error names
	storeTimeout = 10 * time.Second
)

// Config describes a stage.
type Config struct {
	Driver   string        // a name given to [Serve]
	TTL      time.Duration // passed on to the driver
	Guard    time.Duration // likewise
	Argument string        // likewise
	Clients  int           // default 2

	Nodes    int            // independent masters; default 5
	Sentinel bool           // in their place a master, a replica and a Sentinel
	Cluster  cluster.Config // backend, server arguments, fake clocks
	// Spares are further nodes, which are in no list until [Client.Relist] names them.
	Spares int
	// Replica makes the last spare a replica of node 0, for [Client.Split].
	Replica bool
	// Replicated ends every list with two URLs: a master under three Sentinels, and a
	// Redis Cluster. They are local processes, and need Linux and Redis 7.0.
	Replicated bool
	// Prepare, if set, is given the own addresses of all nodes but the spares, before any client starts.
	Prepare func(ctx context.Context, nodes []string) error
	// Resize, if set, makes members, which are some of all, the nodes of the lock. See [Stage.Resize].
	Resize func(ctx context.Context, all, members []string) error

	// Timely holds the lock to [history.Terms]. Its driver must then serve every field
	// of a [Request], and return a [LockError] when it gives up for a reason.
	Timely bool

	Fenced bool  // the store refuses old tokens
	Stock  int64 // the first count of each item in the store; default 100

	// Unguarded says that the driver ignores the restart guard, so that no node is drawn without a vote.
	Unguarded bool
	// Args are the arguments of the client processes.
	Args []string
	// OutsideKills records the death of a client as a fault. Otherwise it fails the run.
	OutsideKills bool

	// Opened, if set, is given the stage before the script is.
	Opened func(*Stage)
	// Observe, if set, is told of each event in turn. It must not block, nor call the stage.
	Observe func(history.Event)
	// Narrate, if set, is given each sentence of [Stage.Say]. The script waits until it returns.
	Narrate func(s *Stage, sentence string)
}

// Stage is the nodes, clients and store of one run. It is safe for concurrent use.
//
// Its methods, and those of its clients and jobs, return no errors. The first
// failure of the harness stops the run: from then on every call returns at
// once, and [Run] returns that failure.
type Stage struct {
	Clients []*Client

	config     Config
	parent     context.Context // ends with a timeout or an interruption
	ctx        context.Context // ends with parent, or with the first failure
	fail       context.CancelCauseFunc
	nodes      *cluster.Cluster
	replicated replicated
	storage    *cluster.Cluster
	record     *recorder
	recording  atomic.Bool // record has been set
	sights     *probe.Log  // what the nodes were seen to do
	routines   sync.WaitGroup
	peers      []string // the nodes' addresses as a Sentinel knows them

	collecting sync.Mutex // keeps the accesses in the store's order
	store      *store.Store

	mu       sync.Mutex
	blows    []*blow       // the faults that have struck and are not undone, in order
	waiting  []string      // the steps that were under way when the run stopped
	sleeping time.Duration // likewise, the longest sleep
}

// Run sets a stage, plays the script on it, removes everything that it started,
// and returns what happened. With an error, the history is what had happened
// until then, and the error names the steps that were waiting.
func Run(ctx context.Context, config Config, script func(*Stage)) (_ history.History, err error) {
	config.Nodes, config.Clients, config.Stock = cmp.Or(config.Nodes, 5), cmp.Or(config.Clients, 2), cmp.Or(config.Stock, 100)
	if InClient() {
		return history.History{}, errors.New("a client process cannot set a stage: call chaos.Serve first, with the same drivers in every process")
	}
	if driverNamed(config.Driver) == nil {
		return history.History{}, fmt.Errorf("no driver %q: name it in chaos.Serve, first thing in main or TestMain", config.Driver)
	}
	if config.Replica && config.Spares == 0 || config.Spares > 0 && config.Sentinel {
		return history.History{}, errors.New("a replica must be one of the spares, and a stage with a Sentinel has none")
	}
	if config.Nodes < 0 || config.Spares < 0 || config.Clients < 0 || config.Clients > maxClients {
		return history.History{}, fmt.Errorf("a stage has at least one node, and 1 to %d clients", maxClients)
	}
	s := &Stage{config: config, parent: ctx}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.open(); err != nil {
		return history.History{}, cmp.Or(s.failure(), err)
	}
	defer s.watchNodes()()
	if config.Opened != nil {
		config.Opened(s)
	}
	script(s)
	return s.finish()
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
	for _, node := range s.Nodes() {
		s.peers = append(s.peers, node.PeerAddr())
	}
	if s.store, err = store.Open(s.Store()); err != nil {
		return err
	}
	for i := range s.config.Clients {
		client, err := newClient(s, ClientName(i))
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
	if s.record, err = newRecorder(s.config); err == nil {
		s.recording.Store(true)
	}
	return err
}

func (s *Stage) startNodes() (err error) {
	if s.config.Sentinel {
		s.nodes, err = cluster.StartSentinel(s.ctx, s.config.Cluster)
	} else {
		s.nodes, err = cluster.Start(s.ctx, s.config.Nodes+s.config.Spares, s.config.Cluster)
	}
	if err == nil && s.config.Replica {
		err = s.Nodes()[len(s.Nodes())-1].Replicate(s.ctx, s.Nodes()[0])
	}
	if err == nil && s.config.Replicated {
		err = s.replicated.start(s.ctx)
	}
	if err != nil || s.config.Prepare == nil {
		return err
	}
	return s.config.Prepare(s.ctx, append(pick(s.nodes.Addrs(), s.members()), s.replicated.urls()...))
}

// OpenLinks opens a link to each node, as each client has. The caller closes them.
func (s *Stage) OpenLinks() (link.Group, error) {
	links, err := link.OpenAll(s.nodes.Addrs())
	if err != nil || !s.config.Sentinel {
		return links, err
	}
	if err := links[cluster.Sentinel].Translate(s.peers, links); err != nil {
		links.Close()
		return nil, err
	}
	return links, nil
}

// collectAccesses moves the store's journal into the history. It works after the
// run has stopped too, since a broken run needs its history most.
func (s *Stage) collectAccesses() error {
	s.collecting.Lock()
	defer s.collecting.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), storeTimeout)
	defer cancel()
	accesses, err := s.store.Drain(ctx, s.record.clock.local)
	s.record.accessed(accesses)
	return err
}

// wasWaiting notes a step that the end of the run cut short.
func (s *Stage) wasWaiting(step string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) < maxWaiting && !slices.Contains(s.waiting, step) {
		s.waiting = append(s.waiting, step)
	}
}

// failure returns why the run has stopped and what it was waiting for, or nil.
func (s *Stage) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := context.Cause(s.ctx)
	switch {
	case !errors.Is(err, context.Cause(s.parent)): // A failure of the run's own speaks for itself.
	case len(s.waiting) > 0:
		return fmt.Errorf("%w; it was waiting for %s", err, strings.Join(s.waiting, ", and "))
	case s.sleeping > 0:
		return fmt.Errorf("%w; it was waiting for %v to pass", err, s.sleeping.Round(time.Millisecond))
	}
	return err
}

// finish ends the script's jobs, and returns the history with its doubts.
func (s *Stage) finish() (history.History, error) {
	s.routines.Wait()
	for _, client := range s.Clients {
		client.lastLook()
	}
	s.stopClients()
	err := errors.Join(s.failure(), s.collectAccesses())
	if err != nil {
		s.record.dropOngoingCalms()
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		s.record.doubted(fmt.Sprintf("The run did not finish: %s.", strings.TrimSuffix(firstLine, ":")))
	}
	h := s.History()
	masters := make([]int, len(s.Nodes()))
	for i := range masters {
		masters[i] = i
	}
	if s.config.Sentinel {
		masters = masters[:cluster.Sentinel]
	}
	for _, client := range s.Clients {
		granted := slices.ContainsFunc(h.Leases, func(l history.Lease) bool { return l.Client == client.name })
		if granted && !client.reached(masters) {
			h.Doubts = append(h.Doubts, client.name+" was granted a lock without using its links, so faults could not reach it.")
		}
	}
	return h, err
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
	if s.store != nil {
		s.store.Close()
	}
	var closing errgroup.Group
	closing.Go(s.replicated.close)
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
