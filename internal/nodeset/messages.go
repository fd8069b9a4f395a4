package nodeset

import "github.com/quorumlock/quorumlock/internal/node"

// This file brings the nodes' messages to the rounds that they are about (P16).

// Forget stops the messages to a round. A later round of the same claim takes them over by itself.
func (r *Round) Forget() {
	if s := r.set; r.Op.Listens {
		s.placesMu.Lock()
		defer s.placesMu.Unlock()
		delete(s.places, r.Op.Claim.Owner)
	}
}

func (s *Set) deliver(i int, message node.Message) {
	if message.Owner == "" {
		s.config.KeyChanged(message.Changed)
		return
	}
	s.placesMu.Lock()
	r := s.places[message.Owner]
	s.placesMu.Unlock()
	switch {
	case r == nil:
	case message.Answer.Status == node.Failed:
		r.hint()
	case message.Serial == r.Op.Serial:
		// Only a message about the current take counts. That take finds any earlier grant by itself.
		r.record(i, message.Answer, true)
	}
}

// hintAll has every waiter and watcher look again, since messages may have been lost.
func (s *Set) hintAll() {
	s.config.KeyChanged("")
	s.placesMu.Lock()
	defer s.placesMu.Unlock()
	for _, r := range s.places {
		r.hint()
	}
}

func (r *Round) hint() {
	r.mu.Lock()
	r.hinted = true
	r.mu.Unlock()
	r.listener.Hear(r)
}
