package live

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
)

// The state is all that the page draws, and what the API answers with. docs/live.md describes it.
type (
	pageState struct {
		Sides []sideState `json:"sides"` // of free play, which goes on behind a tour
		Tour  *tourState  `json:"tour"`
		Tours []string    `json:"tours"`
	}
	tourState struct {
		Name    string      `json:"name"`
		Summary string      `json:"summary"`
		Step    int         `json:"step"` // from 1
		Status  tourStatus  `json:"status"`
		Sides   []sideState `json:"sides"`
	}
	sideState struct {
		ID       string        `json:"id"`
		Name     string        `json:"name"`
		Ready    bool          `json:"ready"`
		Error    string        `json:"error,omitempty"`
		Sentence string        `json:"sentence,omitempty"`
		TTL      millis        `json:"ttlMs"`
		Outcome  check.Verdict `json:"verdict,omitempty"` // at the end of a tour

		Holders    []string          `json:"holders"`
		Violations []check.Violation `json:"violations"` // the latest of each kind
		Nodes      []nodeState       `json:"nodes"`
		Clients    []clientState     `json:"clients"`
		Spare      []linkState       `json:"spare,omitempty"`
		Store      storeState        `json:"store"`
		Faults     []fault           `json:"faults"` // those that can be undone

		Timeline *timeline.Timeline `json:"-"`
	}
	nodeState struct {
		Name string `json:"name"`
		Addr string `json:"addr"`
		history.Standing
		Votes bool       `json:"votes"`
		Guard millis     `json:"guardMs,omitempty"`
		Fault string     `json:"fault,omitempty"`
		Keys  []keyState `json:"keys"`
	}
	keyState struct {
		Name   string `json:"name"`
		Client string `json:"client,omitempty"`
		Label  string `json:"label,omitempty"`
		TTL    millis `json:"ttlMs"`
	}
	clientState struct {
		Name   string       `json:"name"`
		Pid    int          `json:"pid"`
		Status clientStatus `json:"status"`
		Paused bool         `json:"paused"`
		Valid  millis       `json:"validMs"`
		Token  int64        `json:"token,omitempty"`
		Links  []linkState  `json:"links"`
	}
	linkState struct {
		Node  string `json:"node"`
		Addr  string `json:"addr"`
		Fault string `json:"fault,omitempty"`
	}
	storeState struct {
		Fenced  bool         `json:"fenced"`
		Initial int64        `json:"initial"`
		Stock   int64        `json:"stock"`
		Sold    int64        `json:"sold"`
		Writes  []writeState `json:"writes"` // the latest first
	}
	writeState struct {
		Client     string `json:"client"`
		Value      int64  `json:"value"`
		Token      int64  `json:"token,omitempty"`
		Refused    bool   `json:"refused"`
		Corrupting bool   `json:"corrupting"`
	}
)

type clientStatus string

const (
	idle    clientStatus = "idle"
	waiting clientStatus = "waiting"
	holding clientStatus = "holding"
	expired clientStatus = "expired" // its job goes on, and its lease is over
	dead    clientStatus = "dead"
)

const maxWrites = 3

type millis int64

// left returns the time from the end of a history to a later one, or 0.
func left(h *history.History, until time.Duration) millis {
	return millis(max(until-h.Length, 0).Milliseconds())
}

// In the history of a stage that runs on, whatever is ongoing ends at its Length.

// faultOn returns the kind of the latest ongoing fault of a client, a node, or the link between them.
func faultOn(h *history.History, client, node string) string {
	for _, f := range slices.Backward(h.Faults) {
		if f.End == h.Length && f.Client == client && (slices.Contains(f.Nodes, node) || node == "" && f.Nodes == nil) {
			return f.Kind
		}
	}
	return ""
}

func readNode(h *history.History, name string, quorum bool) nodeState {
	node := nodeState{Name: name, Fault: faultOn(h, "", name), Keys: []keyState{}}
	for _, s := range h.States {
		if s.Node != name || s.End != h.Length {
			continue
		}
		node.Standing, node.Guard = s.Standing, left(h, s.Until)
		node.Votes = quorum && s.Role == history.Master && !s.Guarded
		if s.Role == history.Down && timeline.Unexplained(h, s) {
			node.Fault = timeline.KilledFromOutside
		}
	}
	for _, k := range h.Keys {
		if k.Node == name && k.End == h.Length {
			node.Keys = append(node.Keys, keyState{Name: k.Name, Client: k.Client, Label: k.Label, TTL: left(h, k.Until)})
		}
	}
	return node
}

func readClient(h *history.History, name string) clientState {
	fault := faultOn(h, name, "")
	client := clientState{Name: name, Status: idle, Paused: fault == history.Pause}
	if slices.ContainsFunc(h.Waits, func(w history.Wait) bool { return w.Client == name && w.Open }) {
		client.Status = waiting
	}
	for _, lease := range h.Leases {
		if lease.Client != name || lease.Done != h.Length {
			continue
		}
		client.Status, client.Token = expired, lease.Token
		if lease.Ending == history.Open && lease.Until > h.Length {
			client.Status, client.Valid = holding, left(h, lease.Until)
		}
	}
	if fault == history.Kill {
		client.Status = dead
	}
	return client
}

func readWrites(h *history.History, violations []check.Violation) []writeState {
	writes := []writeState{}
	for i, access := range slices.Backward(h.Accesses) {
		if access.Write && len(writes) < maxWrites {
			corrupting := slices.ContainsFunc(violations, func(v check.Violation) bool { return len(v.Accesses) == 2 && v.Accesses[1] == i })
			writes = append(writes, writeState{access.Client, access.Value, access.Token, access.Refused, corrupting})
		}
	}
	return writes
}
