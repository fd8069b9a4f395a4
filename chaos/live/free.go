package live

import (
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

const (
	lockName = "stock"
	// freeStock lasts for hours.
	freeStock = 10_000
	// defaultGuard is that of package redlock, so that a service can use the nodes
	// with no setting but their addresses.
	defaultGuard = 30 * time.Second
)

// freePlay has no end and no prediction.
func freePlay(ttl time.Duration) scenario.Scenario {
	plain := chaos.Config{Driver: scenario.SingleDriver, TTL: ttl, Sentinel: true, Stock: freeStock}
	quorum := scenario.GuardedStage(ttl, defaultGuard)
	quorum.Fenced, quorum.Stock = true, freeStock
	return scenario.Scenario{
		Name:    "free-play",
		Summary: "A and B take turns to sell, under the faults that were struck by hand.",
		Setups: []scenario.Setup{
			{Name: "plain lock on a master, with a replica and Sentinel", Stage: plain, Script: takeTurns},
			{Name: "quorum lock on 5 nodes", Stage: quorum, Script: takeTurns},
		},
	}
}

// takeTurns has every client sell until the stage stops. None looks at its lease
// before it writes, so that a pause shows what the store does about that.
func takeTurns(s *chaos.Stage) {
	for _, client := range s.Clients {
		s.Go(func() {
			for ; !s.Stopped(); s.Sleep(s.TTL() / 10) {
				job := client.Ask(chaos.Request{Names: []string{lockName}})
				if job.Read() {
					s.Sleep(s.TTL() * 3 / 4)
					job.Write()
				}
				job.Unlock()
			}
		})
		s.Sleep(s.TTL() / 20) // This lets A go first.
	}
	<-s.Done()
}
