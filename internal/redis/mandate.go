package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
)

const (
	// mandateLife is how long a Sentinel's word counts, and so how much longer a new
	// master waits. All clients must agree on it.
	mandateLife = 2 * time.Second
	askEvery    = mandateLife / 4
	// discoverEvery is the number of questions after which a Sentinel is asked for its peers again.
	discoverEvery = 20
)

var errDeposed = errors.New("its Sentinels have named another master")

// A mandate is the Wire to a master whose answers count only while a majority of the
// Sentinels has named it within mandateLife.
//
// A master's restart guard starts at some time T when a client first tells it of its
// epoch, which is after a majority has named it. Any majority for an earlier master has
// a Sentinel in common with that one, which must have been asked before T. So the earlier
// master's answers count until T + mandateLife at most, and its leases end a guard later.
// The new master waits for both. Nothing here depends on what the earlier one believes.
type mandate struct {
	server *Server
	// alive ends when the mandate is closed, or another master is named.
	alive     context.Context
	end       context.CancelCauseFunc
	following sync.WaitGroup
	// conn is set before the mandate is used as a Wire.
	conn *conn

	mu sync.Mutex
	// said has an entry, at first a zero one, for each address that is being followed.
	said map[string]statement
	// named is the first naming that had a majority, and never changes after that.
	named naming
	// since is when the last majority for named was asked.
	since drift.Instant
	// news is closed and replaced at each statement.
	news chan struct{}
}

// findBySentinels connects to the master that a majority of the Sentinels names.
func (s *Server) findBySentinels(ctx context.Context) (*master, error) {
	m := &mandate{server: s, said: map[string]statement{}, news: make(chan struct{})}
	m.alive, m.end = context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, func() { m.end(context.Cause(ctx)) })()
	m.mu.Lock()
	m.followAll()
	m.mu.Unlock()

	named, err := m.await(m.allHeard)
	if err == nil {
		if m.conn, err = open(m.alive, s.address.at(named.target)); err != nil {
			err = fmt.Errorf("its master %s: %w", named.target, err)
		}
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	context.AfterFunc(m.alive, func() { m.conn.end(context.Cause(m.alive)) })
	return &master{conn: m.conn, mandate: m, dialect: Dialect{Overlap: mandateLife, Epoch: strconv.FormatUint(named.epoch, 10)}}, nil
}

// followAll starts to follow the Sentinels that are new. The lock is held.
func (m *mandate) followAll() {
	for _, target := range m.server.peers.all() {
		if _, followed := m.said[target]; !followed {
			m.said[target] = statement{}
			m.following.Go(func() { m.follow(target) })
		}
	}
}

func (m *mandate) record(target string, said statement) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if said.err != nil {
		// A Sentinel that falls silent still knew of so many others.
		said.sentinels = m.said[target].sentinels
	}
	m.said[target] = said
	m.followAll()
	if named, since, ok := majority(m.said, len(m.server.peers.listed)); ok {
		if m.named == (naming{}) || m.named == named {
			m.named, m.since = named, since
		} else {
			m.end(errDeposed)
		}
	}
	close(m.news)
	m.news = make(chan struct{})
}

// majority returns what more than half of the Sentinels name, and since when so many have
// been asked. There are as many Sentinels as any of them knows of, and at least listed.
func majority(said map[string]statement, listed int) (_ naming, since drift.Instant, ok bool) {
	newestFirst := slices.SortedFunc(maps.Values(said), func(a, b statement) int { return b.asked.Time().Compare(a.asked.Time()) })
	needed, counted, votes := electorate(said, listed)/2+1, map[string]bool{}, map[naming]int{}
	for _, t := range newestFirst {
		if t.sentinel == "" || counted[t.sentinel] {
			continue
		}
		counted[t.sentinel] = true
		if votes[t.naming]++; votes[t.naming] == needed {
			return t.naming, t.asked, true
		}
	}
	return naming{}, since, false
}

func electorate(said map[string]statement, listed int) int {
	for _, t := range said {
		listed = max(listed, t.sentinels)
	}
	return listed
}

// holds reports whether the master's answers count at this moment.
func (m *mandate) holds() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.fresh()
}

// fresh needs the lock held.
func (m *mandate) fresh() bool {
	return m.named != naming{} && drift.Now().Since(m.since) < mandateLife && m.alive.Err() == nil
}

// allHeard reports whether every Sentinel has answered or failed. The lock is held.
func (m *mandate) allHeard() bool {
	for _, t := range m.said {
		if t.sentinel == "" && t.err == nil {
			return false
		}
	}
	return true
}

// await waits until the mandate holds. It gives up when the node's timeout has passed,
// or when hopeless, which is called with the lock held, says so.
func (m *mandate) await(hopeless func() bool) (naming, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fresh() {
		return m.named, nil
	}
	timeout := time.After(m.server.timeout)
	for late := false; !m.fresh(); {
		if m.alive.Err() != nil {
			return naming{}, context.Cause(m.alive)
		} else if late || hopeless() {
			return naming{}, m.shortfall()
		}
		news := m.news
		m.mu.Unlock()
		select {
		case <-news:
		case <-m.alive.Done():
		case <-timeout:
			late = true
		}
		m.mu.Lock()
	}
	return m.named, nil
}

// shortfall says why there is no majority. It is permanent if no Sentinel does anything
// but refuse. The lock is held.
func (m *mandate) shortfall() error {
	var causes []string
	incurable := true
	for _, target := range slices.Sorted(maps.Keys(m.said)) {
		t := m.said[target]
		switch incurable = incurable && node.Permanent(t.err); {
		case t.err != nil:
			causes = append(causes, target+": "+t.err.Error())
		case t.sentinel == "" || drift.Now().Since(t.asked) >= mandateLife:
			causes = append(causes, target+" is silent")
		default:
			causes = append(causes, target+" names "+t.target)
		}
	}
	cause := fmt.Sprintf("no majority of its %d Sentinels names one master: %s", electorate(m.said, len(m.server.peers.listed)), strings.Join(causes, "; "))
	return &node.RefusedError{Cause: cause, Permanent: incurable, Moved: true}
}

// Eval implements Wire. The mandate must hold before the call, so that only a master that
// is named starts its guard, and after it, so that the answer counts. A process that was
// paused waits for the Sentinels' next word.
func (m *mandate) Eval(script *Script, args []string) (Value, error) {
	patient := func() bool { return false }
	if _, err := m.await(patient); err != nil {
		return Value{}, err
	}
	reply, err := m.conn.Eval(script, args)
	if text, refused := errors.AsType[ServerError](err); refused {
		if refusal, _ := known(text); refusal.Moved {
			return Value{}, &node.RefusedError{Cause: "the master that its Sentinels name has stepped down", Moved: true}
		}
	}
	if err != nil {
		return Value{}, err
	}
	if _, err := m.await(patient); err != nil {
		return Value{}, err
	}
	return reply, nil
}

// Close implements Wire.
func (m *mandate) Close() {
	m.end(errClosed)
	if m.conn != nil {
		m.conn.Close()
	}
	m.following.Wait()
}
