// Package history is the record of a run: who held what, what the store was
// asked, and when each fault struck. It holds facts only; package check judges them.
//
// Every time is an offset from the start of the run, on one monotonic clock.
// In JSON it is a number of nanoseconds.
package history

import "time"

// History is everything that one run recorded. Only Accesses must be in order.
type History struct {
	Length   time.Duration `json:"length"`
	From     time.Duration `json:"from,omitempty"` // what was over by then has been forgotten
	Clients  []string      `json:"clients"`
	Nodes    []string      `json:"nodes"`
	Leases   []Lease       `json:"leases"`
	Waits    []Wait        `json:"waits,omitempty"`
	Accesses []Access      `json:"accesses"` // in the order in which the store ran them
	Faults   []Fault       `json:"faults"`
	Calms    []Calm        `json:"calms,omitempty"`
	States   []State       `json:"states,omitempty"`
	Keys     []Key         `json:"keys,omitempty"`

	Handovers []Handover `json:"handovers,omitempty"`
	Terms     *Terms     `json:"terms,omitempty"`
	Lags      []Lag      `json:"lags,omitempty"` // are measured only if there are Terms

	Notes []Note `json:"notes,omitempty"`
	// Doubts are sentences that say why the history may not show all that happened.
	Doubts []string `json:"doubts,omitempty"`
}

// Lease is one grant of a lock, as its holder saw it. It was valid from Granted
// up to, but not including, End; if End is not later, it never was.
type Lease struct {
	Client  string   `json:"client"`
	Names   []string `json:"names"`
	Shared  bool     `json:"shared,omitempty"`
	Permits int      `json:"permits,omitempty"` // the size of a semaphore; 0 for other kinds
	Permit  int      `json:"permit,omitempty"`  // which of them, from 0
	Token   int64    `json:"token,omitempty"`   // 0 if the lock has no fencing tokens

	Requested time.Duration `json:"requested"` // no later than the call
	Granted   time.Duration `json:"granted"`   // no earlier than its return
	End       time.Duration `json:"end"`       // expiry, loss or the call of unlock, whichever came first

	// The rest has no bearing on exclusion.

	Call
	Ending Ending        `json:"ending,omitempty"`
	Done   time.Duration `json:"done,omitempty"` // when its work stopped, which may be after End
	// HandedOver is when its handover returned, with or without a ticket. That call may renew the lock.
	HandedOver time.Duration `json:"handedOver,omitempty"`
	Until      time.Duration `json:"until,omitempty"` // when it would expire, as its holder last said
}

// WasValid reports whether the lease was valid at any time.
func (l Lease) WasValid() bool { return l.End > l.Granted }

// Ending says how a lease ended.
type Ending string

// The ways in which a lease ends.
const (
	Released Ending = "released"
	Lost     Ending = "lost"
	Crashed  Ending = "crashed" // the holder was killed
	Open     Ending = "open"    // the run ended first
)

// Wait is a request that was given up with no grant.
type Wait struct {
	Client string        `json:"client"`
	Names  []string      `json:"names"`
	Start  time.Duration `json:"start"`
	End    time.Duration `json:"end"`
	Why    string        `json:"why,omitempty"`  // the error with which the lock gave up
	Open   bool          `json:"open,omitempty"` // it is still waiting, in the history of a stage that runs on

	Call
	Shared bool   `json:"shared,omitempty"`
	Excuse Excuse `json:"excuse,omitempty"`
}

// Access is one read or write of an item in the protected store. A write is
// computed from the latest read of that item by the same client and job.
type Access struct {
	At      time.Duration `json:"at"`
	Client  string        `json:"client"`
	Job     int           `json:"job,omitempty"`
	Item    string        `json:"item"`
	Write   bool          `json:"write,omitempty"`
	Value   int64         `json:"value"`
	Token   int64         `json:"token,omitempty"`
	Refused bool          `json:"refused,omitempty"`
}

// Fault is something done to a node, a client or a link, from Start until it
// was undone. One that takes no time, such as a flush, ends as it starts.
type Fault struct {
	Kind   string        `json:"kind"`
	Client string        `json:"client,omitempty"` // with Nodes: its links to them
	Nodes  []string      `json:"nodes,omitempty"`
	Start  time.Duration `json:"start"`
	End    time.Duration `json:"end"`
	Harm   Harm          `json:"harm,omitempty"`
	// Missed says why the fault was not seen to strike. Such a fault does not count.
	Missed string `json:"missed,omitempty"`
}

// The kinds of fault that the checker knows.
const (
	Pause = "pause" // stops a client's processes
	Kill  = "kill"  // ends them, or a node's
)

// Note is a sentence of narration. It has no bearing on a verdict.
type Note struct {
	At   time.Duration `json:"at"`
	Text string        `json:"text"`
}

// Calm is a time when a majority was healthy and clients kept asking for
// Names, so that each of them must have been granted.
type Calm struct {
	Names []string      `json:"names"`
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
}
