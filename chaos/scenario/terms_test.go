package scenario

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

// Each script leads straight to one way of breaking the terms, which a soak finds only by chance.
func TestTheQuorumLockKeepsItsTerms(t *testing.T) {
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	const ttl = 4500 * time.Millisecond
	stage := QuorumStage(ttl)
	stage.Nodes, stage.Clients, stage.Timely = 3, 5, true
	var s Scenario
	for name, script := range map[string]func(*chaos.Stage){
		"a take arrives after its release": func(s *chaos.Stage) {
			heal := s.Clients[0].Linger(0, 1, 2)
			s.Clients[0].Ask(within(100*time.Millisecond, stock)).Unlock()
			s.Sleep(3 * time.Second)
			heal()
			s.Sleep(1500 * time.Millisecond)
		},
		"a node misses the grant, and then another dies": func(s *chaos.Stage) {
			heal := s.Clients[0].Refuse(2)
			beat(s)
			holder := s.Clients[0].Lock(stock)
			s.Sleep(100 * time.Millisecond)
			heal()
			s.Sleep(ttl/3 - 300*time.Millisecond)
			s.Kill(0)
			s.Sleep(3 * ttl / 4)
			holder.Unlock()
		},
		"a short wait meets a silent majority": func(s *chaos.Stage) {
			s.Clients[0].Cut(0, 1)
			s.Clients[0].Ask(chaos.Request{Names: stock.Names, Timed: true, Wait: 100 * time.Millisecond}).Unlock()
		},
		"deadlines meet attempts under way": func(s *chaos.Stage) {
			s.Slow(10*time.Millisecond, 0)
			s.Clients[0].Jitter(10*time.Millisecond, 1, 2)
			for range 20 {
				s.Clients[0].Ask(within(time.Millisecond, stock)).Unlock()
			}
		},
		"two names are held in overlapping turns": func(s *chaos.Stage) {
			var served atomic.Bool
			for i, name := range []string{"a", "b", "a", "b"} {
				s.Go(func() {
					for !served.Load() && !s.Stopped() {
						job := s.Clients[1+i].Lock(chaos.Request{Names: []string{name}})
						s.Sleep(40 * time.Millisecond)
						job.Unlock()
					}
				})
				s.Sleep(20 * time.Millisecond)
			}
			s.Clients[0].Ask(chaos.Request{Names: []string{"a", "b"}, Wait: 3 * time.Second}).Unlock()
			served.Store(true)
		},
	} {
		s.Setups = append(s.Setups, Setup{Name: name, Stage: stage, Script: func(s *chaos.Stage) {
			s.Clients[0].Lock(chaos.Request{Names: []string{"first"}}).Unlock()
			script(s)
		}})
	}
	assertAsPredicted(t, s.Play(t.Context(), nil))
}
