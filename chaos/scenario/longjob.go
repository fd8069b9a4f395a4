package scenario

import (
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

const (
	jobSteps     = 10
	jobStep      = ttl / 4
	oversizedTTL = 7 * ttl
)

// leasing is one way to make a lease last for a job.
type leasing struct {
	name, prediction string
	ttl              time.Duration
	fixed, extend    bool
	expect           []check.Kind
}

func longJob() Scenario {
	scenario := Scenario{
		Name:    "long-job",
		Summary: fmt.Sprintf("A's job takes %v while B waits. Then A takes the lock again, and crashes.", jobSteps*jobStep),
	}
	for _, l := range []leasing{
		{name: "fixed lease", ttl: ttl, fixed: true, expect: corrupted,
			prediction: "The lease ends mid-job, B enters, and a sale is lost. The wait after the crash is short."},
		{name: "oversized lease", ttl: oversizedTTL, fixed: true,
			prediction: "The jobs do not overlap, but the wait after the crash is long."},
		{name: "Extend after each step", ttl: ttl, fixed: true, extend: true,
			prediction: "No overlap, as long as no step outlasts the lease, and a short wait."},
		{name: "watchdog", ttl: ttl,
			prediction: "No overlap and a short wait, with no help from the job."},
	} {
		scenario.Setups = append(scenario.Setups, Setup{
			Name: fmt.Sprintf("%s, TTL %v", l.name, l.ttl), Prediction: l.prediction,
			Stage: quorumStage(l.ttl), Script: l.script,
			Expect: l.expect, Minimum: check.Minimum{Grants: 4, Faults: 1}, Measure: l.measure,
		})
	}
	return scenario
}

func (l leasing) script(s *chaos.Stage) {
	a, b := s.Clients[0], s.Clients[1]
	request := chaos.Request{Names: stock.Names, Fixed: l.fixed}

	job := a.Lock(request)
	job.Read()
	awaitRival := s.Go(func() { sellSlowly(s, b.Lock(stock)) })
	for range jobSteps {
		s.Sleep(jobStep)
		if l.extend {
			job.Extend(l.ttl)
		}
	}
	job.Write()
	job.Unlock()
	awaitRival()

	a.Lock(request)
	s.Sleep(jobStep)
	a.Kill()
	sellSlowly(s, b.Lock(stock))
}

func (l leasing) measure(h history.History) (string, bool) {
	job, rivals := leasesOf(h, "A")[0], leasesOf(h, "B")
	overlap := max(0, min(job.Done, rivals[0].Done)-rivals[0].Granted)
	wait := rivals[1].Granted - h.Faults[0].Start
	const longWait = oversizedTTL / 2
	return fmt.Sprintf("The jobs overlapped for %v. After the crash B waited %v.", ms(overlap), ms(wait)),
		(overlap > 0) == (l.expect != nil) && (wait > longWait) == (l.ttl == oversizedTTL)
}
