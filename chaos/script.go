package chaos

// What a script can do besides jobs and faults: wait, narrate, and look at the stage.

import (
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/store"
)

// Stopped reports whether the run has failed or was cancelled. Loops in a script must watch it.
func (s *Stage) Stopped() bool { return s.ctx.Err() != nil }

// Done is closed when the run has stopped or is over. A hook that blocks must watch it.
func (s *Stage) Done() <-chan struct{} { return s.ctx.Done() }

// Sleep lets time pass.
func (s *Stage) Sleep(d time.Duration) {
	if s.Stopped() {
		return
	}
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sleeping = max(s.sleeping, d)
	}
}

// Go plays part of a script beside the rest, and returns a function that waits
// for it. The run does not end before it has.
func (s *Stage) Go(part func()) (wait func()) {
	done := make(chan struct{})
	s.routines.Go(func() {
		defer close(done)
		part()
	})
	return func() { <-done }
}

// Calm demands progress: each name must be granted to somebody between now and
// the call of end, or the checker reports a stall.
func (s *Stage) Calm(names ...string) (end func()) {
	endCalm := s.record.calm(names)
	return func() {
		if !s.Stopped() { // A demand that was cut short proves nothing, and is dropped.
			endCalm()
		}
	}
}

// Say announces the next step of the script in a sentence, and waits for
// [Config.Narrate]. That may take minutes, so call it only where time does no harm.
func (s *Stage) Say(sentence string) {
	s.Note(sentence)
	if s.Narrated() && !s.Stopped() {
		s.config.Narrate(s, sentence)
	}
}

// Note is [Stage.Say] without the wait, for the middle of a race against a TTL.
func (s *Stage) Note(sentence string) {
	if !s.Stopped() {
		s.record.noted(sentence)
	}
}

// Narrated reports whether [Stage.Say] waits for somebody.
func (s *Stage) Narrated() bool { return s.config.Narrate != nil }

// Doubt records a sentence that says why the history must not count as safe.
func (s *Stage) Doubt(sentence string) {
	if !s.Stopped() {
		s.record.doubted(sentence)
	}
}

// TTL returns [Config.TTL].
func (s *Stage) TTL() time.Duration { return s.config.TTL }

// Sentinel returns [Config.Sentinel].
func (s *Stage) Sentinel() bool { return s.config.Sentinel }

// Nodes returns the nodes themselves. What is done to them directly is not recorded.
func (s *Stage) Nodes() []*cluster.Node { return s.nodes.Nodes }

// Store returns where the store is, and how it behaves.
func (s *Stage) Store() store.Config {
	return store.Config{Addr: s.storage.Nodes[0].Addr(), Fenced: s.config.Fenced, Initial: s.config.Stock}
}

// Now returns the present time of the history.
func (s *Stage) Now() time.Duration { return s.record.now() }

// History returns a copy of the history so far. Whatever is ongoing ends at its Length.
func (s *Stage) History() history.History {
	h := s.record.snapshot()
	s.sights.Fill(&h)
	if s.config.Timely {
		h.Terms = &history.Terms{TTL: s.TTL(), Members: len(s.members())}
		if s.config.Replicated { // The history does not show whether those nodes vote.
			h.Terms.Members = 0
		}
	}
	for _, client := range s.Clients {
		h.Clients = append(h.Clients, client.name)
	}
	for i := range s.Nodes() {
		h.Nodes = append(h.Nodes, s.nodeName(i))
	}
	if s.config.Replicated {
		h.Nodes = append(h.Nodes, replicatedNames[SentinelFailover], replicatedNames[ClusterFailover])
	}
	return h
}

// Forget drops from the history what was over before the given time, so that a
// stage can stay up for good.
func (s *Stage) Forget(before time.Duration) {
	s.record.forget(before)
	s.sights.Forget(before)
}

func (s *Stage) nodeName(i int) string {
	if s.config.Sentinel {
		return [...]string{cluster.Master: "master", cluster.Replica: "replica", cluster.Sentinel: "sentinel"}[i]
	}
	return fmt.Sprint("node ", i)
}
