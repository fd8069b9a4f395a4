package node

import (
	"errors"
	"fmt"
	"time"
)

var (
	// ErrClosed answers operations on a closed node.
	ErrClosed = errors.New("client is closed")
	// ErrOverloaded answers takes past MaxQueued.
	ErrOverloaded = fmt.Errorf("more than %d operations are waiting to be sent", MaxQueued)

	errBehind = errors.New("it is too slow: the last renewal is still waiting to be sent")
	errRedial = errors.New("its address may lead to another server by now")
)

// A RefusedError is a server's own refusal, with the cure if one is known.
type RefusedError struct {
	Cause, Cure string
	// Permanent means that it takes an operator to change the answer.
	Permanent bool
	// Moved means that a new connection may reach a server that does not refuse.
	Moved bool
}

func (e *RefusedError) Error() string {
	if e.Cure == "" {
		return e.Cause
	}
	return e.Cause + " (" + e.Cure + ")"
}

// OtherGuard is the refusal of a node whose restart guard is not the client's.
func OtherGuard(nodes, clients time.Duration) error {
	return &RefusedError{
		Cause: fmt.Sprintf("its restart guard is %v and this client's is %v", nodes, clients),
		Cure:  "give every client the same RestartGuard, or stop them all and run `redlock init --force` with the new one", Permanent: true,
	}
}

// Permanent reports whether waiting cannot cure err.
func Permanent(err error) bool {
	refused, ok := errors.AsType[*RefusedError](err)
	return ok && refused.Permanent
}

// Broken reports whether err leaves a connection of no further use.
func Broken(err error) bool {
	if err == nil {
		return false
	}
	refused, ok := errors.AsType[*RefusedError](err)
	return !ok || refused.Moved
}
