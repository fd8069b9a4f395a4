package chaos

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/probe"
)

// watchNodes records what each node is and stores, and on a Timely stage all lag, until stop is called.
func (s *Stage) watchNodes() (stop func()) {
	s.sights = &probe.Log{Client: s.clientWithPid, Node: s.nodeWithPort, Unguarded: s.config.Unguarded}
	ctx, cancel := context.WithCancel(s.ctx)
	var watching sync.WaitGroup
	for i, node := range s.Nodes() {
		p := probe.Probe{Node: node, Sentinel: s.Sentinel() && i == cluster.Sentinel, Names: s.record.namesInUse}
		watching.Go(func() {
			p.Watch(ctx, func(reading probe.Reading) {
				if now := s.Now(); s.config.Timely && reading.Took > lagTick {
					s.record.lagged(history.Lag{Node: s.nodeName(i), Start: now - reading.Took, End: now})
				}
				if state, changed := s.sights.Add(s.nodeName(i), s.Now(), reading); changed {
					s.record.changed(state)
				}
			})
		})
	}
	if s.config.Timely {
		watching.Go(func() {
			began := s.record.clock.local
			WatchLag(ctx, func(from, to time.Time) { s.record.lagged(history.Lag{Start: from.Sub(began), End: to.Sub(began)}) })
		})
	}
	return func() {
		cancel()
		watching.Wait()
	}
}

func (s *Stage) clientWithPid(pid int) string {
	if i := slices.IndexFunc(s.Clients, func(c *Client) bool { return c.Pid() == pid }); i >= 0 {
		return s.Clients[i].name
	}
	return ""
}

func (s *Stage) nodeWithPort(port int) string {
	if i := slices.IndexFunc(s.Nodes(), func(n *cluster.Node) bool { return n.Port() == port }); i >= 0 {
		return s.nodeName(i)
	}
	return ""
}

// namesInUse returns the locks that are held or asked for.
func (r *recorder) namesInUse() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, lease := range r.held {
		names = append(names, lease.Names...)
	}
	for _, wait := range r.asking {
		names = append(names, wait.Names...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *recorder) changed(state history.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tell(history.Event{Kind: history.Changed, State: &state})
}
