package history

import "time"

// What the nodes were seen to do. It has no bearing on exclusion. The nodes are read
// many times a second, so what was briefer than the time between two readings may be missing.

// Role is what a node says that it is, or why it says nothing.
type Role string

// The roles of a node.
const (
	Master   Role = "master"
	Replica  Role = "replica"
	Sentinel Role = "sentinel"
	Silent   Role = "silent" // it has a connection, and does not answer
	Down     Role = "down"   // it takes no connection
)

// Standing is a node's part in the lock.
type Standing struct {
	Role     Role   `json:"role"`
	Guarded  bool   `json:"guarded,omitempty"`      // the restart guard or the roster withholds its vote
	Unlinked bool   `json:"unlinked,omitempty"`     // a replica or a Sentinel has lost the master
	Follows  string `json:"follows,omitempty"`      // the node that a Sentinel names as the master
	Ahead    int    `json:"aheadSeconds,omitempty"` // its clock, of the harness's
}

// State is a time for which a node's standing did not change.
type State struct {
	Node string `json:"node"`
	Standing
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
	Until time.Duration `json:"until,omitempty"` // when the guard was due to end, if it had begun
}

// Key is the time from the first reading of one owner's entry on a node to the last.
type Key struct {
	Node     string          `json:"node"`
	Name     string          `json:"name"`
	Client   string          `json:"client,omitempty"` // empty if the owner names no client's process
	Label    string          `json:"label,omitempty"`
	Start    time.Duration   `json:"start"`
	End      time.Duration   `json:"end"`
	Until    time.Duration   `json:"until"` // when it was due to expire, as last read
	Renewals []time.Duration `json:"renewals,omitempty"`
}
