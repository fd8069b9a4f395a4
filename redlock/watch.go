package redlock

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
)

const (
	// watchRefresh is how often an idle watch reads its lock, and renews its interest in it.
	watchRefresh = 10 * time.Second
	// watchPoll is how often it does while no message can be expected.
	watchPoll = 250 * time.Millisecond
	// watchDoubt is how soon it asks every node, when a majority has left it in doubt.
	watchDoubt = 50 * time.Millisecond
)

// watches are a client's watched locks. All callers that watch one share its reads.
type watches struct {
	mu    sync.Mutex
	byKey map[string]*watch
}

// A watch follows one lock. The lock of watches guards all but poke.
type watch struct {
	poke  nodeset.Signal // asks for a read
	stop  context.CancelFunc
	users int
	// begun counts the reads, and latest is the one that info and err are from.
	begun, latest int
	info          LockInfo
	err           error
	updated       chan struct{} // is closed and replaced after each read
}

// Watch yields the lock as it is now, and again whenever its holders change, until ctx
// ends. It shows only holders that a majority has. A caller that is slow, or a hold
// that is shorter than a round trip, may skip a state but never misses the latest.
//
// An outage yields one [ErrNoQuorum], and the watch goes on. Other errors end it.
func (c *Client) Watch(ctx context.Context, name string) iter.Seq2[LockInfo, error] {
	return func(yield func(LockInfo, error) bool) {
		key, err := c.config.key(name)
		if err != nil {
			yield(LockInfo{Name: name}, fmt.Errorf("redlock: %w", err))
			return
		}
		w, seen := c.joinWatch(key)
		defer c.watches.leave(key, w)
		var last LockInfo
		for first, failed := true, false; ctx.Err() == nil; {
			c.watches.mu.Lock()
			latest, info, err, updated := w.latest, w.info, w.err, w.updated
			c.watches.mu.Unlock()
			if latest > seen && (first || failed != (err != nil) || (!failed && !sameHolders(info, last))) {
				if first, failed, last = false, err != nil, info; !yield(LockInfo{Name: name, Holders: slices.Clone(info.Holders)}, err) {
					return
				}
			}
			select {
			case <-updated:
			case <-ctx.Done():
			case <-c.alive.Done():
				yield(LockInfo{Name: name}, fmt.Errorf("redlock: %w", ErrClosed))
				return
			}
		}
	}
}

func sameHolders(a, b LockInfo) bool {
	return maps.Equal(a.tokens(), b.tokens())
}

// tokens returns the holders' tokens by owner.
func (l LockInfo) tokens() map[string]int64 {
	tokens := make(map[string]int64, len(l.Holders))
	for _, h := range l.Holders {
		tokens[h.Owner] = h.Token
	}
	return tokens
}

// joinWatch also returns the last read that began too early to show the lock as it is now.
func (c *Client) joinWatch(key string) (_ *watch, seen int) {
	c.nodes.Listen()
	c.watches.mu.Lock()
	defer c.watches.mu.Unlock()
	w := c.watches.byKey[key]
	if w == nil {
		ctx, stop := context.WithCancel(c.alive)
		w = &watch{poke: make(nodeset.Signal, 1), stop: stop, updated: make(chan struct{})}
		c.watches.byKey[key] = w
		if c.calls.admit() {
			go func() {
				defer c.calls.done()
				c.follow(ctx, key, w)
			}()
		}
	}
	w.users++
	w.poke.Hear(nil)
	return w, w.begun
}

func (ws *watches) leave(key string, w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.users--; w.users == 0 {
		w.stop()
		delete(ws.byKey, key)
	}
}

// poke has key read again, or every key if it is empty.
func (ws *watches) poke(key string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.byKey[key]; w != nil {
		w.poke.Hear(nil)
	} else if key == "" {
		for _, w := range ws.byKey {
			w.poke.Hear(nil)
		}
	}
}

// follow reads the lock whenever a node says that it has changed, or a holder's time is up.
func (c *Client) follow(ctx context.Context, key string, w *watch) {
	var known LockInfo
	var doubted time.Time // since when the reads have not been conclusive
	for timer := time.NewTimer(watchRefresh); ; {
		select {
		case <-w.poke:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		c.watches.mu.Lock()
		w.begun++
		c.watches.mu.Unlock()
		patience := nodeset.Prompt
		if !doubted.IsZero() && time.Since(doubted) >= watchDoubt {
			patience = nodeset.Thorough
		}
		views, failures, err := c.read(ctx, patience, func(ctx context.Context, n *node.Node) (node.View, error) {
			return node.Operate(ctx, n, func(conn node.Conn) (node.View, error) { return conn.Watch(key, c.id, 3*watchRefresh) })
		})
		info, sure := c.agreed(views, failures, known)
		if err == nil && !sure && patience == nodeset.Prompt {
			if doubted.IsZero() {
				doubted = time.Now()
			}
			timer.Reset(watchDoubt)
			continue
		}
		if doubted = (time.Time{}); err == nil {
			known = info
		}
		if ctx.Err() != nil {
			return
		}
		c.watches.mu.Lock()
		close(w.updated)
		w.latest, w.info, w.err, w.updated = w.begun, known, err, make(chan struct{})
		c.watches.mu.Unlock()
		timer.Reset(c.nextRead(known, err))
	}
}

// agreed returns the holders that a majority has. One that was known stays for as long as
// the nodes that are silent could make up its majority; then the result is not sure.
func (c *Client) agreed(views []node.View, failures []error, known LockInfo) (info LockInfo, sure bool) {
	silent := len(slices.DeleteFunc(slices.Clone(failures), func(err error) bool { return err == nil }))
	type vote struct {
		owner string
		token int64
	}
	votes, earlier := map[vote]int{}, known.tokens()
	for _, view := range views {
		for _, stored := range view.Keys {
			for _, e := range stored.Entries {
				votes[vote{e.Owner, e.Token}]++
			}
		}
	}
	sure = true
	for _, lock := range c.merge(views) {
		for _, h := range lock.Holders {
			token, wasKnown := earlier[h.Owner]
			switch {
			case votes[vote{h.Owner, h.Token}] >= c.nodes.Majority():
			case len(h.Nodes)+silent < c.nodes.Majority():
				continue
			case wasKnown:
				h.Token, h.Majority, sure = token, true, sure && h.Majority
			case h.Majority:
				sure = false
			default:
				sure = false
				continue
			}
			info.Holders = append(info.Holders, h)
		}
	}
	return info, sure
}

func (c *Client) nextRead(info LockInfo, err error) time.Duration {
	next := watchRefresh
	if err != nil || !c.nodes.Listening() {
		next = watchPoll
	}
	for _, h := range info.Holders {
		next = min(next, h.TTL+time.Millisecond)
	}
	return next
}
