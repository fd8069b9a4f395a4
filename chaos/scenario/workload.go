package scenario

import (
	"math/rand/v2"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
)

// workload is what the soak's clients ask for: every kind of lock and every way
// to wait, on few enough names that they meet.
var workload = []chaos.Request{
	{Names: []string{"a"}},
	{Names: []string{"b"}},
	{Names: []string{"a"}, Fixed: true},
	{Names: []string{"b"}, Spin: true},
	{Names: []string{"c"}, MaxHold: 300 * time.Millisecond},
	{Names: []string{"a", "b"}},
	{Names: []string{"c", "b", "c"}},
	{Names: []string{"queue"}, Fair: true},
	{Names: []string{"queue"}, Fair: true, Fixed: true},
	{Names: []string{"document"}},
	{Names: []string{"document"}, Shared: true},
	{Names: []string{"document"}, Shared: true, Fixed: true},
	{Names: []string{"pool"}, Permits: 2},
	{Names: []string{"pool"}, Permits: 2, Fixed: true},
	{Names: []string{"leader"}, Lead: true},
}

// worker is one goroutine's worth of jobs in a client.
type worker struct {
	stage  *chaos.Stage
	client *chaos.Client
	random *rand.Rand
	ttl    time.Duration
}

func (w worker) work() {
	w.stage.Sleep(between(w.random, time.Millisecond, 20*time.Millisecond))
	request := workload[w.random.IntN(len(workload))]
	request.Wait = between(w.random, w.ttl/2, 2*w.ttl)
	if w.random.IntN(10) == 0 { // cancel in the middle of an attempt
		request.Wait = between(w.random, 50*time.Microsecond, 3*time.Millisecond)
	}
	hold := between(w.random, 0, 10*time.Millisecond)
	if w.random.IntN(15) == 0 { // long enough for renewals, and for a fault to strike
		hold = between(w.random, w.ttl/4, 3*w.ttl/2)
	}
	careless := w.random.IntN(2) == 0 // then only the token stands between it and the store

	job := w.client.Ask(request)
	defer job.Unlock()
	if !job.Read() {
		return
	}
	w.stage.Sleep(hold)
	if !request.Shared && (careless || job.Valid()) {
		job.Write()
	}
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
