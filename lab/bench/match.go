package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"time"
)

// An entrant is a contender on one row, with its results so far.
type entrant struct {
	contender
	work   workload
	runs   []readings
	faults faults
}

func (e *entrant) median(m metric) float64 {
	values := make([]float64, len(e.runs))
	for i, run := range e.runs {
		values[i] = run[m]
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// best returns the entrant with the best median, or nil if there is none.
func best(entrants []*entrant, m metric) (leader *entrant) {
	for _, e := range entrants {
		if leader == nil || !m.reaches(leader.median(m), e.median(m)) {
			leader = e
		}
	}
	return leader
}

// An outcome is a finished row. The command line may have left out either side.
type outcome struct {
	ours        *entrant
	peers       []*entrant
	rounds      int
	etcdVersion string
}

// A referee gives every contender the same conditions.
type referee struct {
	*settings
	memory *memoryGauge
}

func (r referee) match(ctx context.Context, row row) (outcome, error) {
	site, err := openSite(ctx, row.layout)
	if err != nil {
		return outcome{}, err
	}
	defer site.close()
	peerWork := row.peerWork
	if peerWork == nil {
		peerWork = row.work
	}
	o := outcome{rounds: cmp.Or(r.rounds, row.rounds, defaultRounds), peers: r.enter(peerWork, row.peers...), etcdVersion: site.etcdVersion}
	span := cmp.Or(r.duration, row.span)
	if r.trial && len(o.peers) > 1 {
		if err := r.round(ctx, site, o.peers, span/4, row.id+" trial"); err != nil {
			return o, err
		}
		o.peers = finalists(o.peers, row.figures)
	}
	ours := r.enter(row.work, row.ours)
	if len(ours) > 0 {
		o.ours = ours[0]
	}
	field := slices.Concat(ours, o.peers)
	for range o.rounds {
		if err := r.round(ctx, site, field, span, row.id); err != nil {
			return o, err
		}
		slices.Reverse(field)
	}
	return o, nil
}

func (r referee) enter(work workload, contenders ...contender) (entrants []*entrant) {
	for _, c := range contenders {
		if r.contenders.MatchString(c.name) {
			entrants = append(entrants, &entrant{contender: c, work: work})
		}
	}
	return entrants
}

// finalists returns, with a clean record, the best of a trial at the first figure and
// at each that has a relative target.
func finalists(peers []*entrant, figures []figure) (chosen []*entrant) {
	for i, f := range figures {
		winner := best(peers, f.metric)
		if (i == 0 || f.relative) && !slices.ContainsFunc(chosen, func(e *entrant) bool { return e.name == winner.name }) {
			chosen = append(chosen, &entrant{contender: winner.contender, work: winner.work})
		}
	}
	return chosen
}

// round runs each entrant once.
func (r referee) round(ctx context.Context, site *site, entrants []*entrant, span time.Duration, label string) error {
	for _, e := range entrants {
		if err := site.reset(ctx); err != nil {
			return err
		}
		run := &run{site: site, contender: e.contender, span: span, memory: r.memory, faults: &e.faults}
		result, err := e.work(ctx, run)
		r.memory.read() // also spares the next run this one's garbage
		run.close()
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		e.runs = append(e.runs, result)
		if r.verbose {
			log.Printf("%s: %s: %s; %d errors", label, e.name, result, e.faults.count)
		}
	}
	return nil
}
