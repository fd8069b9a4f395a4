package audit

import (
	"fmt"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

// DriverCheck is the name of the first row: a run with no faults. Only a lock
// that passes it is tried further, so that a mistake in a driver is explained
// once and never taken for the effect of a fault.
const DriverCheck = "no-faults"

// driverCheck is the script of that run. Each step reports whether it was passed,
// and records the mistake as a doubt if not.
type driverCheck struct {
	*chaos.Stage
	lock Lock
	a, b *chaos.Client
}

func (l Lock) checkDriver(s *chaos.Stage) {
	c := driverCheck{s, l, s.Clients[0], s.Clients[1]}
	_ = c.exclusion() && c.expiry() && c.readers() && c.permits() && c.names()
}

func named(names ...string) chaos.Request { return chaos.Request{Names: names} }

func (c driverCheck) exclusion() bool {
	holder, ok := c.take(c.a, named("stock"), "A asked for a free lock on healthy nodes")
	if !ok || !c.keptOut(c.b, named("stock"), "B was granted the lock while A held it, with no fault at all.") {
		return false
	}
	holder.Sell()
	next, ok := c.take(c.b, named("stock"), "B asked for the lock after A had unlocked it")
	if !ok {
		return false
	}
	next.Sell()
	first, second := c.leases()[0], c.leases()[1]
	return !c.lock.has(Tokens) || c.expect(0 < first.Token && first.Token < second.Token, fmt.Sprintf(
		"The driver says that it has tokens, but two grants in a row had %d and %d; they must be positive and rise.", first.Token, second.Token))
}

// expiry holds a lock past its TTL. Either it is renewed, or its holder must know that it is over.
func (c driverCheck) expiry() bool {
	holder, ok := c.take(c.a, named("long"), "A asked for a second lock")
	if !ok {
		return false
	}
	defer holder.Unlock()
	c.Sleep(c.TTL() + c.TTL()/5)
	if !holder.Valid() {
		return c.expect(!c.lock.has(Renewal), fmt.Sprintf("The driver says that it has renewal, but a lease ended by itself with a TTL of %v.", c.TTL()))
	}
	return c.keptOut(c.b, named("long"), "A's lease still said that it was valid after its key had expired and B was granted the lock.")
}

func (c driverCheck) readers() bool {
	read := chaos.Request{Names: []string{"document"}, Shared: true}
	return !c.lock.has(Readers) || c.together(read, "readers", named("document"), "A writer was granted a lock that readers held.")
}

func (c driverCheck) permits() bool {
	if !c.lock.has(Permits) {
		return true
	}
	permit := chaos.Request{Names: []string{"pool"}, Permits: 2}
	if !c.together(permit, "permits", permit, "A semaphore of two permits had three holders.") {
		return false
	}
	leases := c.leases()
	return c.expect(leases[len(leases)-1].Permit != leases[len(leases)-2].Permit,
		"Two holders of a semaphore had the same permit; the driver must say which one each has, from 0.")
}

func (c driverCheck) names() bool {
	if !c.lock.has(Names) {
		return true
	}
	holder, ok := c.take(c.a, named("x", "y"), "A asked for two free names")
	defer holder.Unlock()
	return ok && c.keptOut(c.b, named("y"), "The driver says that it locks several names, but B was granted the second of A's two.")
}

// together has both clients hold one request at once, and keep a third job out.
func (c driverCheck) together(request chaos.Request, feature string, third chaos.Request, mistake string) bool {
	first, ok := c.take(c.a, request, "The driver says that it has "+feature+", and A asked for a free lock")
	defer first.Unlock()
	if !ok {
		return false
	}
	second, ok := c.take(c.b, request, "The driver says that it has "+feature+", and B asked beside A")
	defer second.Unlock()
	return ok && c.expect(first.Valid(), "The driver says that it has "+feature+", but B was granted only after A's lease had ended.") &&
		c.keptOut(c.a, third, mistake)
}

// take asks for a lock that must be granted, and be valid then.
func (c driverCheck) take(client *chaos.Client, request chaos.Request, what string) (*chaos.Job, bool) {
	request.Wait = 2*c.TTL() + 5*time.Second
	job := client.Ask(request)
	if job.Granted() {
		return job, c.expect(job.Valid(), what+", and its lease was not valid just after the grant.")
	}
	why := ""
	if waits := c.History().Waits; len(waits) > 0 {
		why, _, _ = strings.Cut(waits[len(waits)-1].Why, "\n")
	}
	return job, c.expect(false, fmt.Sprintf("%s, and was not granted it in %v (%s).", what, request.Wait, why))
}

// keptOut asks for a lock that is taken. A grant is a mistake only if the history shows
// a holder beside it, since on a busy machine the lease may have run out meanwhile.
func (c driverCheck) keptOut(client *chaos.Client, request chaos.Request, mistake string) bool {
	request.Wait = c.TTL() / 3
	job := client.Ask(request)
	if !job.Granted() {
		return true
	}
	defer job.Unlock()
	c.Sleep(50 * time.Millisecond) // Both holders report in this time.
	if len(check.History(c.History(), check.Minimum{}).Violations) == 0 {
		mistake = "A lease ended early, and the lock went to a rival, with no fault at all."
	}
	return c.expect(false, mistake)
}

func (c driverCheck) expect(ok bool, mistake string) bool {
	if !ok {
		c.Doubt(mistake)
	}
	return ok && !c.Stopped()
}

func (c driverCheck) leases() []history.Lease { return c.History().Leases }
