package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/proc"
	"github.com/quorumlock/quorumlock/chaos/store"
)

// sightingInterval is how often a holder looks at its lease. It bounds what
// the history misses of a lease whose holder is killed.
const sightingInterval = 10 * time.Millisecond

var (
	driversMu sync.Mutex
	drivers   = map[string]Driver{}
)

func driverNamed(name string) Driver {
	driversMu.Lock()
	defer driversMu.Unlock()
	return drivers[name]
}

// Serve adds to the drivers that [Run] may use. Call it first in main or
// TestMain: in a client process of one of them, it does not return.
func Serve(named map[string]Driver) {
	driversMu.Lock()
	maps.Copy(drivers, named)
	driversMu.Unlock()
	if !InClient() {
		return
	}
	log.SetFlags(0)
	var setup setup
	if err := json.Unmarshal([]byte(os.Getenv(setupVariable)), &setup); err != nil {
		log.Fatal(err)
	}
	if named[setup.Driver] == nil {
		return
	}
	os.Unsetenv(setupVariable) // What the driver starts is no client.
	if err := serve(setup); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
	syscall.Exit(0) // The stage is gone. Inside a test, os.Exit would panic.
}

// InClient reports whether this is a client process whose driver [Serve] has not been given yet.
func InClient() bool { return os.Getenv(setupVariable) != "" }

// server is the inside of a client process. Whatever goes wrong in it is
// fatal, and the stage reports what it printed.
type server struct {
	name   string
	timely bool
	clock  clock
	lock   Lock
	store  *store.Store

	mu     sync.Mutex
	events *json.Encoder
	jobs   sync.Map // job number -> chan order
}

func serve(setup setup) (err error) {
	s := &server{name: setup.Name, timely: setup.Timely, events: json.NewEncoder(os.NewFile(3, "events"))}
	syscall.CloseOnExec(3) // The stage learns of our death when the last copy is closed.
	if err := proc.AdoptOrphans(); err != nil {
		return err
	}
	if s.clock, err = newClock(); err != nil {
		return err
	}
	if s.store, err = store.Open(setup.Store); err != nil {
		return err
	}
	if s.lock, err = driverNamed(setup.Driver)(setup.Target); err != nil {
		return err
	}
	s.emit(event{Reply: true, OK: true})
	if setup.Timely {
		go WatchLag(context.Background(), func(from, to time.Time) { s.emit(event{Lag: &lag{s.clock.instant(from), s.clock.instant(to)}}) })
	}
	feed := func() {}
	for orders := json.NewDecoder(os.Stdin); ; {
		var next order
		if err := orders.Decode(&next); err != nil {
			return err
		}
		switch next.Verb {
		case verbLock:
			go s.run(next.Job, next.Request)
		case verbStarve:
			feed()
			feed = starve(next.For)
		case verbFeed:
			feed()
		default:
			if steps, ok := s.jobs.Load(next.Job); ok {
				steps.(chan order) <- next
			}
		}
	}
}

func (s *server) emit(e event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.events.Encode(e); err != nil {
		log.Panic(err)
	}
}

// run is the life of one job.
func (s *server) run(job int, request Request) {
	ctx, cancel := context.WithCancel(context.Background())
	stopWaiting := func() bool { return false }
	if request.Wait > 0 && !request.Timed {
		stopWaiting = time.AfterFunc(request.Wait, cancel).Stop
	}
	granted, requested := false, s.clock.now()
	var handed *handover
	err := s.lock(ctx, request, func(lease Lease) {
		now := s.clock.now()
		if granted {
			log.Fatalf("the lock on %q called its work twice; it must call it once, and then unlock", request.Names)
		}
		granted = true
		stopWaiting()
		h := &holder{server: s, job: job, request: request, lease: lease}
		handed = h.hold(grant{Requested: requested, Granted: now, Token: lease.Token()})
	})
	failure, _ := errors.AsType[LockError](err)
	// A client whose list does not fit is told so at once. On a Timely stage the checker judges that.
	mayGiveUp := ctx.Err() != nil || request.Timed || request.Ticket != "" || s.timely && failure.Excuse == history.NoQuorum
	if !granted && !mayGiveUp {
		log.Fatalf("the lock on %q returned %q without calling its work; it must keep trying until its context ends", request.Names, fmt.Sprint(err))
	}
	cancel()
	last := event{Job: job, GaveUp: !granted, Reply: true, OK: granted && err == nil || handed != nil, Handover: handed}
	if err != nil && !granted {
		last.Why, last.Excuse = err.Error(), failure.Excuse
	}
	s.emit(last)
}

