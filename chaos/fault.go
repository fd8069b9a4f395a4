package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/link"
)

// Fault is one misfortune, as data: a script strikes with it, a [Schedule] plans
// it, and a saved run repeats it. The [Aim] of its kind says which targets it needs.
type Fault struct {
	Kind   FaultKind `json:"kind"`
	Client string    `json:"client,omitempty"` // by name: A, B, and so on
	Nodes  []int     `json:"nodes,omitempty"`  // by number, from 0

	By      time.Duration `json:"by,omitempty"`      // the step of a clock, or how much is added to a wait
	Replies time.Duration `json:"replies,omitempty"` // the delay of replies
}

// FaultKind is what a [Fault] does.
type FaultKind string

// The kinds of fault. The methods of the same names, on [Stage] and [Client], describe them.
const (
	Kill             FaultKind = "kill"
	Restart          FaultKind = "restart"
	RollBack         FaultKind = "roll-back" // see [Stage.Snapshot]
	Flush            FaultKind = "flush"
	Freeze           FaultKind = "freeze"
	StepClock        FaultKind = "step-clock"
	StallReplication FaultKind = "stall-replication"
	Slow             FaultKind = "slow"
	Resize           FaultKind = "resize"

	Pause  FaultKind = "pause"
	Crash  FaultKind = "crash" // see [Client.Kill]
	Starve FaultKind = "starve"

	Cut         FaultKind = "cut"
	Refuse      FaultKind = "refuse"
	DropReplies FaultKind = "drop-replies"
	Reset       FaultKind = "reset"
	Delay       FaultKind = "delay"
	Jitter      FaultKind = "jitter"
	Linger      FaultKind = "linger"
	Relist      FaultKind = "relist"
	Split       FaultKind = "split"

	// These kill the master of one of the nodes of [Config.Replicated]. The undo starts it empty.
	SentinelFailover FaultKind = "sentinel-failover"
	ClusterFailover  FaultKind = "cluster-failover"
)

// Aim is what a kind of fault strikes.
type Aim int

// The aims.
const (
	AtNodes  Aim = iota // Nodes
	AtClient            // Client
	AtLinks             // the links from Client to Nodes
	AtMaster            // a server that the kind itself names
)

// action is one half of a fault: what strikes, or what undoes.
type action func(*blow) error

// mechanism says how a kind of fault works. A new kind is one more of these.
type mechanism struct {
	aim   Aim
	label func(Fault) string // its words in a history
	harm  history.Harm
	apply action
	undo  action // nil for a fault that takes no time
	// prepare, if set, is all that happens at first. The fault is applied when it would be undone.
	prepare action
}

// mechanisms is filled in by init, since reviving a client leads back to it.
var mechanisms map[FaultKind]mechanism

func init() {
	start, heal := onNodes((*cluster.Node).Start), onLinks((*link.Link).Heal)
	mechanisms = map[FaultKind]mechanism{
		Kill:             {aim: AtNodes, label: words(history.Kill), apply: onServers((*cluster.Node).Kill), undo: start},
		Restart:          {aim: AtNodes, label: words("restart empty"), apply: start},
		RollBack:         {aim: AtNodes, label: words("restart from a stale snapshot"), prepare: takeSnapshots, apply: loadSnapshots},
		Flush:            {aim: AtNodes, label: words("flush"), apply: onNodes((*cluster.Node).Flush)},
		Freeze:           {aim: AtNodes, label: words("freeze"), apply: onServers((*cluster.Node).Freeze), undo: onServers((*cluster.Node).Thaw)},
		StepClock:        {aim: AtNodes, label: wordsBy("step clock by"), harm: history.Harmless, apply: stepClocks},
		StallReplication: {aim: AtNodes, label: words("replication lags"), apply: stallReplication, undo: resumeReplication},
		Slow:             {aim: AtNodes, label: wordsBy("slow by"), apply: func(b *blow) error { return b.distance(b.By) }, undo: func(b *blow) error { return b.distance(0) }},
		Resize:           {aim: AtNodes, label: words("resize"), harm: history.ToRoster, apply: grow, undo: shrink},

		SentinelFailover: {aim: AtMaster, label: words("kill the master"), apply: killSentinelMaster, undo: startMaster},
		ClusterFailover:  {aim: AtMaster, label: words("kill the master"), apply: killClusterMaster, undo: startMaster},

		Pause:  {aim: AtClient, label: words(history.Pause), apply: pauseClient, undo: resumeClient},
		Crash:  {aim: AtClient, label: words(history.Kill), apply: crashClient, undo: reviveClient},
		Starve: {aim: AtClient, label: wordsBy("starve for turns of"), apply: starveClient, undo: feedClient},

		Cut:         {aim: AtLinks, label: words("cut"), apply: onLinks((*link.Link).Cut), undo: heal},
		Refuse:      {aim: AtLinks, label: words("refuse"), apply: onLinks((*link.Link).Refuse), undo: heal},
		DropReplies: {aim: AtLinks, label: words("drop replies"), apply: onLinks((*link.Link).DropReplies), undo: heal},
		Reset:       {aim: AtLinks, label: words("reset"), apply: onLinks((*link.Link).Reset)},
		Jitter:      {aim: AtLinks, label: wordsBy("jitter of"), harm: history.Harmless, apply: jitterLinks, undo: heal},
		Linger:      {aim: AtLinks, label: words("connections linger"), apply: onLinks((*link.Link).Linger), undo: heal},
		Relist:      {aim: AtLinks, label: words("another list"), harm: history.ToRoster, apply: relist, undo: unlist},
		Split:       {aim: AtLinks, label: words("led to the promoted replica"), harm: history.ToRoster, apply: split, undo: unsplit},
		Delay: {
			aim: AtLinks, apply: delayLinks, undo: heal,
			label: func(f Fault) string {
				return fmt.Sprintf("delay by %v + %v", f.By.Round(time.Millisecond), f.Replies.Round(time.Millisecond))
			},
		},
	}
}

