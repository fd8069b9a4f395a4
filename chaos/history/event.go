package history

import "time"

// Event is one change to a history, told as it happens. Its Kind says which of
// the pointers is set. They point to copies.
type Event struct {
	At   time.Duration
	Kind EventKind

	Wait   *Wait
	Lease  *Lease
	Access *Access
	Fault  *Fault
	Note   *Note
	State  *State
}

// EventKind says what happened in an [Event].
type EventKind string

// The kinds of event.
const (
	Asked    EventKind = "asked"    // Wait
	GaveUp   EventKind = "gave up"  // Wait
	Granted  EventKind = "granted"  // Lease
	Renewed  EventKind = "renewed"  // Lease
	Ended    EventKind = "ended"    // Lease, whose Ending says how
	Accessed EventKind = "accessed" // Access
	Struck   EventKind = "struck"   // Fault
	Undone   EventKind = "undone"   // Fault, unless it was one that takes no time
	Noted    EventKind = "noted"    // Note
	Changed  EventKind = "changed"  // State, which a node has just entered
)