// holder is a job that has been granted its lock.
type holder struct {
	*server
	job     int
	request Request
	lease   Lease
	permit  int
	read    []history.Access // the latest read of each item
}

// hold obeys orders, and reports on the lease, until it is told to unlock or to hand
// over. It returns the handover, if there was one.
func (h *holder) hold(grant grant) *handover {
	if semaphore, ok := h.lease.(interface{ Permit() int }); ok && h.request.Permits > 0 {
		h.permit = semaphore.Permit()
		grant.Permit = h.permit
	}
	steps := make(chan order, 1)
	h.jobs.Store(h.job, steps)
	defer h.jobs.Delete(h.job)
	ticker := time.NewTicker(sightingInterval)
	defer ticker.Stop()

	h.emit(event{Job: h.job, Grant: &grant, Sighting: h.look(), Reply: true, OK: true})
	for {
		select {
		case <-ticker.C:
			h.emit(event{Job: h.job, Sighting: h.look()})
		case step := <-steps:
			if step.Verb == verbUnlock || step.Verb == verbHandOver {
				last := h.look()
				last.Last = true
				h.emit(event{Job: h.job, Sighting: last})
				return h.handOver(step)
			}
			ok := h.obey(step)
			h.emit(event{Job: h.job, Sighting: h.look(), Reply: true, OK: ok})
		}
	}
}

// handOver returns nil unless step asks for a handover, and the lease gives a ticket.
func (h *holder) handOver(step order) *handover {
	lease, ok := h.lease.(interface {
		HandOver(context.Context, time.Duration) (string, error)
	})
	if !ok || step.Verb != verbHandOver {
		return nil
	}
	start := h.clock.now()
	ticket, err := lease.HandOver(context.Background(), step.For)
	if err != nil {
		return nil
	}
	return &handover{Ticket: ticket, Token: h.lease.Token(), Permit: h.permit, Start: start, Until: start + instant(step.For)}
}

// look reads the clock first, so a lease that is valid was valid at that reading. One
// that is not may have lasted through a pause since then, so the clock is read again.
func (h *holder) look() *sighting {
	at := h.clock.now()
	valid := h.lease.Err() == nil
	if !valid {
		at = h.clock.now()
	}
	return &sighting{At: at, Valid: valid, Until: h.clock.instant(h.lease.Until())}
}

func (h *holder) obey(step order) bool {
	switch step.Verb {
	case verbRead:
		h.read = nil
		for _, item := range slices.Compact(slices.Sorted(slices.Values(h.request.Names))) {
			if h.request.Permits > 0 {
				item = fmt.Sprintf("%s #%d", item, h.permit)
			}
			h.read = append(h.read, h.access(history.Access{Client: h.name, Job: h.job, Item: item, Token: h.lease.Token()}))
		}
		return !slices.ContainsFunc(h.read, func(read history.Access) bool { return read.Refused })
	case verbWrite:
		accepted := len(h.read) > 0
		for _, access := range h.read {
			access.Write, access.Value = true, access.Value-1
			if access.Refused || h.access(access).Refused {
				accepted = false
			}
		}
		return accepted
	case verbExtend:
		lease, ok := h.lease.(interface {
			Extend(context.Context, time.Duration) error
		})
		return ok && lease.Extend(context.Background(), step.For) == nil
	default:
		return h.lease.Err() == nil
	}
}

func (h *holder) access(access history.Access) history.Access {
	access, err := h.store.Do(context.Background(), access)
	if err != nil {
		log.Fatalf("the store failed: %v", err)
	}
	return access
}
