package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
	"github.com/quorumlock/quorumlock/chaos/link"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

const (
	checkInterval = 250 * time.Millisecond
	// The page draws from leastWindow to freeWindow of the past; in a tour, where a
	// presenter talks between the steps, up to tourWindow.
	leastWindow = 10 * time.Second
	freeWindow  = 40 * time.Second
	tourWindow  = 2 * time.Minute
	// aftermath is how long after a violation the record that is kept of it goes on.
	aftermath = 5 * time.Second
)

// side is one lock on a stage of its own: half of the page.
type side struct {
	id     string
	setup  scenario.Setup
	memory time.Duration // how much history it keeps; 0 in a tour, whose end is judged on all of it
	opened chan struct{} // closed when the stage is up, or has failed to start

	// mu is never held while calling the stage, whose recorder calls observe.
	mu     sync.Mutex
	stage  *chaos.Stage     // nil until it is up
	spare  link.Group       // in free play only
	faults []fault          // struck by hand and not undone; one at most for each target
	err    error            // why the stage has stopped
	final  *history.History // what it had recorded by then
	ended  *scenario.Run    // the judgement of a tour whose script has been played out

	stock, sold int64

	// Violations outlast the history that showed them, until they are cleared.
	alarms   map[check.Kind]check.Violation
	cleared  time.Duration
	incident *scenario.Run // the history up to just after the latest violation

	sentence string
	proceed  chan struct{} // nil unless the script waits for the presenter
}

func newSide(id string, setup scenario.Setup, memory time.Duration) *side {
	return &side{id: id, setup: setup, memory: memory, opened: make(chan struct{}), alarms: map[check.Kind]check.Violation{}}
}

