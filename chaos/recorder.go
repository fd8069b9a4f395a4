package chaos

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

// ongoing is the End of a fault or a calm until it has one.
const ongoing = -1

// recorder writes the history of a stage.
type recorder struct {
	clock clock // made when the run starts

	mu      sync.Mutex
	history history.History
	held    map[int]int // job -> index of its lease, until its holder is done
}

func newRecorder() (*recorder, error) {
	clock, err := newClock()
	return &recorder{clock: clock, held: map[int]int{}}, err
}

func (r *recorder) now() time.Duration { return time.Since(r.clock.local) }

func (r *recorder) granted(job int, client string, request Request, g grant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held[job] = len(r.history.Leases)
	r.history.Leases = append(r.history.Leases, history.Lease{
		Client: client, Names: request.Names, Shared: request.Shared, Permits: request.Permits,
		Permit: g.Permit, Token: g.Token,
		Requested: r.clock.offset(g.Requested), Granted: r.clock.offset(g.Granted), End: r.clock.offset(g.Granted),
	})
}

func (r *recorder) gaveUp(client string, request Request, asked time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Waits = append(r.history.Waits, history.Wait{Client: client, Names: request.Names, Start: asked, End: r.now()})
}

// sighted moves the end of a lease as far as its holder's own word proves.
func (r *recorder) sighted(job int, s sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lease, at := &r.history.Leases[r.held[job]], r.clock.offset(s.At)
	switch {
	case s.Valid: // even past Until, or after a loss: that would be the fault to find
		lease.End, lease.Ending = at, ""
	case lease.Ending == "":
		lease.End, lease.Ending = max(lease.End, min(at, r.clock.offset(s.Until))), history.Lost
	}
	if s.Last {
		r.end(job, history.Released, at)
	}
}

// abandoned ends the job of a client that is gone, if it had a lease.
func (r *recorder) abandoned(job int, ending history.Ending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.held[job]; ok {
		r.end(job, ending, r.now())
	}
}

func (r *recorder) end(job int, ending history.Ending, at time.Duration) {
	lease := &r.history.Leases[r.held[job]]
	lease.Ending, lease.Done = cmp.Or(lease.Ending, ending), at
	delete(r.held, job)
}

// fault records a fault as starting now, and returns the function that ends it.
func (r *recorder) fault(kind, client string, nodes []string) (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := len(r.history.Faults)
	r.history.Faults = append(r.history.Faults, history.Fault{Kind: kind, Client: client, Nodes: nodes, Start: r.now(), End: ongoing})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.history.Faults[index].End = r.now()
	}
}

func (r *recorder) calm(names []string) (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := len(r.history.Calms)
	r.history.Calms = append(r.history.Calms, history.Calm{Names: slices.Clone(names), Start: r.now(), End: ongoing})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.history.Calms[index].End = r.now()
	}
}

// finish ends whatever is ongoing, and returns the history.
func (r *recorder) finish() history.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.history
	h.Length = r.now()
	for i, fault := range h.Faults {
		if fault.End == ongoing {
			h.Faults[i].End = h.Length
		}
	}
	for i, calm := range h.Calms {
		if calm.End == ongoing {
			h.Calms[i].End = h.Length
		}
	}
	return h
}
