package node

import (
	"context"
	"time"
)

// A Transport reaches one server. Redis is the real one; tests simulate others.
type Transport interface {
	// Connect opens a connection, in bounded time.
	Connect(ctx context.Context) (Conn, error)
	// Listen opens a connection for wake-ups and returns when that or ctx ends.
	Listen(ctx context.Context, subscription Subscription) error
}

// A Subscription is what a client listens for. Its functions must not block.
type Subscription struct {
	// Client is the start of the owners of the client's places.
	Client string
	// Wanted is closed when the first waiter needs wake-ups.
	Wanted <-chan struct{}
	// Ready is called once wake-ups are delivered.
	Ready func()
	// Wake is called with the owner of a place whose turn has come.
	Wake func(place string)
}

// A Conn runs batches on a single connection, and never redials. It is safe for
// concurrent use, though concurrent calls have no order.
type Conn interface {
	// Run executes ops in order and at one instant, and fills in the outcome of
	// each in answers. It returns in bounded time. After a *RefusedError nothing
	// was executed and the connection is still good; after any other it is not.
	Run(ops []*Op, answers []Answer) (Stamp, error)
	// Close also fails the calls under way. It may be called repeatedly.
	Close()
}

// A Stamp is what a server says of itself with each batch.
type Stamp struct {
	Server  uint64
	Clock   time.Time
	VotesIn time.Duration
}

// Policy is what a client requires of a server before it counts its votes.
type Policy struct {
	Guard         time.Duration
	NoGuard       bool
	AllowEviction bool
}
