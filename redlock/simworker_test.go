package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/internal/sim"
)

// A worker is one goroutine of a client in a storm. It takes locks of every kind.
type worker struct {
	*storm
	dice   dice
	client int
	names  []string
}

// A lockCall is one request for a lock.
type lockCall struct {
	history.Lease
	options []Option
	wait    time.Duration // of WithWait; negative without it
	// limited means that the lease may end in an error though a majority is well, as by its own terms.
	limited bool
}

// expect fails the test unless ok, and unlike require it may do so on any goroutine.
func (w *worker) expect(ok bool, format string, args ...any) bool {
	if !ok {
		w.t.Errorf("seed %d (%s), client %d, at %v: %s", w.seed, w.name, w.client, w.now(), fmt.Sprintf(format, args...))
	}
	return ok
}

func isOneOf(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

func (w *worker) work(ctx context.Context) {
	for doze(ctx, w.dice.upTo(w.config.RestartGuard/3)) {
		w.lockOnce(ctx)
	}
}

// newCall chooses the kind of lock and the way to wait for it.
func (w *worker) newCall(name string) *lockCall {
	call := &lockCall{wait: -1, Client: "client" + strconv.Itoa(w.client), Names: []string{name}, Requested: w.now()}
	if name == semaphore {
		call.Permits, call.options = w.permits, []Option{WithPermits(w.permits)}
	} else if call.Shared = w.dice.oneIn(3); call.Shared {
		call.options = []Option{WithShared()}
	}
	w.maybe(call, 4, WithFair())
	w.maybe(call, 20, WithSpin())
	return call
}

func (w *worker) maybe(call *lockCall, oneIn int, option Option) bool {
	chosen := w.dice.oneIn(oneIn)
	if chosen {
		call.options = append(call.options, option)
	}
	return chosen
}

// vary adds the options that limit the wait or the hold.
func (w *worker) vary(lifetime context.Context, call *lockCall) {
	d, guard := w.dice, w.config.RestartGuard
	if call.Permits == 0 && d.oneIn(4) {
		call.Names = []string{"b", "a"}
	}
	if d.oneIn(3) {
		call.wait = oneOf(d, 0, d.upTo(20*ms), d.upTo(guard))
		call.options = append(call.options, WithWait(call.wait))
	}
	if w.tidy && w.maybe(call, 2, WithTTL(time.Hour)) {
		return
	}
	ttl := guard/8 + d.upTo(2*guard-guard/8)
	if w.benign {
		ttl += guard
	}
	if !w.maybe(call, 4, WithTTL(ttl)) {
		call.limited = w.maybe(call, 4, WithFixedLease(ttl))
	}
	if !w.maybe(call, 8, WithMinHold(d.upTo(guard/2))) && w.maybe(call, 6, oneOf(d, WithMaxHold(d.upTo(guard)), WithLifetime(lifetime))) {
		call.limited = true
	}
	w.maybe(call, 10, WithLabel("worker"))
}

func (w *worker) lockOnce(ctx context.Context) {
	d, guard, c := w.dice, w.config.RestartGuard, w.clients[w.client]
	lifetime, endLifetime := context.WithTimeout(w.ctx, d.upTo(2*guard))
	defer endLifetime()
	ctx, cancel := context.WithTimeout(ctx, oneOf(d, d.upTo(20*ms), d.upTo(guard), time.Hour, time.Hour))
	defer cancel()
	call := w.newCall(oneOf(d, w.names...))
	w.vary(lifetime, call)

	var lease *Lease
	var granted, seen time.Duration
	use := func(_ context.Context, l *Lease) error {
		lease, granted = l, w.now()
		w.requireTurn(call)
		w.requireDeadline(call)
		seen = w.use(call, l)
		return nil
	}
	var err error
	if len(call.Names) == 1 && d.oneIn(4) {
		err = c.Do(ctx, call.Names[0], use, call.options...)
		w.expect(lease == nil || !isOneOf(err, ErrLocked, ErrNoQuorum), "the work ran, but Do says: %v", err)
	} else if lease, err = c.LockAll(ctx, call.Names, call.options...); err == nil {
		_ = use(ctx, lease)
		switch {
		case lease.Err() != nil && !w.tidy && d.oneIn(4):
			err = lease.Err() // and the lock is left to expire
		case !call.Shared && d.oneIn(5):
			var ticket string
			ticket, err = lease.HandOver(w.ctx, guard)
			w.mayStay(guard+3*sim.Timeout, call.Names...)
			if err == nil {
				defer w.resume(call, lease, ticket)
			} else if w.list != nil && len(w.lists[w.client]) < len(w.nodes) {
				// Once the roster has outgrown a list it takes all of its nodes, and the lock may be on fewer.
				call.limited = true
			}
			_ = lease.Unlock(ctx)
		default:
			err = lease.Unlock(ctx)
		}
	}
	if lease != nil {
		w.record(call, lease, granted, seen, err)
		return
	}
	w.requireTurn(call)
	w.requireDeadline(call)
	w.requireTruth(ctx, call, err)
}

// requireTruth judges the error of a call that was not granted.
func (w *worker) requireTruth(ctx context.Context, call *lockCall, err error) {
	deadline, _ := ctx.Deadline()
	w.expect(isOneOf(err, ErrLocked, ErrNoQuorum, context.DeadlineExceeded), "lock: %v", err)
	w.expect(!time.Now().After(deadline), "the call outlasted its context")
	// A client may need its slowest node, and takes several round trips to connect to it.
	// A call that is parked behind the first one shares that wait.
	connecting := call.Requested < time.Second || (w.hasSlowNode && w.now() < 2*time.Second)
	// Two rounds on that node can also take longer than the second that a short wait gets.
	outrun := w.hasSlowNode && call.wait > 0 && w.now() == call.Requested+time.Second
	w.expect(!w.benign || connecting || outrun || !errors.Is(err, ErrNoQuorum), "a majority was well, but: %v", err)
}

// requireDeadline fails a call that has outlasted its WithWait, whatever came of it. A short
// wait may be stretched to a second for the nodes' first answer.
func (w *worker) requireDeadline(call *lockCall) {
	took := w.now() - call.Requested
	w.expect(call.wait <= 0 || took <= max(call.wait, time.Second), "WithWait(%v) took %v", call.wait, took)
}

// requireTurn fails a call that has been passed again and again by later ones.
func (w *worker) requireTurn(call *lockCall) {
	if !w.benign || len(call.Names) > 1 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	passed := 0
	for _, other := range w.history.Leases {
		// Arrivals differ by the nodes' clocks, and a waiter that polls is unseen at first.
		if other.Requested > call.Requested+2*time.Second && slices.Contains(other.Names, call.Names[0]) && (!other.Shared || !call.Shared) {
			passed++
		}
	}
	w.expect(passed <= 2*w.permits, "a waiter was passed by %d that came long after it", passed)
}

// resume delivers a ticket to every client at once.
func (w *worker) resume(call *lockCall, last *Lease, ticket string) {
	next := *call
	next.Requested, next.limited = w.now(), false
	leases, errs := make(chan *Lease, len(w.clients)), make([]error, len(w.clients))
	for i, c := range w.clients {
		go func() {
			ctx, cancel := context.WithTimeout(w.ctx, w.config.RestartGuard)
			defer cancel()
			lease, err := c.Resume(ctx, ticket)
			deadline, _ := ctx.Deadline()
			w.expect(!time.Now().After(deadline), "Resume outlasted its context")
			w.expect(err == nil || isOneOf(err, ErrLost, ErrNoQuorum, ErrLocked, context.DeadlineExceeded), "resume: %v", err)
			errs[i] = err
			if leases <- lease; lease != nil {
				w.expect(lease.Token() > last.Token() && lease.Permit() == last.Permit(), "the ticket gave another lock")
			}
		}()
	}
	winners := 0
	for range w.clients {
		if lease := <-leases; lease != nil {
			winners++
			granted := lease.hold.lease.Granted().Time().Sub(w.began)
			w.record(&next, lease, granted, 0, lease.Unlock(w.ctx))
		}
	}
	w.mayStay(w.config.RestartGuard+3*sim.Timeout, call.Names...)
	w.expect(winners == 1 || (winners == 0 && (!w.benign || w.list != nil)) || w.config.UnsafeNoRestartGuard, "a ticket was resumed %d times: %v", winners, errs)
}

// use holds a lease for a while, and returns when it was last seen to be valid.
func (w *worker) use(call *lockCall, lease *Lease) (seen time.Duration) {
	d, guard, lost := w.dice, w.config.RestartGuard, false
	for range 1 + d.IntN(2) {
		switch span := d.upTo(oneOf(d, guard/50, guard/50, guard/8, guard)); d.IntN(8) {
		case 0:
			time.Sleep(span) // a holder that is paused does not watch its context
		case 1:
			err := oneOf(d, lease.Verify, func(ctx context.Context) error { return lease.Extend(ctx, span) })(w.ctx)
			w.expect(err == nil || isOneOf(err, ErrLost, ErrNoQuorum), "confirm: %v", err)
		case 2:
			w.reenter(call, lease)
		default:
			doze(lease.Context(), span)
		}
		if lease.Err() != nil {
			lost = true
			w.expect(lease.Context().Err() != nil, "the context outlived its lease")
		} else if w.expect(!lost, "a lost lease came back") {
			seen = w.now()
		}
	}
	return seen
}

func (w *worker) reenter(call *lockCall, outer *Lease) {
	inner, err := w.clients[w.client].LockAll(outer.Context(), call.Names, call.options...)
	if err != nil {
		w.expect(outer.Err() != nil, "re-entry: %v", err)
		return
	}
	w.expect(inner.Token() == outer.Token(), "re-entry changed the token")
	err = inner.Unlock(w.ctx)
	w.expect(err == nil || outer.Err() != nil, "inner unlock: %v", err)
}

// record adds a lease that has ended, with the error of its Unlock, to the history.
func (w *worker) record(call *lockCall, lease *Lease, granted, seen time.Duration, unlocked error) {
	w.expect(unlocked == nil || isOneOf(unlocked, ErrLost, ErrNoQuorum), "unlock: %v", unlocked)
	w.expect(!errors.Is(unlocked, ErrLost) || !errors.Is(unlocked, ErrNoQuorum), "a loss reads as a call to retry: %v", unlocked)
	w.expect(unlocked == nil || !w.benign || call.limited, "a majority was well, but: %v", unlocked)
	w.expect(lease.Err() != nil, "the lease is valid after Unlock")
	w.expect(lease.Token() > 0 && lease.Token() < 1<<53, "token %d", lease.Token())
	entry := call.Lease
	entry.Granted, entry.End, entry.Ending = granted, lease.Until().Sub(w.began), history.Released
	entry.Token, entry.Permit = lease.Token(), lease.Permit()
	w.expect(seen <= entry.End, "valid at %v, but Until says %v", seen, entry.End)
	if errors.Is(unlocked, ErrLost) {
		entry.Ending = history.Lost
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history.Leases = append(w.history.Leases, entry)
}
