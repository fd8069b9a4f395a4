package redlock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
)

// A Mode is a kind of lock.
type Mode string

// The modes.
const (
	Exclusive = Mode(node.Exclusive)
	Shared    = Mode(node.Shared)
	Permit    = Mode(node.Permit)
)

// A request is a checked lock call.
type request struct {
	options
	keys []string // sorted, each once
	// heir is set if the lock is to come from a ticket, which has this permit until heirUntil.
	heir      string
	permit    int
	heirUntil *drift.Instant
	// hidden marks a lock of the library's own, which makes no events.
	hidden bool
}

func (c *Client) newRequest(names []string, opts []Option) (*request, error) {
	switch {
	case len(names) == 0:
		return nil, invalid("names", "there are none")
	case len(names) > MaxNames:
		return nil, invalid("names", fmt.Sprintf("%d are over the limit of %d", len(names), MaxNames))
	}
	r := &request{ttl: c.config.TTL, keys: make([]string, len(names))}
	for i, name := range names {
		var err error
		if r.keys[i], err = c.config.key(name); err != nil {
			return nil, err
		}
	}
	slices.Sort(r.keys)
	r.keys = slices.Compact(r.keys)
	for _, option := range opts {
		if option != nil {
			option(&r.options)
		}
	}
	if err := cmp.Or(r.checkValues(), r.checkCombination()); err != nil {
		return nil, err
	}
	if r.permits == 1 {
		r.permits = 0
	}
	return r, nil
}

func (r *request) checkValues() error {
	switch {
	case r.hasPermits && (r.permits < 1 || r.permits > MaxPermits):
		return invalid("permits", fmt.Sprintf("%d is not between 1 and the limit of %d", r.permits, MaxPermits))
	case len(r.label) > MaxLabelLength:
		return tooLong("label", len(r.label), MaxLabelLength)
	case !utf8.ValidString(r.label):
		return invalid("label", "it is not UTF-8 text")
	case r.maxHold < 0:
		return invalid("max hold", "it is negative")
	case r.minHold < 0 || r.minHold > MaxTTL:
		return invalid("min hold", fmt.Sprintf("%v is not between 0 and the limit of %v", r.minHold, MaxTTL))
	}
	return checkTTL("TTL", r.ttl)
}

func (r *request) checkCombination() error {
	switch {
	case r.hasTTL && r.fixed:
		return invalid("options", "WithTTL renews the lock and WithFixedLease does not; choose one")
	case r.hasPermits && r.shared:
		return invalid("options", "WithPermits limits the holders and WithShared does not; choose one")
	case r.hasPermits && len(r.keys) > 1:
		return invalid("options", "a permit belongs to one name, so WithPermits cannot be used with several")
	case r.maxHold > 0 && r.minHold > r.maxHold:
		return invalid("options", "WithMinHold is longer than WithMaxHold")
	}
	return nil
}

func (r *request) mode() Mode {
	switch {
	case r.shared:
		return Shared
	case r.permits > 0:
		return Permit
	default:
		return Exclusive
	}
}

// once reports whether the caller does not wait for a holder.
func (r *request) once() bool {
	return r.hasWait && r.wait == 0
}

// withLifetime returns a context that also ends with the lease's lifetime, since a lease
// that would be dead on arrival is not worth waiting for.
func (r *request) withLifetime(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.lifetime == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(r.lifetime, func() { cancel(contextError(r.lifetime)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// terms are what every operation of this request has in common.
func (r *request) terms(kind node.Kind, permit int) node.Terms {
	return node.Terms{Kind: kind, Mode: node.Mode(r.mode()), Permit: permit, Permits: r.permits, Heir: r.heir}
}

// names returns the request's names without the prefix.
func (c *Client) names(r *request) []string {
	names := make([]string, len(r.keys))
	for i, key := range r.keys {
		names[i] = key[len(c.config.Prefix):]
	}
	return names
}
