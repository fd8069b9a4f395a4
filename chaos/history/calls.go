package history

import "time"

// Terms are what a lock promises besides exclusion. A history that has them is also
// judged on whether locks were kept, freed and granted in time, and errors were true.
type Terms struct {
	TTL time.Duration `json:"ttl"` // which is also the restart guard
	// Members is how many of the nodes, from the first, the lock is kept on. If it is 0,
	// the history does not show when a client had a majority.
	Members int `json:"members"`
}

// Call is what a [Lease] and a [Wait] record of the request behind them.
type Call struct {
	// Label is unique, and is on the request's entries on the nodes. It may be empty.
	Label string `json:"label,omitempty"`
	// Deadline is when the call was to give up, or 0 for never.
	Deadline time.Duration `json:"deadline,omitempty"`
	// Timed says that the lock itself kept the deadline. Otherwise a context ended then.
	Timed bool `json:"timed,omitempty"`
	// Bounded says that the lease was not meant to be renewed for as long as it is held.
	Bounded bool `json:"bounded,omitempty"`
	// Ticket is that of the [Handover] which the call tried to resume.
	Ticket string `json:"ticket,omitempty"`
}

// Excuse is what the error of a lock call claims.
type Excuse string

// The excuses. An error that only says that time ran out has none.
const (
	Locked   Excuse = "locked"    // somebody else has the lock, or is ahead
	NoQuorum Excuse = "no quorum" // too few nodes answer and vote
	Spent    Excuse = "spent"     // the ticket has been used, or has expired
	Other    Excuse = "other"     // something that no fault can make true, such as a bad argument
)

// Handover is a lease that was exchanged for a ticket. Its names stay taken from Start
// until the ticket is resumed, or else until Until.
type Handover struct {
	Client  string        `json:"client"`
	Names   []string      `json:"names"`
	Permits int           `json:"permits,omitempty"`
	Permit  int           `json:"permit,omitempty"`
	Token   int64         `json:"token"`
	Ticket  string        `json:"ticket"`
	Start   time.Duration `json:"start"` // no later than the call
	Until   time.Duration `json:"until"`
}

// Lag is a time for which the machine kept a process waiting: that of a client, that of
// a node, or with neither, the harness and so every link.
type Lag struct {
	Client string        `json:"client,omitempty"`
	Node   string        `json:"node,omitempty"`
	Start  time.Duration `json:"start"`
	End    time.Duration `json:"end"`
}

// Harm says whom a [Fault] may cost a quorum.
type Harm string

// The harms.
const (
	ToTargets Harm = ""     // its nodes, its client or its links, while it lasts
	Harmless  Harm = "none" // a lock must work through it
	// ToRoster is a fault after which the members may not be the nodes that vote.
	ToRoster Harm = "roster"
)
