package redlock

import (
	"context"
	"time"
)

// An Observer hears what a client does. Observe is called in order, on a goroutine
// of its own, so a slow observer delays no lock; if it falls far behind, events
// are dropped and counted.
type Observer interface {
	Observe(Event)
}

// An EventKind says what happened.
type EventKind string

// The kinds of event. Every grant is followed by one of EventReleased and
// EventLost. Re-entry makes no events.
const (
	// EventWaiting is a lock call that has to wait; Err says why.
	EventWaiting EventKind = "waiting"
	// EventGranted has the wait as its Duration.
	EventGranted EventKind = "granted"
	// EventGaveUp is a lock call that failed with Err, after Duration.
	EventGaveUp EventKind = "gave_up"
	// EventReleased has the hold as its Duration, like the four after it.
	EventReleased EventKind = "released"
	// EventLost is a lease that ended early; Err says why.
	EventLost EventKind = "lost"
	// EventRenewalFailed is a renewal that will be retried; Err says why.
	EventRenewalFailed EventKind = "renewal_failed"
	// EventValidityLow is a lease that has a third of its validity left.
	EventValidityLow EventKind = "validity_low"
	// EventLongHold is a lease that has been held for [Config.LongHold].
	EventLongHold EventKind = "long_hold"
	// EventNodeChanged is a node that is now in NodeState; Err says why it does not vote.
	EventNodeChanged EventKind = "node_changed"
)

// An Event is about a lock, or about a node.
type Event struct {
	Kind     EventKind
	Time     time.Time
	Duration time.Duration
	Err      error

	// Context is that of the lock call, for its values. It may have ended.
	Context context.Context
	Names   []string
	Mode    Mode
	Label   string
	Token   int64

	Node      string
	NodeState NodeState

	// Dropped is how many events were lost just before this one.
	Dropped int

	logged string // is the message for the log, if the kind does not say
}

func (c *Client) event(ctx context.Context, kind EventKind, r *request) Event {
	if r.hidden {
		return Event{}
	}
	return Event{Kind: kind, Context: ctx, Names: c.names(r), Mode: r.mode(), Label: r.label}
}
