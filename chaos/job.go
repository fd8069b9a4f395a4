package chaos

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

var lastJob atomic.Int64

// Job is one use of a lock by a client: wait for it, read the store, write the
// store, unlock. The script calls each step, so a fault can strike between any
// two. A step blocks while the client is paused, and reports false if the job
// has no grant or its client was killed. A Job is for one goroutine at a time.
type Job struct {
	client  *Client
	life    *life
	number  int
	request Request
	replies chan bool

	waiting bool // for the reply to the request
	holding bool
	ticket  string // is set before the reply to a handover
}

// Ask makes the client request a lock, and returns at once.
func (c *Client) Ask(request Request) *Job {
	j := &Job{
		client: c, life: c.life(), number: int(lastJob.Add(1)), request: request,
		replies: make(chan bool, 1), waiting: true,
	}
	if c.stage.config.Timely {
		j.request.Label = fmt.Sprint("job ", j.number)
	}
	if !c.stage.Stopped() && j.life.add(j) {
		j.life.send(order{Job: j.number, Verb: verbLock, Request: j.request})
	}
	return j
}

// Lock is [Client.Ask] and [Job.Granted]. If there is no grant, the run fails.
func (c *Client) Lock(request Request) *Job {
	j := c.Ask(request)
	if !j.Granted() {
		c.stage.fail(fmt.Errorf("client %s was not granted %q", c.name, request.Names))
	}
	return j
}

// Granted waits for the outcome of the request, and reports whether the job
// was granted the lock and has not unlocked it.
func (j *Job) Granted() bool {
	if j.waiting {
		j.waiting, j.holding = false, j.await(verbLock)
	}
	return j.holding
}

// Valid reports whether the holder believes that it still has the lock.
func (j *Job) Valid() bool { return j.step(order{Verb: verbCheck}) }

// Read reads the count of the item behind each name, and reports whether the store allowed it.
func (j *Job) Read() bool { return j.step(order{Verb: verbRead}) }

// Write sells one of each item: it writes back what [Job.Read] got, less one,
// without a look at the lease. It reports whether the store accepted.
func (j *Job) Write() bool { return j.step(order{Verb: verbWrite}) }

// Extend prolongs the lease by hand, and reports whether that worked.
func (j *Job) Extend(d time.Duration) bool { return j.step(order{Verb: verbExtend, For: d}) }

// Unlock ends the job, and reports whether the driver unlocked without an error.
func (j *Job) Unlock() bool {
	ok := j.step(order{Verb: verbUnlock})
	j.holding = false
	return ok
}

// HandOver ends the job, and keeps its names taken for d. It returns the request that
// resumes the lock, and whether there is one.
func (j *Job) HandOver(d time.Duration) (resume Request, ok bool) {
	defer j.client.stage.record.handingOver(j.number)()
	ok = j.step(order{Verb: verbHandOver, For: d})
	if j.holding = false; !ok {
		return Request{}, false
	}
	return Request{Names: j.request.Names, Permits: j.request.Permits, Ticket: j.ticket}, j.ticket != ""
}

// Sell is a whole job: [Job.Read], [Job.Write] and [Job.Unlock]. It reports
// whether the store accepted the write.
func (j *Job) Sell() bool {
	defer j.Unlock()
	return j.Read() && j.Write()
}

func (j *Job) step(o order) bool {
	if !j.Granted() || j.client.stage.Stopped() {
		return false
	}
	o.Job = j.number
	j.life.send(o)
	ok := j.await(o.Verb)
	if s := j.client.stage; o.Verb == verbRead || o.Verb == verbWrite {
		s.do(s.collectAccesses)
	}
	return ok
}

func (j *Job) await(step verb) bool {
	s := j.client.stage
	if s.Stopped() {
		return false
	}
	select {
	case ok := <-j.replies:
		return ok
	case <-j.life.gone:
	case <-s.ctx.Done():
	}
	if s.Stopped() {
		s.wasWaiting(fmt.Sprintf("%s to %s %q", j.client.name, step, strings.Join(j.request.Names, ", ")))
	}
	return false
}

// receive records an event before the script hears of it.
func (j *Job) receive(e event) {
	record := j.client.stage.record
	if e.Grant != nil {
		record.granted(j.number, j.client.name, j.request, *e.Grant, *e.Sighting)
	}
	if e.GaveUp {
		record.gaveUp(j.number, e.Why, e.Excuse)
	}
	if e.Handover != nil {
		j.ticket = e.Handover.Ticket
		record.handedOver(j.client.name, j.request, *e.Handover)
	}
	if e.Sighting != nil {
		record.sighted(j.number, *e.Sighting)
	} else {
		j.life.remove(j) // only a job's last event comes without one
	}
	if e.Reply {
		j.replies <- e.OK
	}
}