// FaultKinds returns every kind of fault, sorted.
func FaultKinds() []FaultKind { return slices.Sorted(maps.Keys(mechanisms)) }

// Aim returns what the kind strikes.
func (k FaultKind) Aim() Aim { return mechanisms[k].aim }

// String returns the fault in a few words, such as "cut: A to nodes [0 2]".
func (f Fault) String() string {
	m, ok := mechanisms[f.Kind]
	switch {
	case !ok:
		return fmt.Sprintf("%q", f.Kind)
	case m.aim == AtMaster:
		return m.label(f) + ": " + replicatedNames[f.Kind]
	case m.aim == AtNodes:
		return fmt.Sprintf("%s: nodes %v", m.label(f), f.Nodes)
	case m.aim == AtLinks:
		return fmt.Sprintf("%s: %s to nodes %v", m.label(f), f.Client, f.Nodes)
	}
	return fmt.Sprintf("%s: %s", m.label(f), f.Client)
}

// Validate reports why the fault cannot strike a stage of this many nodes and clients.
func (f Fault) Validate(nodes, clients int) error {
	m, ok := mechanisms[f.Kind]
	switch {
	case !ok:
		return fmt.Errorf("there is no fault %q: they are %v", f.Kind, FaultKinds())
	case m.aim == AtMaster:
		return nil
	case m.aim != AtNodes && (clientIndex(f.Client) < 0 || clientIndex(f.Client) >= clients):
		return fmt.Errorf("there is no client %q: they are A to %s", f.Client, ClientName(clients-1))
	case m.aim == AtClient:
		return nil
	case len(f.Nodes) == 0:
		return errors.New("a fault was aimed at no node")
	}
	for _, i := range f.Nodes {
		if i < 0 || i >= nodes {
			return fmt.Errorf("there is no node %d: they are 0 to %d", i, nodes-1)
		}
	}
	return nil
}

func words(label string) func(Fault) string { return func(Fault) string { return label } }

func wordsBy(label string) func(Fault) string {
	return func(f Fault) string { return fmt.Sprint(label, " ", f.By.Round(time.Millisecond)) }
}

func onNodes(do func(*cluster.Node, context.Context) error) action {
	return func(b *blow) error {
		return b.eachNode(func(node *cluster.Node) error { return do(node, b.stage.ctx) })
	}
}

func onServers(do func(*cluster.Node) error) action {
	return func(b *blow) error { return b.eachNode(do) }
}

func onLinks(do func(*link.Link)) action {
	return func(b *blow) error {
		for _, i := range b.Nodes {
			do(b.client.links[i])
		}
		return nil
	}
}

func takeSnapshots(b *blow) error {
	b.snapshots = make([]cluster.Snapshot, len(b.stage.Nodes()))
	return b.eachNode(func(node *cluster.Node) (err error) {
		b.snapshots[node.Index()], err = node.Snapshot(b.stage.ctx)
		return err
	})
}

func loadSnapshots(b *blow) error {
	return b.eachNode(func(node *cluster.Node) error { return node.StartFrom(b.stage.ctx, b.snapshots[node.Index()]) })
}

func stepClocks(b *blow) error {
	return b.eachNode(func(node *cluster.Node) error { return node.StepClock(b.stage.ctx, b.By) })
}

func stallReplication(b *blow) error {
	if !b.stage.config.Sentinel {
		return errors.New("only a stage with a Sentinel has replication to stall")
	}
	nodes := b.stage.Nodes()
	if err := nodes[cluster.Master].StallReplication(b.stage.ctx); err != nil {
		return err
	}
	return nodes[cluster.Replica].ForgetOutage(b.stage.ctx)
}

func resumeReplication(b *blow) error {
	if master := b.stage.Nodes()[cluster.Master]; master.Pid() != 0 { // a dead one starts afresh
		return master.ResumeReplication(b.stage.ctx)
	}
	return nil
}

func delayLinks(b *blow) error {
	return onLinks(func(l *link.Link) { l.Delay(b.By, b.Replies) })(b)
}

func jitterLinks(b *blow) error { return onLinks(func(l *link.Link) { l.Jitter(b.By) })(b) }

// distance moves the blow's nodes that far from every client.
func (b *blow) distance(d time.Duration) error {
	for _, client := range b.stage.Clients {
		for _, i := range b.Nodes {
			client.links[i].Distance(d)
		}
	}
	return nil
}

func starveClient(b *blow) error {
	b.life.send(order{Verb: verbStarve, For: b.By})
	return nil
}

func feedClient(b *blow) error {
	b.life.send(order{Verb: verbFeed})
	return nil
}

func pauseClient(b *blow) error  { return b.life.process.Freeze() }
func resumeClient(b *blow) error { return b.life.process.Thaw() }
func reviveClient(b *blow) error { return b.client.start() }

func crashClient(b *blow) error {
	b.client.stop(history.Crashed)
	return nil
}
