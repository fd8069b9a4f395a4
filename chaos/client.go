package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/proc"
	"github.com/quorumlock/quorumlock/chaos/link"
)

// Client is a process that runs the driver, and its links to the nodes.
type Client struct {
	stage *Stage
	name  string
	links link.Group

	mu      sync.Mutex
	current *life
	list    []int // the nodes that its next process is given
}

// life is one process of a client, from start to kill.
type life struct {
	process *proc.Process
	output  proc.Tail
	ready   chan struct{}
	gone    chan struct{} // closed when its last event has been recorded

	sending sync.Mutex
	orders  *json.Encoder

	mu     sync.Mutex
	jobs   map[int]*Job
	ending history.Ending // set if the stage is killing it
	dead   bool           // no job is added from now on
}

func newClient(s *Stage, name string) (*Client, error) {
	links, err := s.OpenLinks()
	if err != nil {
		return nil, err
	}
	return &Client{stage: s, name: name, links: links, list: s.members()}, nil
}

func (c *Client) setup() setup {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, nodes := c.stage, append(pick(c.links.Addrs(), c.list), c.stage.replicated.urls()...)
	target := Target{Nodes: nodes, Peers: nodes, TTL: s.config.TTL, Guard: s.config.Guard, Argument: s.config.Argument}
	if s.config.Sentinel {
		target.MasterName = cluster.MasterName
	}
	return setup{Name: c.name, Driver: s.config.Driver, Target: target, Store: s.Store(), Timely: s.config.Timely}
}

// Name returns the client's name in the history: A, B, and so on.
func (c *Client) Name() string { return c.name }

// ClientName returns the name of a stage's client i, from 0.
func ClientName(i int) string { return string(rune('A' + i)) }

// clientIndex undoes [ClientName]. It is negative for what is no name.
func clientIndex(name string) int {
	if len(name) != 1 {
		return -1
	}
	return int(name[0]) - 'A'
}

// Links returns the client's links. What is done to them directly is not recorded.
func (c *Client) Links() link.Group { return c.links }

// Pid returns the id of the client's latest process.
func (c *Client) Pid() int { return c.life().process.Pid() }

// Revive undoes the client's crash, also one that came from outside. It does
// nothing to a client that runs.
func (c *Client) Revive() { c.endLasting(Crash) }

// reached reports whether the client has ever used its link to one of the nodes.
func (c *Client) reached(nodes []int) bool {
	return slices.ContainsFunc(nodes, func(i int) bool { return c.links[i].Stats().Accepted > 0 })
}

func (c *Client) life() *life {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// start starts a process, and waits until its driver is ready.
func (c *Client) start() error {
	if l := c.life(); l != nil && !l.isDead() {
		return nil
	}
	if s := c.stage; s.config.Timely && s.recording.Load() { // A job that comes meanwhile waits for the driver.
		defer func(began time.Duration) { s.record.lagged(history.Lag{Client: c.name, Start: began, End: s.Now()}) }(s.Now())
	}
	l, err := c.spawn()
	if err != nil {
		return fmt.Errorf("start client %s: %w", c.name, err)
	}
	c.mu.Lock()
	c.current = l
	c.mu.Unlock()
	select {
	case <-l.ready:
		return nil
	case <-c.stage.ctx.Done():
		c.stage.wasWaiting("the driver of " + c.name + " to connect")
		return context.Cause(c.stage.ctx)
	}
}

func (c *Client) spawn() (*life, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	setup, err := json.Marshal(c.setup())
	if err != nil {
		return nil, err
	}
	events, eventsOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer eventsOut.Close()
	l := &life{ready: make(chan struct{}), gone: make(chan struct{}), jobs: map[int]*Job{}}
	cmd := exec.Command(program, c.stage.config.Args...)
	// A client never exits by itself, so a data race would otherwise go unnoticed.
	cmd.Env = append(os.Environ(), setupVariable+"="+string(setup), "GORACE=halt_on_error=1")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &l.output, &l.output, []*os.File{eventsOut}
	orders, err := cmd.StdinPipe()
	if err == nil {
		l.process, err = proc.StartTree(cmd)
	}
	if err != nil {
		return nil, errors.Join(err, events.Close())
	}
	l.orders = json.NewEncoder(orders)
	// An order to a paused process may be stuck in a full pipe.
	stop := context.AfterFunc(c.stage.ctx, func() { orders.Close() })
	go func() {
		defer stop()
		c.follow(l, events)
	}()
	return l, nil
}

// follow records a process's events until it dies.
func (c *Client) follow(l *life, events *os.File) {
	defer events.Close()
	ready := false
	for decoder := json.NewDecoder(events); ; {
		var e event
		if decoder.Decode(&e) != nil {
			break
		}
		switch {
		case e.Job != 0:
			l.job(e.Job).receive(e)
		case e.Lag == nil:
			ready = true
			close(l.ready)
		case c.stage.recording.Load():
			clock := c.stage.record.clock
			c.stage.record.lagged(history.Lag{Client: c.name, Start: clock.offset(e.Lag.From), End: clock.offset(e.Lag.To)})
		}
	}
	l.process.Kill()

	l.mu.Lock()
	ending := l.ending
	l.dead = true
	l.mu.Unlock()
	tolerated := ending == "" && ready && c.stage.config.OutsideKills
	if ending == "" && !tolerated {
		c.stage.fail(fmt.Errorf("client %s died:\n%s", c.name, l.output))
	}
	for _, job := range l.allJobs() {
		c.stage.record.abandoned(job.number, cmp.Or(ending, history.Crashed))
	}
	c.endLasting(Pause)
	close(l.gone)
	if tolerated {
		c.Kill()
	}
}

// lastLook has every holder say once more whether it has its lock. A paused
// one is woken for that, since it alone knows what it believes.
func (c *Client) lastLook() {
	c.endLasting(Pause)
	for _, job := range c.life().allJobs() {
		if c.stage.record.holds(job.number) {
			job.Valid()
		}
	}
}

func (c *Client) stop(ending history.Ending) {
	l := c.life()
	if l == nil {
		return
	}
	l.mu.Lock()
	l.ending = ending
	l.mu.Unlock()
	l.process.Kill()
	<-l.gone
}

func (l *life) job(number int) *Job {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.jobs[number]
}

func (l *life) allJobs() []*Job {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.jobs))
}

func (l *life) isDead() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dead
}

// add records a job's request, unless the process is dead.
func (l *life) add(job *Job) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dead {
		l.jobs[job.number] = job
		job.client.stage.record.asked(job.number, job.client.name, job.request)
	}
	return !l.dead
}

func (l *life) remove(job *Job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.jobs, job.number)
}

func (l *life) send(o order) {
	l.sending.Lock()
	defer l.sending.Unlock()
	_ = l.orders.Encode(o) // fails if the process is dead, which follow reports
}
