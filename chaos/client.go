package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/proc"
	"github.com/quorumlock/quorumlock/chaos/link"
)

// Client is a process that runs the driver, and its links to the nodes.
type Client struct {
	stage *Stage
	name  string
	links link.Group
	setup []byte

	mu      sync.Mutex
	current *life
}

// life is one process of a client, from start to kill.
type life struct {
	process *proc.Process
	output  tail
	ready   chan struct{}
	gone    chan struct{} // closed when its last event has been recorded

	sending sync.Mutex
	orders  *json.Encoder

	mu     sync.Mutex
	jobs   map[int]*Job
	ending history.Ending // set if the stage is killing it
}

func newClient(s *Stage, name string) (*Client, error) {
	links, err := link.OpenAll(s.nodes.Addrs())
	if err != nil {
		return nil, err
	}
	target := Target{Nodes: links.Addrs(), TTL: s.config.TTL}
	for _, node := range s.nodes.Nodes {
		target.Peers = append(target.Peers, node.PeerAddr())
	}
	encoded, err := json.Marshal(setup{Name: name, Driver: s.config.Driver, Target: target, Store: s.storeConfig()})
	if err != nil {
		links.Close()
		return nil, err
	}
	return &Client{stage: s, name: name, links: links, setup: encoded}, nil
}

// Name returns the client's name in the history: A, B, and so on.
func (c *Client) Name() string { return c.name }

func (c *Client) life() *life {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// start starts a process, and waits until its driver is ready.
func (c *Client) start() error {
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
		return context.Cause(c.stage.ctx)
	}
}

func (c *Client) spawn() (*life, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	events, eventsOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer eventsOut.Close()
	l := &life{ready: make(chan struct{}), gone: make(chan struct{}), jobs: map[int]*Job{}}
	cmd := exec.Command(program)
	// A client never exits by itself, so a data race would otherwise go unnoticed.
	cmd.Env = append(os.Environ(), setupVariable+"="+string(c.setup), "GORACE=halt_on_error=1")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &l.output, &l.output, []*os.File{eventsOut}
	orders, err := cmd.StdinPipe()
	if err == nil {
		l.process, err = proc.Start(cmd)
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
	defer close(l.gone)
	defer events.Close()
	for decoder := json.NewDecoder(events); ; {
		var e event
		if decoder.Decode(&e) != nil {
			break
		}
		if e.Job == 0 {
			close(l.ready)
		} else {
			l.job(e.Job).receive(e)
		}
	}
	l.process.Kill()

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ending == "" {
		c.stage.fail(fmt.Errorf("client %s died:\n%s", c.name, l.output))
	}
	for number := range l.jobs {
		c.stage.record.abandoned(number, l.ending)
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

func (l *life) add(job *Job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.jobs[job.number] = job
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

// tail keeps the end of what a process prints.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 16 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}
