package chaos

import (
	"math/rand/v2"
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
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)+1))
	}
	s.Sleep(between(time.Millisecond, 20*time.Millisecond))
	request := w.Requests[random.IntN(len(w.Requests))]
	request.Wait = between(ttl/2, 2*ttl)
	if random.IntN(10) == 0 { // This cancels in the middle of an attempt.
		request.Wait = between(50*time.Microsecond, 3*time.Millisecond)
	}
	hold := between(0, 10*time.Millisecond)
	if random.IntN(15) == 0 { // This is long enough for renewals, and for a fault to strike.
		hold = between(ttl/4, 3*ttl/2)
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
}
