package nodeset

import (
	"errors"
	"strings"

	"github.com/quorumlock/quorumlock/internal/node"
)

// ErrNoQuorum means that too few nodes answer and vote.
var ErrNoQuorum = errors.New("no quorum")

var (
	errNoAnswer  = errors.New("no answer yet")
	errStraggler = errors.New("no answer, long after a majority")
)

// sameServer is the cause for a second address of one server (P4).
func sameServer(other string) error {
	return &node.RefusedError{Cause: "it is the same server as " + other, Cure: "list each independent server once", Permanent: true}
}

// A NodesError names each failing node and its cause.
type NodesError struct {
	set    *Set
	kind   error   // is nil if a majority was reached
	causes []error // by node, and nil for those that did not fail
}

// Failed reports whether any node has a cause.
func (e *NodesError) Failed() bool {
	return failures(e.causes) > 0
}

func (e *NodesError) Error() string {
	var parts []string
	for i, cause := range e.causes {
		if cause != nil {
			parts = append(parts, e.set.Name(i)+": "+cause.Error())
		}
	}
	switch text := strings.Join(parts, "; "); {
	case e.kind == nil:
		return text
	case text == "":
		return e.kind.Error()
	default:
		return e.kind.Error() + ": " + text
	}
}

// Unwrap leaves out the causes: a node's own timeout is not the caller's deadline.
func (e *NodesError) Unwrap() error {
	return e.kind
}

// Shortfall returns ErrNoQuorum if more nodes failed than can be spared.
func (s *Set) Shortfall(causes []error) error {
	if failures(causes) <= s.spare() {
		return nil
	}
	return &NodesError{set: s, kind: ErrNoQuorum, causes: causes}
}

func failures(causes []error) (n int) {
	for _, cause := range causes {
		if cause != nil {
			n++
		}
	}
	return n
}
