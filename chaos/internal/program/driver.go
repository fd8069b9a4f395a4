package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/internal/proc"
)

// retryInterval is the time from a refusal to the next try.
const retryInterval = 20 * time.Millisecond

// Greet runs a shell command just to hear its hello.
func Greet(ctx context.Context, command string) (hello Hello, err error) {
	err = briefly(command, func(p *process) (err error) {
		hello, err = p.hello(ctx)
		return err
	})
	return hello, err
}

// Init runs a shell command just to have it prepare new nodes.
func Init(ctx context.Context, command string, target chaos.Target) error {
	return briefly(command, func(p *process) error {
		_, err := p.call(ctx, connection("init", target))
		return err
	})
}

// briefly runs a program for one talk, and adds what it printed to an error.
func briefly(command string, talk func(*process) error) error {
	var printed proc.Tail
	var tree *proc.Process
	p, err := start(command, &printed, func(cmd *exec.Cmd) (err error) {
		tree, err = proc.StartTree(cmd)
		return err
	})
	if err != nil {
		return err
	}
	err = talk(p)
	tree.Kill()
	p.hangUp()
	if printed = bytes.TrimSpace(printed); err != nil && len(printed) > 0 {
		return fmt.Errorf("%w\n%s", err, printed)
	}
	return err
}

func connection(op string, target chaos.Target) order {
	o := order{Op: op, Nodes: target.Nodes, Master: target.MasterName, TTL: target.TTL.Milliseconds()}
	if o.Master != "" {
		o.Nodes = o.Nodes[cluster.Sentinel:]
	}
	return o
}

// Driver runs the shell command in the target's Argument. Its processes are children
// of the client, so they are paused and killed with it. A mistake of theirs is fatal
// to the client, whose last words the stage reports.
func Driver(target chaos.Target) (chaos.Lock, error) {
	d := &driver{target: target}
	// One process connects now, or connecting would eat into the first lease. In a
	// soak the nodes may be out of reach, so this may fail.
	p := d.take()
	if _, err := p.hello(context.Background()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), target.TTL)
	defer cancel()
	_ = d.connect(ctx, p)
	d.put(p)
	return d.lock, nil
}

type driver struct {
	target chaos.Target

	mu   sync.Mutex
	idle []*process // none of them holds a lock
}

// take returns an idle process, or else a new one.
func (d *driver) take() *process {
	d.mu.Lock()
	if last := len(d.idle) - 1; last >= 0 {
		p := d.idle[last]
		d.idle = d.idle[:last]
		d.mu.Unlock()
		return p
	}
	d.mu.Unlock()
	p, err := start(d.target.Argument, os.Stderr, (*exec.Cmd).Start)
	if err != nil {
		log.Fatal(err)
	}
	return p
}

func (d *driver) put(p *process) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idle = append(d.idle, p)
}

// must is [process.call] whose only errors are a refusal and the end of ctx.
func must(ctx context.Context, p *process, o order) (answer, error) {
	a, err := p.call(ctx, o)
	if _, refused := errors.AsType[refusal](err); err != nil && !refused && !errors.Is(err, ctx.Err()) {
		log.Fatal(err)
	}
	return a, err
}

func (d *driver) connect(ctx context.Context, p *process) (err error) {
	if !p.connected {
		_, err = must(ctx, p, connection("connect", d.target))
		p.connected = err == nil
	}
	return err
}

// try is the outcome of one try for a lock.
type try struct {
	answer
	err error
}

func (d *driver) lock(ctx context.Context, request chaos.Request, work func(chaos.Lease)) error {
	p := d.take()
	var refused error
	for {
		// An order cannot be taken back, so a try runs to its end whatever becomes of ctx.
		tried := make(chan try, 1)
		go func() { tried <- d.try(p, request) }()
		select {
		case t := <-tried:
			if t.err == nil {
				work(d.newLease(p, t.answer))
				return d.release(p, true)
			}
			refused = t.err
		case <-ctx.Done():
			go func() { _ = d.release(p, (<-tried).err == nil) }()
			return errors.Join(refused, ctx.Err())
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return errors.Join(refused, ctx.Err(), d.release(p, false))
		}
	}
}

func (d *driver) try(p *process, request chaos.Request) try {
	if err := d.connect(context.Background(), p); err != nil {
		return try{err: err}
	}
	a, err := must(context.Background(), p, order{
		Op: "lock", Name: request.Names[0], Names: request.Names,
		Shared: request.Shared, Permits: request.Permits, MaxHold: request.MaxHold.Milliseconds(),
	})
	return try{a, err}
}

// release makes a process idle, after it has unlocked if it holds a lock.
func (d *driver) release(p *process, holds bool) (err error) {
	if holds {
		_, err = must(context.Background(), p, order{Op: "unlock"})
	}
	d.put(p)
	return err
}

// lease asks a process each time whether it still has its lock.
type lease struct {
	process  *process
	patience time.Duration
	token    int64
	permit   int
	until    time.Time // the end that the process last named; zero if it names none
}

func (d *driver) newLease(p *process, grant answer) *lease {
	l := &lease{process: p, patience: d.target.TTL, permit: grant.Permit}
	if grant.Token != "" {
		var err error
		if l.token, err = grant.Token.Int64(); err != nil {
			log.Fatalf("the token %s is no whole number of 64 bits", grant.Token)
		}
	}
	return l
}

func (l *lease) Token() int64     { return l.token }
func (l *lease) Permit() int      { return l.permit }
func (l *lease) Until() time.Time { return l.until }

// Err takes no answer for a no: a holder that is stuck in its check does not write.
func (l *lease) Err() error {
	ctx, cancel := context.WithTimeout(context.Background(), l.patience)
	defer cancel()
	asked := time.Now()
	a, err := must(ctx, l.process, order{Op: "check"})
	switch {
	case err == nil && a.Valid > 0: // Counting from the question never makes a lease look longer than it was.
		l.until = asked.Add(time.Duration(min(a.Valid, float64(1<<40)) * float64(time.Millisecond)))
	case err == nil || l.until.After(time.Now()): // It ends, or has ended, at a time that nobody knows.
		l.until = time.Time{}
	}
	return err
}
