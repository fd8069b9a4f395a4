// Package live is the playground of redlock-chaos: a plain lock under Sentinel
// and the quorum lock side by side, on real nodes that a page or a program can
// break. See docs/live.md.
//
// The page is drawn on the server, from the same history that the checker
// judges. So what it shows is what a report would say.
package live

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// DefaultTTL is long enough for an audience to watch it run down.
const DefaultTTL = 8 * time.Second

// Config describes a playground. The zero value will do.
type Config struct {
	Backend cluster.Backend // nil means local processes
	TTL     time.Duration   // of the locks; default DefaultTTL
	Memory  time.Duration   // how much of its history free play keeps; default 2 minutes
}

// Playground is free play, and perhaps a tour in front of it. Its program must
// have given [scenario.Drivers] to chaos.Serve. It is safe for concurrent use.
type Playground struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc

	// Readers take no lock, so the page stays live while a control is at work.
	free atomic.Pointer[scene] // nil only after Close
	tour atomic.Pointer[scene]

	controls  sync.Mutex // held by whatever changes a scene or its faults
	lastFault int
	past      []scenario.Outcome // the latest of each name
}

// scene is a scenario on its stages.
type scene struct {
	scenario scenario.Scenario
	sides    []*side
	steps    atomic.Int32 // that the presenter has played
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Start starts free play, and returns when its nodes and clients are up. They
// stay up until ctx ends or the playground is closed.
func Start(ctx context.Context, config Config) (*Playground, error) {
	config.TTL, config.Memory = cmp.Or(config.TTL, DefaultTTL), cmp.Or(config.Memory, 2*time.Minute)
	p := &Playground{config: config}
	p.ctx, p.cancel = context.WithCancel(ctx)
	if err := cmp.Or(p.reset(), ctx.Err()); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close removes every process, and returns what a report should show: the latest
// play of each tour, and the end of free play with its latest violations.
func (p *Playground) Close() []scenario.Outcome {
	p.cancel()
	p.controls.Lock()
	defer p.controls.Unlock()
	p.replace(&p.tour, nil)
	p.replace(&p.free, nil)
	return p.past
}

// reset starts free play anew, on new nodes.
func (p *Playground) reset() error {
	p.controls.Lock()
	defer p.controls.Unlock()
	return p.replace(&p.free, p.open(freePlay(p.config.TTL), p.config.Memory, "plain", "quorum")).await()
}

// open starts a side for each set-up of the scenario, and returns at once.
func (p *Playground) open(played scenario.Scenario, memory time.Duration, ids ...string) *scene {
	ctx, cancel := context.WithCancel(p.ctx)
	sc := &scene{scenario: played, cancel: cancel}
	for i, id := range ids {
		setup := played.Setups[i]
		setup.Stage.Cluster.Backend = p.config.Backend
		s := newSide(id, setup, memory)
		sc.sides = append(sc.sides, s)
		sc.running.Go(func() { s.play(ctx) })
	}
	return sc
}

// await returns when every side is up, or has failed.
func (sc *scene) await() (err error) {
	for _, s := range sc.sides {
		<-s.opened
		s.mu.Lock()
		err = cmp.Or(err, s.err)
		s.mu.Unlock()
	}
	return err
}

// replace puts a scene in the place of another, which it records and removes.
func (p *Playground) replace(place *atomic.Pointer[scene], next *scene) *scene {
	old := place.Swap(next)
	if old == nil {
		return next
	}
	outcome := scenario.Outcome{Scenario: old.scenario.Name, Summary: old.scenario.Summary}
	for _, s := range old.sides {
		outcome.Runs = append(outcome.Runs, s.record()...)
	}
	if len(outcome.Runs) > 0 {
		p.past = append(slices.DeleteFunc(p.past, func(o scenario.Outcome) bool { return o.Scenario == outcome.Scenario }), outcome)
	}
	old.cancel()
	old.running.Wait()
	return next
}

func (p *Playground) sides() (sides []*side) {
	for _, sc := range []*scene{p.free.Load(), p.tour.Load()} {
		if sc != nil {
			sides = append(sides, sc.sides...)
		}
	}
	return sides
}

func (p *Playground) clearAlarms() {
	for _, s := range p.sides() {
		s.clearAlarms()
	}
}

func (p *Playground) state() pageState {
	state := pageState{Sides: p.free.Load().states(), Tours: tours}
	if tour := p.tour.Load(); tour != nil {
		// The status is read first, so that the sides have the sentence that it waits on.
		state.Tour = &tourState{Name: tour.scenario.Name, Summary: tour.scenario.Summary, Status: tour.status()}
		state.Tour.Step, state.Tour.Sides = 1+int(tour.steps.Load()), tour.states()
	}
	return state
}

func (sc *scene) states() (states []sideState) {
	if sc != nil {
		for _, s := range sc.sides {
			states = append(states, s.state())
		}
	}
	return states
}
