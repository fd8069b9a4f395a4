package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

// call is one request for a lock, whether or not it was granted.
type call struct {
	history.Call
	span   // until it returned
	client string
	names  []string
	shared bool
	done   time.Duration // when it had no more use for its entries on the nodes
	lease  *history.Lease
	wait   *history.Wait // is set if lease is not
}

func callsOf(h history.History) []call {
	var calls []call
	for i := range h.Leases {
		l := &h.Leases[i]
		calls = append(calls, call{l.Call, span{l.Requested, l.Granted}, l.Client, l.Names, l.Shared, max(l.Done, l.HandedOver), l, nil})
	}
	for i := range h.Waits {
		w := &h.Waits[i]
		calls = append(calls, call{w.Call, span{w.Start, w.End}, w.Client, w.Names, w.Shared, w.End, nil, w})
	}
	return calls
}

func (c call) String() string { return fmt.Sprintf("%s's call for %q", c.client, c.names) }

func (c call) same(other call) bool { return c.lease == other.lease && c.wait == other.wait }

// competes reports whether two different calls could be in each other's way.
func (c call) competes(other call) bool {
	return !c.same(other) && (!c.shared || !other.shared) && shareName(c.names, other.names)
}

func shareName(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}
