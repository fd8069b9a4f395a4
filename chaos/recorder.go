package chaos

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

// ongoing is the End of a fault or a calm until it has one.
const ongoing = -1

// recorder writes the history of a stage.
type recorder struct {
	clock   clock               // made when the run starts
	observe func(history.Event) // called with mu held, so that events are in order
	// leastRenewal is how far a lease's end must move to count as a renewal, and not as noise.
	leastRenewal time.Duration

	mu sync.Mutex
	// done has the waits, accesses, handovers, lags, notes and doubts, which never change once they are there.
	done   history.History
	leases []*history.Lease
	faults []*faultEntry
	calms  []*history.Calm
	// A job is in asking until it is granted, and then in held until its holder is done.
	asking map[int]history.Wait
	held   map[int]*history.Lease
}

// faultEntry is a fault in the record, and the witness of whether it has struck.
type faultEntry struct {
	history.Fault
	missed func() string
}

func newRecorder(config Config) (*recorder, error) {
	clock, err := newClock()
	return &recorder{
		clock: clock, observe: config.Observe, leastRenewal: config.TTL / 10,
		asking: map[int]history.Wait{}, held: map[int]*history.Lease{},
	}, err
}

func (r *recorder) now() time.Duration { return time.Since(r.clock.local) }

func (r *recorder) tell(e history.Event) {
	if r.observe != nil {
		e.At = r.now()
		r.observe(e)
	}
}

func (r *recorder) tellOfLease(kind history.EventKind, lease history.Lease) {
	r.tell(history.Event{Kind: kind, Lease: &lease})
}

func (r *recorder) asked(job int, client string, request Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wait := history.Wait{
		Client: client, Names: request.Names, Shared: request.Shared, Start: r.now(),
		Label: request.Label, Timed: request.Timed, Bounded: request.Fixed || request.MaxHold > 0, Ticket: request.Ticket,
	}
	if request.Wait > 0 {
		wait.Deadline = wait.Start + request.Wait
	}
	r.asking[job] = wait
	r.tell(history.Event{Kind: history.Asked, Wait: &wait})
}

func (r *recorder) gaveUp(job int, why string, excuse history.Excuse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endWait(job, why, excuse)
}

func (r *recorder) endWait(job int, why string, excuse history.Excuse) {
	wait, ok := r.asking[job]
	if !ok {
		return
	}
	delete(r.asking, job)
	wait.End, wait.Why, wait.Excuse = r.now(), why, excuse
	r.done.Waits = append(r.done.Waits, wait)
	r.tell(history.Event{Kind: history.GaveUp, Wait: &wait})
}

func (r *recorder) granted(job int, client string, request Request, g grant, first sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lease := &history.Lease{
		Client: client, Names: request.Names, Shared: request.Shared, Permits: request.Permits,
		Permit: g.Permit, Token: g.Token, Until: r.clock.offset(first.Until), Call: r.asking[job].Call,
		Requested: r.clock.offset(g.Requested), Granted: r.clock.offset(g.Granted), End: r.clock.offset(g.Granted),
	}
	if request.Wait > 0 { // A paused client begins its call, and so its wait, long after it was asked to.
		lease.Deadline = lease.Requested + request.Wait
	}
	delete(r.asking, job)
	r.held[job], r.leases = lease, append(r.leases, lease)
	r.tellOfLease(history.Granted, *lease)
}

// sighted moves the end of a lease as far as its holder's own word proves.
func (r *recorder) sighted(job int, s sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lease, at, until := r.held[job], r.clock.offset(s.At), r.clock.offset(s.Until)
	switch {
	case s.Valid: // This holds even past Until, or after a loss: that would be the fault to find.
		renewed := until > lease.Until+r.leastRenewal && until > at+r.leastRenewal
		lease.End, lease.Ending, lease.Until = max(at, lease.Granted+1), "", until
		if renewed {
			r.tellOfLease(history.Renewed, *lease)
		}
	case lease.Ending == "":
		// A lease that fails its first look was valid only if it names an earlier end.
		if lease.WasValid() || until < at {
			lease.End = max(lease.End, min(at, until))
		}
		lease.Ending = history.Lost
		r.tellOfLease(history.Ended, *lease)
	}
	if s.Last {
		r.endLease(job, history.Released, at)
	}
}

// abandoned ends the job of a client that is gone.
func (r *recorder) abandoned(job int, ending history.Ending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endWait(job, "", "")
	if lease, ok := r.held[job]; ok {
		lease.End = r.presumedEnd(lease)
		r.endLease(job, ending, r.now())
	}
}

// presumedEnd returns how long a lease that is still held has been valid. A paused
// holder cannot report, but it goes on believing until the time that it last named.
func (r *recorder) presumedEnd(lease *history.Lease) time.Duration {
	paused := slices.ContainsFunc(r.faults, func(f *faultEntry) bool {
		return f.End == ongoing && f.Kind == history.Pause && f.Client == lease.Client
	})
	if paused && lease.Ending == "" {
		return max(lease.End, min(lease.Until, r.now()))
	}
	return lease.End
}

func (r *recorder) endLease(job int, ending history.Ending, at time.Duration) {
	lease := r.held[job]
	delete(r.held, job)
	lease.Done = at
	if lease.Ending == "" {
		lease.Ending = ending
		r.tellOfLease(history.Ended, *lease)
	}
}

