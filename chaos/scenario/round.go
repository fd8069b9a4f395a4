package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
)

// The limits of a [Round] that is read from a file.
const (
	maxClients = 26
	maxWorkers = 100
)

// Round is one round of a soak, as data. It can be saved, edited and played again.
type Round struct {
	Seed      uint64        `json:"seed"`
	Length    time.Duration `json:"length"` // of the time under faults
	Nodes     int           `json:"nodes"`
	Clients   int           `json:"clients"`
	TTL       time.Duration `json:"ttl"`
	FakeClock bool          `json:"fakeClock,omitempty"`

	// Spares, Replica, Replicated and Timely are as in [chaos.Config].
	Spares     int  `json:"spares,omitempty"`
	Replica    bool `json:"replica,omitempty"`
	Replicated bool `json:"replicated,omitempty"`
	Timely     bool `json:"timely,omitempty"`
	// Init has the quorum lock's clients call Init at every start.
	Init bool `json:"init,omitempty"`

	Workload chaos.Workload `json:"workload"`
	Schedule chaos.Schedule `json:"schedule"`

	// After the schedule the nodes DownAtEnd are killed, and then every client and
	// every request must be granted within Calm. If that is 0, neither happens.
	DownAtEnd []int         `json:"downAtEnd,omitempty"`
	Calm      time.Duration `json:"calm,omitempty"`
}

// Validate reports why the round cannot be played.
func (r Round) Validate() error {
	w := r.Workload
	nameless := func(request chaos.Request) bool { return len(request.Names) == 0 }
	switch {
	case r.Nodes < 1 || r.Nodes > MaxNodes || r.Clients < 1 || r.Clients > maxClients || w.Workers < 1 || w.Workers > maxWorkers:
		return fmt.Errorf("a round has 1 to %d nodes, 1 to %d clients and 1 to %d workers in each", MaxNodes, maxClients, maxWorkers)
	case r.Spares < 0 || r.Spares > spares:
		return fmt.Errorf("a round has at most %d spare nodes", spares)
	case r.TTL < MinTTL || r.TTL > MaxTTL:
		return fmt.Errorf("a round has a TTL from %v to %v", MinTTL, MaxTTL)
	case len(w.Requests) == 0 || slices.ContainsFunc(w.Requests, nameless):
		return errors.New("a round needs requests, each with a name")
	}
	for _, planned := range r.Schedule {
		if err := planned.Validate(r.Nodes+r.Spares, r.Clients); err != nil {
			return err
		}
	}
	return nil
}

// Setup returns the round as a set-up of a lock, whose stage it completes.
func (r Round) Setup(stage chaos.Config) Setup {
	stage.Nodes, stage.Clients, stage.Stock, stage.Cluster.FakeClock = r.Nodes, r.Clients, 1_000_000, r.FakeClock
	stage.Spares, stage.Replica, stage.Replicated, stage.Timely = r.Spares, r.Replica, r.Replicated, r.Timely
	if r.Init && stage.Driver == QuorumDriver {
		stage.Argument = initAtStart
	}
	periods := int(r.Length / max(r.TTL, time.Second))
	nodes := fmt.Sprint(r.Nodes, " nodes")
	if r.Replicated {
		nodes = fmt.Sprint(r.Nodes+replicatedNodes, " nodes with a Sentinel set and a Cluster")
	}
	return Setup{
		Name:       fmt.Sprintf("seed %d: %s, TTL %v", r.Seed, nodes, r.TTL),
		Prediction: "No violation, and every client and every kind of lock makes progress once a majority has healed.",
		Stage:      stage,
		Script:     r.script,
		// A fault on an idle link misses, so only a part of them is demanded.
		Minimum: check.Minimum{Grants: periods * r.Clients * r.Workload.Workers / 3, Faults: min(max(periods, 1), (len(r.Schedule)+1)/2)},
		Timeout: 10*r.Length + r.Calm + timeoutFor(r.TTL), // Containers restart slowly, and hold the schedule up.
		round:   &r,
	}
}

func (r Round) script(s *chaos.Stage) {
	defer s.Work(r.Workload)()
	s.Follow(r.Schedule)
	s.Sleep(r.Length - s.Now())
	if r.Calm == 0 {
		return
	}
	if len(r.DownAtEnd) > 0 {
		s.Kill(r.DownAtEnd...)
	}
	r.demandProgress(s)
}

// demandProgress has each client get a lock of its own, and somebody each of the contended ones.
func (r Round) demandProgress(s *chaos.Stage) {
	probe := func(client *chaos.Client, request chaos.Request) func() {
		return s.Go(func() {
			defer s.Calm(request.Names...)()
			client.Ask(within(r.Calm, request)).Unlock()
		})
	}
	var probes []func()
	for _, client := range s.Clients {
		probes = append(probes, probe(client, chaos.Request{Names: []string{"own:" + client.Name()}}))
	}
	for i, request := range r.Workload.Requests {
		probes = append(probes, probe(s.Clients[i%len(s.Clients)], request))
	}
	for _, wait := range probes {
		wait()
	}
}

// with returns the round with only these faults, and without the idle time between them.
func (r Round) with(schedule chaos.Schedule) Round {
	r.Schedule = slices.SortedStableFunc(slices.Values(schedule), func(a, b chaos.Planned) int { return cmp.Compare(a.Start, b.Start) })
	var saved, busyUntil time.Duration
	for i := range r.Schedule {
		p := &r.Schedule[i]
		saved += max(0, p.Start-saved-busyUntil-r.TTL) // A TTL is left for holders to come and go.
		p.Start, p.End = p.Start-saved, p.End-saved
		busyUntil = max(busyUntil, p.End)
	}
	r.Length = busyUntil + r.TTL
	return r
}
