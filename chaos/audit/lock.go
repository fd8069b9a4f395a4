package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/internal/program"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// Topology is the nodes that a lock needs.
type Topology string

// The topologies.
const (
	Single   Topology = "single"   // one node
	Sentinel Topology = "sentinel" // a master, its replica and a Sentinel
	Quorum   Topology = "quorum"   // several independent masters
)

// Feature is something that a lock may have. It is never asked for what it lacks.
type Feature string

// The features.
const (
	Renewal Feature = "renewal" // a lease outlasts its TTL while the holder lives
	Tokens  Feature = "tokens"  // fencing tokens, which the store then checks
	Readers Feature = "readers" // [chaos.Request.Shared]
	Permits Feature = "permits" // [chaos.Request.Permits]
	Names   Feature = "names"   // several in one request

	// initOrder is how a program asks to prepare new nodes, as [Lock.Prepare] does.
	initOrder Feature = "init"
)

var (
	topologies = []Topology{Single, Sentinel, Quorum}
	features   = []Feature{Renewal, Tokens, Readers, Permits, Names, initOrder}
)

// Lock is a lock to audit, and what it says of itself.
type Lock struct {
	Name     string    `json:"name"`
	Version  string    `json:"version,omitempty"`
	Settings string    `json:"settings,omitempty"` // how it is used, for the reader of the table
	Topology Topology  `json:"topology"`
	Nodes    int       `json:"nodes,omitempty"` // of a quorum, if only this many will do
	Has      []Feature `json:"has,omitempty"`

	// A lock has a Driver, which must also be given to [Serve], or else a Command from [Exec].
	Driver  chaos.Driver `json:"-"`
	Command string       `json:"command,omitempty"`
	// Prepare, if set, is given new nodes, at their own addresses, before any client starts.
	Prepare func(context.Context, chaos.Target) error `json:"-"`
}

const programDriver = "audit program"

// Serve is [chaos.Serve] for audits of programs and of the given locks.
func Serve(locks ...Lock) {
	drivers := map[string]chaos.Driver{programDriver: program.Driver}
	for _, l := range locks {
		if l.Driver != nil {
			drivers[l.driverName()] = l.Driver
		}
	}
	chaos.Serve(drivers)
}

// BuiltIn returns Quorumlock, and the common lock on one master that it is compared with.
func BuiltIn() []Lock {
	drivers := scenario.Drivers()
	return []Lock{{
		Name: "quorumlock", Settings: "The restart guard equals the TTL, and the rest is the default.",
		Topology: Quorum, Has: []Feature{Renewal, Tokens, Readers, Permits, Names},
		Driver: drivers[scenario.QuorumDriver],
		Prepare: func(ctx context.Context, target chaos.Target) error {
			return scenario.QuorumStage(target.TTL).Prepare(ctx, target.Nodes)
		},
	}, {
		Name: "single", Settings: "SET NX PX on the master that the Sentinel names, and a delete that checks the owner.",
		Topology: Sentinel,
		Driver:   drivers[scenario.SingleDriver],
	}}
}

// Exec returns the lock that a shell command drives. It runs the command once, to
// hear what it says of itself. docs/chaos.md has the protocol.
func Exec(ctx context.Context, command string) (Lock, error) {
	hello, err := program.Greet(ctx, command)
	if err != nil {
		return Lock{}, err
	}
	clean := func(word string) string { return strings.ToLower(strings.TrimSpace(word)) }
	l := Lock{
		Name: cmp.Or(strings.TrimSpace(hello.Name), command), Version: hello.Version, Settings: hello.Settings,
		Topology: Topology(clean(hello.Topology)), Nodes: hello.Nodes, Command: command,
	}
	for _, word := range hello.Has {
		if feature := Feature(clean(word)); feature == initOrder {
			l.Prepare = func(ctx context.Context, target chaos.Target) error { return program.Init(ctx, command, target) }
		} else {
			l.Has = append(l.Has, feature)
		}
	}
	return l, l.validate()
}

func (l Lock) validate() error {
	switch {
	case l.Name == "" || (l.Driver == nil) == (l.Command == ""):
		return errors.New("a lock needs a name, and either a driver or a command")
	case !slices.Contains(topologies, l.Topology):
		return fmt.Errorf("the driver's topology is %q; it must be one of %v", l.Topology, topologies)
	case l.Topology == Quorum && l.Nodes != 0 && (l.Nodes < scenario.MinNodes || l.Nodes > scenario.MaxNodes):
		return fmt.Errorf("the driver wants %d nodes; a quorum has %d to %d", l.Nodes, scenario.MinNodes, scenario.MaxNodes)
	}
	for _, feature := range l.Has {
		if !slices.Contains(features, feature) {
			return fmt.Errorf("the driver says that it has %q; the features are %v", feature, features)
		}
	}
	return nil
}

func (l Lock) has(feature Feature) bool { return slices.Contains(l.Has, feature) }

// serves reports whether the lock has all that a request needs.
func (l Lock) serves(r chaos.Request) bool {
	// A program is not told of these. They would only spread its jobs over more names, where fewer meet.
	if l.Command != "" && (r.Fixed || r.Fair || r.Spin || r.Lead) {
		return false
	}
	return (!r.Shared || l.has(Readers)) && (r.Permits == 0 || l.has(Permits)) && (len(r.Names) == 1 || l.has(Names))
}

func (l Lock) driverName() string {
	if l.Command != "" {
		return programDriver
	}
	return "audit of " + l.Name
}

// nodeCount returns how many nodes the lock's stage has.
func (l Lock) nodeCount(options scenario.Options) int {
	switch l.Topology {
	case Single:
		return 1
	case Sentinel:
		return cluster.Sentinel + 1
	}
	return cmp.Or(l.Nodes, options.Nodes, 5)
}

func (a Audit) stage(l Lock, ttl time.Duration) chaos.Config {
	stage := chaos.Config{
		Driver: l.driverName(), Argument: l.Command, Args: a.Args, TTL: ttl,
		Nodes: l.nodeCount(a.Options), Sentinel: l.Topology == Sentinel, Fenced: l.has(Tokens),
	}
	if l.Prepare != nil {
		target := chaos.Target{TTL: ttl}
		if stage.Sentinel {
			target.MasterName = cluster.MasterName
		}
		stage.Prepare = func(ctx context.Context, nodes []string) error {
			target := target
			target.Nodes, target.Peers = nodes, nodes
			return l.Prepare(ctx, target)
		}
	}
	return stage
}