// play runs the script, and keeps the stage up until ctx ends or the stage fails.
func (s *side) play(ctx context.Context) {
	markOpened := sync.OnceFunc(func() { close(s.opened) })
	defer markOpened()
	config := s.setup.Stage
	config.OutsideKills, config.Observe, config.Narrate = true, s.observe, s.narrate

	var linkErr error
	h, err := chaos.Run(ctx, config, func(stage *chaos.Stage) {
		var spare link.Group
		if s.memory > 0 {
			if spare, linkErr = stage.OpenLinks(); linkErr != nil {
				return
			}
			defer spare.Close()
		}
		s.mu.Lock()
		s.stage, s.spare, s.stock = stage, spare, stage.Store().Initial
		s.mu.Unlock()
		markOpened()

		wait := stage.Go(func() { s.keepChecking(stage) })
		s.setup.Script(stage)
		if !stage.Stopped() {
			s.conclude(s.setup.Judge(stage.History()))
		}
		wait()
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() == nil {
		s.err, s.final = cmp.Or(linkErr, err), &h
	}
}

func (s *side) keepChecking(stage *chaos.Stage) {
	for ; !stage.Stopped(); stage.Sleep(checkInterval) {
		s.check(stage)
		if s.memory > 0 {
			stage.Forget(stage.Now() - s.memory)
		}
	}
}

// check judges the history so far, and raises the alarms.
func (s *side) check(stage *chaos.Stage) scenario.Run {
	h := stage.History()
	// A demand for progress cannot have been missed before it is over.
	h.Calms = slices.DeleteFunc(h.Calms, func(c history.Calm) bool { return c.End == h.Length })

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.final != nil {
		h = *s.final
	}
	result := check.History(h, check.Minimum{})
	run := scenario.Run{Name: s.setup.Name, Result: &result, History: &h}
	for _, v := range result.Violations {
		if v.End > s.cleared && v.End >= s.alarms[v.Kind].End {
			v.Leases, v.Accesses = nil, nil // they would soon point at something else
			s.alarms[v.Kind] = v
		}
		if h.Length < v.End+aftermath {
			s.incident = &run
		}
	}
	return run
}

func (s *side) clearAlarms() {
	if stage := s.up(); stage != nil {
		now := stage.Now()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cleared = now
		clear(s.alarms)
	}
}

func (s *side) observe(e history.Event) {
	if e.Kind != history.Accessed && e.Kind != history.Noted {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.Kind == history.Noted:
		s.sentence = e.Note.Text
	case e.Access.Write && !e.Access.Refused:
		s.stock, s.sold = e.Access.Value, s.sold+1
	}
}

// up returns the stage, or nil if it has not started.
func (s *side) up() *chaos.Stage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stage
}

func (s *side) state() sideState {
	state := sideState{ID: s.id, Name: s.setup.Name, TTL: millis(s.setup.Stage.TTL.Milliseconds()), Holders: []string{}}
	var run scenario.Run
	stage := s.up()
	if stage != nil {
		run = s.check(stage)
		state.read(stage, run)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		state.Error = s.err.Error()
	}
	if stage == nil {
		return state
	}
	state.Ready, state.Sentence, state.Faults = s.err == nil, s.sentence, append([]fault{}, s.faults...)
	state.Store.Stock, state.Store.Sold = s.stock, s.sold
	state.Violations = []check.Violation{}
	for _, kind := range slices.Sorted(maps.Keys(s.alarms)) {
		state.Violations = append(state.Violations, s.alarms[kind])
	}
	for i, addr := range s.spare.Addrs() {
		spare := linkState{Node: state.Nodes[i].Name, Addr: addr}
		spare.Fault = string(state.struck(spareClient, spare.Node).Kind)
		state.Spare = append(state.Spare, spare)
	}

	if s.ended != nil {
		state.Outcome = s.ended.Result.Verdict
		// The end of a tour stays in view while the presenter talks, until another fault strikes.
		if len(run.History.Faults) == len(s.ended.History.Faults) {
			run = *s.ended
		}
	}
	state.Timeline = s.draw(*run.History, run.Result.Violations)
	return state
}

func (s *side) draw(h history.History, violations []check.Violation) *timeline.Timeline {
	window := tourWindow
	if s.memory > 0 {
		window = freeWindow
	}
	h.Keys = slices.DeleteFunc(slices.Clone(h.Keys), func(k history.Key) bool { return k.Name != lockName })
	to := max(h.Length+min(h.Length, window)/10, leastWindow) // This leaves room for the latest label.
	return timeline.New(&h, violations, max(to-window, 0), to)
}

// read fills in what the stage and its history say.
func (state *sideState) read(stage *chaos.Stage, run scenario.Run) {
	h := run.History
	for i, name := range h.Nodes {
		node := readNode(h, name, !stage.Sentinel())
		node.Addr = stage.Nodes()[i].Addr()
		state.Nodes = append(state.Nodes, node)
	}
	for _, c := range stage.Clients {
		client := readClient(h, c.Name())
		client.Pid = c.Pid()
		for i, addr := range c.Links().Addrs() {
			client.Links = append(client.Links, linkState{Node: h.Nodes[i], Addr: addr, Fault: faultOn(h, client.Name, h.Nodes[i])})
		}
		if client.Status == holding {
			state.Holders = append(state.Holders, client.Name)
		}
		state.Clients = append(state.Clients, client)
	}
	state.Store = storeState{Fenced: stage.Store().Fenced, Initial: stage.Store().Initial, Writes: readWrites(h, run.Result.Violations)}
}

// record returns what a report should show of the side: its latest history, and
// before that its latest violation if that history no longer has it.
func (s *side) record() []scenario.Run {
	stage := s.up()
	if stage == nil {
		return nil
	}
	latest := s.check(stage)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		latest.Status, latest.Error = scenario.Broken, s.err.Error()
	}
	switch {
	case s.ended != nil:
		return []scenario.Run{*s.ended}
	case s.incident != nil && s.incident.History.Length-2*aftermath < latest.History.From && latest.History.From > 0:
		incident := *s.incident
		incident.Name += ", at its latest violation"
		return []scenario.Run{incident, latest}
	}
	return []scenario.Run{latest}
}
