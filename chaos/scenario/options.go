package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
)

// The limits of [Options].
const (
	MinTTL   = 200 * time.Millisecond // a shorter one is lost to the scheduler alone
	MaxTTL   = 10 * time.Minute
	MinNodes = 3
	MaxNodes = 15
)

const (
	// defaultTTL is short so that runs are, and long enough for a busy machine.
	defaultTTL   = time.Second
	defaultNodes = 5
)

// Options vary the scenarios and the soak. The zero value means the defaults,
// which for the soak are drawn anew in each round.
type Options struct {
	TTL   time.Duration `json:"ttl,omitempty"`
	Nodes int           `json:"nodes,omitempty"` // of a quorum lock
	// Pauses are how long a holder is stopped: each in turn in gc-pause, and any of them in the soak.
	Pauses []time.Duration `json:"pauses,omitempty"`
	// Faults are the kinds that the soak may draw, and that a scenario may be about.
	Faults []chaos.FaultKind `json:"faults,omitempty"`
}

// Validate reports an option that is out of its limits.
func (o Options) Validate() error {
	if o.TTL != 0 && (o.TTL < MinTTL || o.TTL > MaxTTL) {
		return fmt.Errorf("the TTL must be from %v to %v, not %v", MinTTL, MaxTTL, o.TTL)
	}
	if o.Nodes != 0 && (o.Nodes < MinNodes || o.Nodes > MaxNodes) {
		return fmt.Errorf("the number of nodes must be from %d to %d, not %d", MinNodes, MaxNodes, o.Nodes)
	}
	for _, pause := range o.Pauses {
		if pause <= 0 || pause > 2*MaxTTL {
			return fmt.Errorf("a pause must be more than 0 and at most %v, not %v", 2*MaxTTL, pause)
		}
	}
	for _, kind := range o.Faults {
		if !slices.Contains(SoakFaults(), kind) {
			return fmt.Errorf("there is no fault %q; choose from %v", kind, SoakFaults())
		}
	}
	return nil
}

// All returns every scenario but the soak, with the default options.
func All() []Scenario { return Options{}.Scenarios() }

// Scenarios returns every scenario but the soak.
func (o Options) Scenarios() []Scenario {
	given := o
	o.TTL, o.Nodes = cmp.Or(o.TTL, defaultTTL), cmp.Or(o.Nodes, defaultNodes)
	all := []Scenario{
		o.failover(), o.gcPause(), o.longJob(), o.nodeLoss(), o.partition(), o.restart(), o.clockJump(), o.stuckHolder(),
		o.wrongList(), o.splitMaster(), o.resize(),
	}
	for i := range all {
		all[i].options = given
	}
	return all
}

// Named returns one of [Options.Scenarios].
func (o Options) Named(name string) (Scenario, bool) {
	for _, s := range o.Scenarios() {
		if s.Name == name {
			return s, true
		}
	}
	return Scenario{}, false
}

// Allows reports whether a scenario is about one of the chosen faults, or none was chosen.
func (o Options) Allows(s Scenario) bool {
	return len(o.Faults) == 0 || slices.Contains(o.Faults, s.Fault)
}

// longTTL leaves time for a container to restart within one lease.
func (o Options) longTTL() time.Duration { return max(o.TTL, 5*time.Second) }

// quorum returns the stage of the quorum lock.
func (o Options) quorum(ttl time.Duration) chaos.Config {
	stage := QuorumStage(ttl)
	stage.Nodes = o.Nodes
	return stage
}

// pausesOf returns the chosen pauses, shortest first, or else these hundredths of the TTL.
func (o Options) pausesOf(hundredths ...int) []time.Duration {
	if len(o.Pauses) > 0 {
		return slices.Sorted(slices.Values(o.Pauses))
	}
	var pauses []time.Duration
	for _, n := range hundredths {
		pauses = append(pauses, o.TTL*time.Duration(n)/100)
	}
	return pauses
}
