package live

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
)

type faultKind string

const (
	kill    faultKind = "kill"
	restart faultKind = "restart"
	freeze  faultKind = "freeze"
	flush   faultKind = "flush"
	lag     faultKind = "lag"
	pause   faultKind = "pause"
	cut     faultKind = "cut"
	slow    faultKind = "slow"
)

// What each kind of target can suffer, and which fault of the stage that is.
// The restart of a client is a crash that is undone at once.
var (
	nodeFaults   = map[faultKind]chaos.FaultKind{kill: chaos.Kill, restart: chaos.Restart, freeze: chaos.Freeze, flush: chaos.Flush, lag: chaos.StallReplication}
	clientFaults = map[faultKind]chaos.FaultKind{pause: chaos.Pause, kill: chaos.Crash, restart: chaos.Crash}
	linkFaults   = map[faultKind]chaos.FaultKind{cut: chaos.Cut, slow: chaos.Delay}
)

const (
	// spareClient stands for whatever uses the spare links.
	spareClient  = "spare"
	defaultDelay = millis(1000)
	maxDelay     = millis(60_000)
)

// fault is one that a person asks for: on a node, a client, or with both the link between them.
type fault struct {
	ID     int       `json:"id,omitempty"` // 0 unless it lasts
	Side   string    `json:"side"`
	Kind   faultKind `json:"kind"`
	Client string    `json:"client,omitempty"`
	Node   string    `json:"node,omitempty"`
	Delay  millis    `json:"delayMs,omitempty"` // in each direction

	undo func() error
}

// struck returns the fault that lasts on a target, or the zero fault.
func (state sideState) struck(client, node string) fault {
	if i := slices.IndexFunc(state.Faults, func(f fault) bool { return f.Client == client && f.Node == node }); i >= 0 {
		return state.Faults[i]
	}
	return fault{}
}

// strike applies a fault in the place of any other on its target.
func (p *Playground) strike(f fault) (fault, error) {
	p.controls.Lock()
	defer p.controls.Unlock()
	sides := p.sides()
	i := slices.IndexFunc(sides, func(s *side) bool { return sameName(s.id, f.Side) })
	if i < 0 {
		return f, badRequest("there is no side %q; choose plain or quorum, or in a tour left or right", f.Side)
	}
	s, state := sides[i], sides[i].state()
	if !state.Ready {
		return f, conflict("the side %s is not running", s.id)
	}
	f, aimed, err := state.aim(f)
	if err != nil {
		return f, err
	}

	before := state.struck(f.Client, f.Node)
	if before.Kind == f.Kind && before.Delay == f.Delay {
		return before, nil
	}
	if err := state.admits(f, before); err != nil {
		return f, err
	}
	if before.ID != 0 {
		if err := s.undo(before); err != nil || before.Kind == kill { // which has restarted it
			return f, err
		}
	}
	if f.undo, err = s.apply(f, aimed); err != nil || f.Kind == restart || f.Kind == flush {
		return f, err
	}
	p.lastFault++
	f.ID = p.lastFault
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, f)
	return f, nil
}

