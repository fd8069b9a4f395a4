package main

import (
	"cmp"
	"context"
	"errors"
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
	o := outcome{rounds: cmp.Or(r.rounds, row.rounds, 1), peers: r.enter(peerWork, row.peers...), etcdVersion: site.etcdVersion}
	span := cmp.Or(r.duration, row.span)
	heats := row.heats
	if heats == nil {
		heats = []time.Duration{span / 6, span / 3}
	}
	for i, heat := range heats {
		// One short run is too noisy to choose by, so all but the last heat pass several on.
		places := 1
		if i < len(heats)-1 {
			places = 3
		}
		if !r.trial || len(o.peers) <= places {
			continue
		}
		if err := r.round(ctx, site, o.peers, heat, row.id+" trial"); err != nil {
			return o, err
		}
		o.peers = finalists(o.peers, row.figures, places)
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

// finalists returns, with a clean record, the first places of a heat at the first figure
// and at each whose target depends on the peer.
func finalists(peers []*entrant, figures []figure, places int) (chosen []*entrant) {
	for i, f := range figures {
		if i > 0 && f.basis != againstPeer {
			continue
		}
		rest := slices.Clone(peers)
		for range places {
			winner := best(rest, f.metric)
			rest = slices.DeleteFunc(rest, func(e *entrant) bool { return e == winner })
			if !slices.ContainsFunc(chosen, func(e *entrant) bool { return e.name == winner.name }) {
				chosen = append(chosen, &entrant{contender: winner.contender, work: winner.work})
			}
		}
	}
	return chosen
}

// round runs each entrant once.
func (r referee) round(ctx context.Context, site *site, entrants []*entrant, span time.Duration, label string) error {
	for _, e := range entrants {
		began := time.Now()
		result, err := r.once(ctx, site, e, span)
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		e.runs = append(e.runs, result)
		if r.verbose {
			log.Printf("%s: %s: %s; %d errors; %.1f s in all", label, e.name, result, e.faults.count, time.Since(began).Seconds())
		}
	}
	return nil
}

func (r referee) once(ctx context.Context, site *site, e *entrant, span time.Duration) (readings, error) {
	if err := site.reset(ctx); err != nil {
		return nil, err
	}
	follower, err := startFollower(ctx, site.cluster.Addrs())
	if err != nil {
		return nil, fmt.Errorf("the idle waiter: %w", err)
	}
	run := &run{site: site, contender: e.contender, span: span, memory: r.memory, faults: &e.faults}
	result, err := e.work(ctx, run)
	r.memory.read() // This also spares the next run this one's garbage.
	run.close()
	return result, errors.Join(err, follower.stop())
}
