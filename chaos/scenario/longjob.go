package scenario

import (
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

const (
	jobSteps  = 10
	oversized = 7 // times the TTL
)

// leasing is one way to make a lease last for a job.
type leasing struct {
	name, prediction string
	ttl, step        time.Duration
	fixed, extend    bool
	longWait         time.Duration // a wait after the crash that only an oversized lease explains
	expect           []check.Kind
}

func (o Options) longJob() Scenario {
	step := o.TTL / 4
	minimum := check.Minimum{Grants: 4, Faults: 1}
	scenario := Scenario{
		Name:    "long-job",
		Fault:   chaos.Crash,
		Summary: fmt.Sprintf("A's job takes %v while B waits. Then A takes the lock again, and crashes.", jobSteps*step),
		Trial: Trial{
			Summary: "A's job outlasts the TTL while B waits. Then A takes the lock again, and crashes.",
			Script:  leasing{step: step}.script, TTL: o.TTL, NeedsRenewal: true, Minimum: minimum,
		},
	}
	for _, l := range []leasing{
		{name: "fixed lease", ttl: o.TTL, fixed: true, expect: corrupted,
			prediction: "The lease ends mid-job, B enters, and a sale is lost. The wait after the crash is short."},
		{name: "oversized lease", ttl: oversized * o.TTL, fixed: true,
			prediction: "The jobs do not overlap, but the wait after the crash is long."},
		{name: "Extend after each step", ttl: o.TTL, fixed: true, extend: true,
			prediction: "No overlap, as long as no step outlasts the lease, and a short wait."},
		{name: "watchdog", ttl: o.TTL,
			prediction: "No overlap and a short wait, with no help from the job."},
	} {
		l.step, l.longWait = step, oversized*o.TTL/2
		scenario.Setups = append(scenario.Setups, Setup{
			Name: fmt.Sprintf("%s, TTL %v", l.name, l.ttl), Prediction: l.prediction,
			Stage: o.quorum(l.ttl), Script: l.script,
			Expect: l.expect, Minimum: minimum, Measure: l.measure,
		})
	}
	return scenario
}

func (l leasing) script(s *chaos.Stage) {
	a, b := s.Clients[0], s.Clients[1]
	request := chaos.Request{Names: stock.Names, Fixed: l.fixed}

	s.Say("A takes the lock for a long job, and B asks for it.")
	job := a.Lock(request)
	job.Read()
	rival, answered := demand(s, b, jobSteps*l.step+patience(s))
	awaitRival := s.Go(func() {
		<-answered
		sellSlowly(s, rival)
	})
	for range jobSteps {
		s.Sleep(l.step)
		if l.extend {
			job.Extend(l.ttl)
		}
	}
	job.Write()
	job.Unlock()
	awaitRival()

	s.Say("A takes the lock again and crashes. B asks for it.")
	a.Lock(request)
	s.Sleep(l.step)
	a.Kill()
	serve(s, b)
}

func (l leasing) measure(h history.History) (string, bool) {
	job, rivals := leasesOf(h, "A")[0], leasesOf(h, "B")
	overlap := max(0, min(job.Done, rivals[0].Done)-rivals[0].Granted)
	wait := rivals[1].Granted - h.Faults[0].Start
	return fmt.Sprintf("The jobs overlapped for %v. After the crash B waited %v.", ms(overlap), ms(wait)),
		(overlap > 0) == (l.expect != nil) && (wait > l.longWait) == (l.ttl > l.longWait)
}