// aim returns the fault with the names as the side has them, and as the stage knows it.
func (state sideState) aim(asked fault) (f fault, aimed chaos.Fault, err error) {
	f = fault{Side: state.ID, Kind: faultKind(strings.ToLower(strings.TrimSpace(string(asked.Kind))))}
	if asked.Node != "" {
		i := slices.IndexFunc(state.Nodes, func(n nodeState) bool { return sameName(n.Name, asked.Node) || sameName(n.Name, "node"+asked.Node) })
		if i < 0 {
			return f, aimed, badRequest("there is no node %q; they are %q to %q", asked.Node, state.Nodes[0].Name, state.Nodes[len(state.Nodes)-1].Name)
		}
		f.Node, aimed.Nodes = state.Nodes[i].Name, []int{i}
	}
	switch i := slices.IndexFunc(state.Clients, func(c clientState) bool { return sameName(c.Name, asked.Client) }); {
	case i >= 0:
		f.Client, aimed.Client = state.Clients[i].Name, state.Clients[i].Name
	case sameName(asked.Client, spareClient) && state.Spare != nil && f.Node != "":
		f.Client = spareClient
	case asked.Client != "":
		return f, aimed, badRequest("there is no client %q; choose A or B, or for a link in free play %s", asked.Client, spareClient)
	}

	switch {
	case f.Client != "" && f.Node != "":
		aimed.Kind = linkFaults[f.Kind]
	case f.Client != "":
		aimed.Kind = clientFaults[f.Kind]
	case f.Node != "":
		aimed.Kind = nodeFaults[f.Kind]
	}
	if aimed.Kind == "" {
		return f, aimed, badRequest("%q does not fit its target: a node takes kill, restart, freeze, flush or lag; "+
			"a client pause, kill or restart; and both together, for their link, cut or slow", asked.Kind)
	}
	if f.Kind == slow {
		if f.Delay = cmp.Or(asked.Delay, defaultDelay); f.Delay < 0 || f.Delay > maxDelay {
			return f, aimed, badRequest("delayMs must be from 1 to %d", maxDelay)
		}
		aimed.By = time.Duration(f.Delay) * time.Millisecond
		aimed.Replies = aimed.By
	}
	return f, aimed, nil
}

// admits says why the target, as it is now, cannot take the fault.
func (state sideState) admits(f, before fault) error {
	if f.Kind == restart || f.Client != "" && f.Node != "" {
		return nil
	}
	if before.Kind == kill || slices.ContainsFunc(state.Clients, func(c clientState) bool { return c.Name == f.Client && c.Status == dead }) {
		return conflict("%s is dead; restart it first", cmp.Or(f.Node, f.Client))
	}
	for i, node := range state.Nodes {
		switch {
		case node.Name != f.Node:
		case node.Role == history.Down:
			return conflict("%s is dead; restart it first", f.Node)
		case f.Kind == flush && node.Role != history.Master:
			return conflict("only a master that answers can be flushed")
		case f.Kind == lag && (node.Role != history.Replica || i != cluster.Replica):
			return conflict("only the replica can lag, and only before a failover")
		}
	}
	return nil
}

func (s *side) apply(f fault, aimed chaos.Fault) (undo func() error, err error) {
	if f.Client == spareClient {
		link := s.spare[aimed.Nodes[0]]
		if link.Delay(aimed.By, aimed.Replies); f.Kind == cut {
			link.Cut()
		}
		return func() error { link.Heal(); return nil }, nil
	}
	stage := s.up()
	if undo, err = stage.TryStrike(aimed); err != nil {
		return nil, conflict("%v", err)
	}
	if aimed.Kind == chaos.Crash && f.Kind == restart {
		// This also ends a crash that came from outside.
		stage.Clients[slices.IndexFunc(stage.Clients, func(c *chaos.Client) bool { return c.Name() == f.Client })].Revive()
	}
	return undo, nil
}

func (s *side) undo(f fault) error {
	s.mu.Lock()
	s.faults = slices.DeleteFunc(s.faults, func(other fault) bool { return other.ID == f.ID })
	s.mu.Unlock()
	// Any other undo fails only if its target has died meanwhile, and that ends the fault too.
	if err := f.undo(); f.Kind == kill {
		return err
	}
	return nil
}

func (s *side) lasting() []fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.faults)
}

func (p *Playground) undo(id int) error {
	p.controls.Lock()
	defer p.controls.Unlock()
	for _, s := range p.sides() {
		for _, f := range s.lasting() {
			if f.ID == id {
				return s.undo(f)
			}
		}
	}
	return requestError{http.StatusNotFound, fmt.Sprintf("there is no fault %d that still lasts", id)}
}

func (p *Playground) undoAll() (err error) {
	p.controls.Lock()
	defer p.controls.Unlock()
	for _, s := range p.sides() {
		for _, f := range slices.Backward(s.lasting()) {
			err = errors.Join(err, s.undo(f))
		}
	}
	return err
}