// handingOver returns the function to call when a job's handover has returned.
func (r *recorder) handingOver(job int) (returned func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lease := r.held[job]
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if lease != nil {
			lease.HandedOver = r.now()
		}
	}
}

func (r *recorder) holds(job int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held[job] != nil
}

func (r *recorder) accessed(accesses []history.Access) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done.Accesses = append(r.done.Accesses, accesses...)
	for _, access := range accesses {
		r.tell(history.Event{Kind: history.Accessed, Access: &access})
	}
}

func (r *recorder) handedOver(client string, request Request, h handover) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done.Handovers = append(r.done.Handovers, history.Handover{
		Client: client, Names: request.Names, Permits: request.Permits, Permit: h.Permit, Token: h.Token, Ticket: h.Ticket,
		Start: r.clock.offset(h.Start), Until: r.clock.offset(h.Until),
	})
}

func (r *recorder) lagged(lag history.Lag) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done.Lags = append(r.done.Lags, lag)
}

func (r *recorder) noted(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	note := history.Note{At: r.now(), Text: text}
	r.done.Notes = append(r.done.Notes, note)
	r.tell(history.Event{Kind: history.Noted, Note: &note})
}

func (r *recorder) doubted(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done.Doubts = append(r.done.Doubts, text)
}

// struck records a fault as starting now.
func (r *recorder) struck(fault history.Fault, missed func() string) *faultEntry {
	r.mu.Lock()
	defer r.mu.Unlock()
	fault.Start, fault.End = r.now(), ongoing
	entry := &faultEntry{fault, missed}
	r.faults = append(r.faults, entry)
	fault.End = fault.Start
	r.tell(history.Event{Kind: history.Struck, Fault: &fault})
	return entry
}

// failed ends a fault that could not be applied.
func (r *recorder) failed(entry *faultEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry.End, entry.Missed = r.now(), "the harness could not apply it"
	r.tell(history.Event{Kind: history.Undone, Fault: new(entry.Fault)})
}

func (r *recorder) undone(entry *faultEntry, lasted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry.End, entry.Missed = r.now(), entry.missed()
	if lasted {
		r.tell(history.Event{Kind: history.Undone, Fault: new(entry.Fault)})
	}
}

func (r *recorder) calm(names []string) (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	calm := &history.Calm{Names: slices.Clone(names), Start: r.now(), End: ongoing}
	r.calms = append(r.calms, calm)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		calm.End = r.now()
	}
}

// dropOngoingCalms withdraws demands for progress that were cut short.
func (r *recorder) dropOngoingCalms() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calms = slices.DeleteFunc(r.calms, func(c *history.Calm) bool { return c.End == ongoing })
}

// snapshot returns a copy of the history, in which whatever is ongoing ends now.
func (r *recorder) snapshot() history.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := history.History{
		Length: r.now(), From: r.done.From, Waits: slices.Clone(r.done.Waits), Accesses: slices.Clone(r.done.Accesses),
		Notes: slices.Clone(r.done.Notes), Doubts: slices.Clone(r.done.Doubts), Handovers: slices.Clone(r.done.Handovers), Lags: slices.Clone(r.done.Lags),
	}
	for _, job := range slices.Sorted(maps.Keys(r.asking)) {
		wait := r.asking[job]
		wait.End, wait.Open = h.Length, true
		h.Waits = append(h.Waits, wait)
	}
	for _, entry := range r.leases {
		lease := *entry
		if lease.Done == 0 {
			lease.End, lease.Ending, lease.Done = r.presumedEnd(entry), cmp.Or(lease.Ending, history.Open), h.Length
		}
		h.Leases = append(h.Leases, lease)
	}
	for _, entry := range r.faults {
		fault := entry.Fault
		if fault.End == ongoing {
			fault.End, fault.Missed = h.Length, entry.missed()
		}
		h.Faults = append(h.Faults, fault)
	}
	for _, entry := range r.calms {
		calm := *entry
		if calm.End == ongoing {
			calm.End = h.Length
		}
		h.Calms = append(h.Calms, calm)
	}
	return h
}

// forget drops what was over before the given time.
func (r *recorder) forget(before time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done.From = max(r.done.From, before)
	over := func(end time.Duration) bool { return end > 0 && end < before }
	r.leases = slices.DeleteFunc(r.leases, func(l *history.Lease) bool { return over(l.Done) })
	r.faults = slices.DeleteFunc(r.faults, func(f *faultEntry) bool { return over(f.End) })
	r.calms = slices.DeleteFunc(r.calms, func(c *history.Calm) bool { return over(c.Start) && c.End != ongoing })
	r.done.Waits = slices.DeleteFunc(r.done.Waits, func(w history.Wait) bool { return over(w.End) })
	r.done.Notes = slices.DeleteFunc(r.done.Notes, func(n history.Note) bool { return over(n.At) })
	r.done.Handovers = slices.DeleteFunc(r.done.Handovers, func(h history.Handover) bool { return over(h.Until) })
	r.done.Lags = slices.DeleteFunc(r.done.Lags, func(l history.Lag) bool { return over(l.End) })

	// A write without its read would look blind, so a job's accesses go together.
	kept := map[int]bool{}
	for _, access := range r.done.Accesses {
		kept[access.Job] = kept[access.Job] || !over(access.At) || r.held[access.Job] != nil
	}
	r.done.Accesses = slices.DeleteFunc(r.done.Accesses, func(a history.Access) bool { return !kept[a.Job] })
}
