package chaos

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Workload is clients that contend for locks by themselves, as data. Each job
// draws one of the requests. Some cancel in mid-attempt, and some hold on across
// several renewals.
type Workload struct {
	Requests []Request `json:"requests"`
	Workers  int       `json:"workers"` // jobs at a time in each client
	Seed     uint64    `json:"seed"`
	// Careless makes half of the jobs write without a look at their lease, so that
	// only the token stands between them and the store.
	Careless bool `json:"careless,omitempty"`
	// Probing adds the jobs that put a Timely lock to the test: some on a name that nobody
	// else asks for, some that are Timed, and some that wait long enough to starve.
	Probing bool `json:"probing,omitempty"`
	// Handovers makes some jobs end in a ticket, which up to three clients resume at once.
	Handovers bool `json:"handovers,omitempty"`
}

// Work starts the workload in every client. After stop, the jobs that are under
// way still finish, and the run does not end before they have.
func (s *Stage) Work(w Workload) (stop func()) {
	var stopped atomic.Bool
	for i := range len(s.Clients) * w.Workers {
		client, random := s.Clients[i%len(s.Clients)], rand.New(rand.NewPCG(w.Seed, uint64(1+i)))
		s.Go(func() {
			for !stopped.Load() && !s.Stopped() {
				w.job(client, random)
			}
		})
	}
	return func() { stopped.Store(true) }
}

func (w Workload) job(client *Client, random *rand.Rand) {
	s, ttl := client.stage, client.stage.TTL()
	s.Sleep(between(random, time.Millisecond, 20*time.Millisecond))
	request := w.draw(random, ttl)
	hold := between(random, 0, 10*time.Millisecond)
	if random.IntN(15) == 0 { // This is long enough for renewals, and for a fault to strike.
		hold = between(random, ttl/4, 3*ttl/2)
	}
	careless := random.IntN(2) == 0 && w.Careless

	job := client.Ask(request)
	defer job.Unlock()
	if !job.Read() {
		return
	}
	s.Sleep(hold)
	if !request.Shared && (careless || job.Valid()) {
		job.Write()
	}
	if w.Handovers && !request.Shared && random.IntN(10) == 0 {
		handOver(s, job, random)
	}
}

func (w Workload) draw(random *rand.Rand, ttl time.Duration) Request {
	request := w.Requests[random.IntN(len(w.Requests))]
	request.Wait = between(random, ttl/2, 2*ttl)
	if random.IntN(10) == 0 { // This cancels in the middle of an attempt.
		request.Wait = between(random, 50*time.Microsecond, 3*time.Millisecond)
	}
	if !w.Probing {
		return request
	}
	if random.IntN(8) == 0 {
		request.Names = []string{fmt.Sprintf("only:%x", random.Uint64())}
	}
	if random.IntN(8) == 0 {
		request.Wait = ttl + 3*time.Second
	}
	request.Timed = random.IntN(3) == 0 && !request.Lead
	return request
}

// handOver delivers a job's ticket as a queue might: never, or to several at once and again later.
func handOver(s *Stage, job *Job, random *rand.Rand) {
	// A ticket that lasts no longer than the restart guard outlives any loss of data.
	resume, ok := job.HandOver(s.TTL())
	if !ok || random.IntN(10) == 0 {
		return
	}
	resume.Wait = s.TTL()
	for _, atOnce := range []int{1 + random.IntN(3), random.IntN(2)} {
		s.Sleep(between(random, 0, 30*time.Millisecond))
		var heirs sync.WaitGroup
		for range atOnce {
			heir := s.Clients[random.IntN(len(s.Clients))]
			heirs.Go(func() { heir.Ask(resume).Sell() })
		}
		heirs.Wait()
	}
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}
