package scenario

// The steps that scripts share. A script learns the TTL and the topology from its
// stage, so the same one serves a demonstration, a guided tour and an audit.

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
)

var (
	stock = chaos.Request{Names: []string{"stock"}}

	// corrupted is what a late write does to a store that checks nothing.
	corrupted = []check.Kind{check.StaleWrite, check.LostUpdate}
	// twoHolders is the same, from a holder whose lease was still valid.
	twoHolders = append([]check.Kind{check.Overlap}, corrupted...)

	// aHandover is the least that shows anything: a holder, a fault and a rival.
	aHandover = check.Minimum{Grants: 2, Faults: 1}
)

func fenced(config chaos.Config) chaos.Config {
	config.Fenced = true
	return config
}

// unguarded has the quorum lock ignore the restart guard and the roster.
func unguarded(config chaos.Config) chaos.Config {
	config.Driver, config.Unguarded = unguardedDriver, true
	return config
}

func within(wait time.Duration, request chaos.Request) chaos.Request {
	request.Wait = wait
	return request
}

// patience is how long a free lock may take to be granted: an expiry, a restart
// guard, and a reconnect or a promotion.
func patience(s *chaos.Stage) time.Duration { return 2*s.TTL() + 4*time.Second }

// masters returns how many nodes a lock is kept on. They are the first of the stage.
func masters(s *chaos.Stage) int {
	if s.Sentinel() {
		return 1
	}
	return len(s.Nodes())
}

func majority(n int) int { return n/2 + 1 }

// span returns the nodes from first up to, but not including, end.
func span(first, end int) (nodes []int) {
	for i := first; i < end; i++ {
		nodes = append(nodes, i)
	}
	return nodes
}

// beat is long enough for a step to be seen on a timeline, and short beside the TTL.
func beat(s *chaos.Stage) {
	longest := 250 * time.Millisecond
	if s.Narrated() { // An audience needs longer.
		longest = time.Second
	}
	s.Sleep(min(s.TTL()/5, longest))
}

// settle waits until the key is on every node in reach, and not just on the first
// majority that answered.
func settle(s *chaos.Stage) { s.Sleep(min(s.TTL()/2, 500*time.Millisecond)) }

// begin has A take the lock and read the stock, so that its write is still to come.
func begin(s *chaos.Stage, request chaos.Request) *chaos.Job {
	holder := s.Clients[0].Lock(request)
	holder.Read()
	settle(s)
	return holder
}

// sellSlowly is a whole job. It reports whether it was granted the lock.
func sellSlowly(s *chaos.Stage, job *chaos.Job) bool {
	if !job.Granted() {
		return false
	}
	job.Read()
	beat(s)
	job.Write()
	job.Unlock()
	return true
}

// demand has a client ask for the lock, which is a stall unless somebody gets it in
// time. The channel is closed once the job has its answer.
func demand(s *chaos.Stage, client *chaos.Client, wait time.Duration) (*chaos.Job, <-chan struct{}) {
	if s.Narrated() { // A presenter may keep the lock held for any time.
		wait = 0
	}
	endCalm := s.Calm(stock.Names...)
	job, answered := client.Ask(within(wait, stock)), make(chan struct{})
	s.Go(func() {
		defer close(answered)
		job.Granted()
		endCalm()
	})
	return job, answered
}

// serve demands the lock for a client, which then sells. It reports whether it was granted.
func serve(s *chaos.Stage, client *chaos.Client) bool {
	job, answered := demand(s, client, patience(s))
	<-answered
	return sellSlowly(s, job)
}

// intrusion is B asking for the lock while A is between its read and its write.
type intrusion struct {
	holder   *chaos.Job
	work     time.Duration // how long A works on if B is kept out
	careless bool          // A writes without a look at its lease
	heal     chaos.Undo    // if set, ends A's fault, which could hold up its unlock
}

func (i intrusion) play(s *chaos.Stage) {
	rival, answered := demand(s, s.Clients[1], i.work+patience(s))
	select {
	case <-time.After(i.work):
		s.Say("B is kept out. A finishes its job and unlocks, and then it is B's turn.")
		i.write()
		i.unlock()
		<-answered
		sellSlowly(s, rival)
		return
	case <-answered:
	}
	rival.Read()
	beat(s)
	rival.Write()
	beat(s)
	switch valid := i.holder.Valid(); {
	case valid: // No wait here, since A's lease is running down.
		s.Note("B has the lock and has sold. A believes that it has the lock too, and writes.")
		i.write()
		s.Say("A and B have both held the lock at once. Now they unlock.")
	case i.careless:
		s.Say("A's lease has ended and B has sold. A does not look at its lease, and writes.")
		i.write()
	default:
		s.Say("A's lease ended before B's began. A sees that, and does not write.")
	}
	rival.Unlock()
	i.unlock()
}

func (i intrusion) write() {
	if i.careless || i.holder.Valid() {
		i.holder.Write()
	}
}

func (i intrusion) unlock() {
	if i.heal != nil {
		i.heal()
	}
	i.holder.Unlock()
}

// leasesOf returns a client's leases, in the order of their grants.
func leasesOf(h history.History, client string) []history.Lease {
	return slices.DeleteFunc(slices.Clone(h.Leases), func(lease history.Lease) bool { return lease.Client != client })
}

func refusedWrites(h history.History) (n int) {
	for _, access := range h.Accesses {
		if access.Write && access.Refused {
			n++
		}
	}
	return n
}

func ms(d time.Duration) time.Duration { return d.Round(time.Millisecond) }
