package live

import (
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// tours are the scenarios that a presenter can step through.
var tours = []string{"failover", "gc-pause", "restart", "partition", "clock-jump"}

type tourStatus string

const (
	playing tourStatus = "playing"
	paused  tourStatus = "waiting" // for the presenter
	over    tourStatus = "over"
)

// startTour leaves any other tour, and returns when the nodes of this one are up.
func (p *Playground) startTour(name string) error {
	i := slices.IndexFunc(tours, func(tour string) bool { return sameName(tour, name) })
	if i < 0 {
		return badRequest("there is no tour %q; choose from %s", name, strings.Join(tours, ", "))
	}
	// Two pauses make the point: one that the lease survives, and one that it does not.
	ttl := p.config.TTL
	played, _ := scenario.Options{TTL: ttl, Pauses: []time.Duration{ttl * 3 / 8, ttl * 5 / 4}}.Named(tours[i])

	p.controls.Lock()
	defer p.controls.Unlock()
	if err := p.replace(&p.tour, p.open(played, 0, "left", "right")).await(); err != nil {
		p.replace(&p.tour, nil)
		return conflict("the tour cannot start: %v", err)
	}
	return nil
}

func (p *Playground) leaveTour() {
	p.controls.Lock()
	defer p.controls.Unlock()
	p.replace(&p.tour, nil)
}

// next plays the step that was announced. The sides keep in step: none goes on before all wait.
func (p *Playground) next() error {
	p.controls.Lock()
	defer p.controls.Unlock()
	tour := p.tour.Load()
	if tour == nil {
		return conflict("no tour has been started")
	}
	if status := tour.status(); status != paused {
		return conflict("the tour is %s", status)
	}
	tour.steps.Add(1)
	for _, s := range tour.sides {
		s.mu.Lock()
		if s.proceed != nil {
			close(s.proceed)
			s.proceed = nil
		}
		s.mu.Unlock()
	}
	return nil
}

func (sc *scene) status() tourStatus {
	status := over
	for _, s := range sc.sides {
		s.mu.Lock()
		waits, done := s.proceed != nil, s.ended != nil || s.err != nil
		s.mu.Unlock()
		switch {
		case done:
		case waits:
			status = paused
		default:
			return playing
		}
	}
	return status
}

// narrate holds the script until the presenter goes on.
func (s *side) narrate(stage *chaos.Stage, _ string) {
	proceed := make(chan struct{})
	s.mu.Lock()
	s.proceed = proceed
	s.mu.Unlock()
	select {
	case <-proceed:
	case <-stage.Done():
	}
}

// conclude ends a tour with the checker's verdict.
func (s *side) conclude(run scenario.Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended, s.sentence = &run, s.setup.Prediction
	if run.Status != scenario.AsPredicted {
		s.sentence = "This did not go as the tour predicts. " + run.Result.Why
	}
}
