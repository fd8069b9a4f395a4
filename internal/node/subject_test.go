package node_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/internal/node"
)

// listener is the one client that hears wake-ups. Its places are "c:1", "c:2" and so on.
const listener = "c"

// A subject is an empty, initialised server with a client connected to it.
type subject struct {
	*require.Assertions
	server
	t     *testing.T
	conn  node.Conn
	wakes chan string
	// together makes run send its steps as one batch.
	together bool

	epoch  int64
	tokens map[int64]bool // that were sent, and so must come back exactly
	stamp  node.Stamp     // of the last call
}

func newSubject(t *testing.T, on server) *subject {
	t.Helper()
	s := &subject{
		Assertions: require.New(t), server: on, t: t, wakes: make(chan string, 1024),
		epoch: time.Now().UnixMicro(), tokens: map[int64]bool{},
	}
	s.flush()
	s.init()
	s.connect(policy)
	s.listen()
	return s
}

func (s *subject) connect(p node.Policy) {
	conn, err := s.transport(p).Connect(s.t.Context())
	s.NoError(err)
	s.t.Cleanup(conn.Close)
	s.conn = conn
}

func (s *subject) listen() {
	wanted := make(chan struct{})
	close(wanted)
	starting, started := context.WithCancelCause(s.t.Context())
	var listening sync.WaitGroup
	s.t.Cleanup(listening.Wait)
	listening.Go(func() {
		started(s.transport(policy).Listen(s.t.Context(), node.Subscription{
			Client: listener, Wanted: wanted, Ready: func() { started(nil) }, Wake: func(place string) { s.wakes <- place },
		}))
	})
	<-starting.Done()
	s.Equal(context.Canceled, context.Cause(starting))
}

// send runs steps in one call, and returns the answers as step_test.go writes them.
func (s *subject) send(steps ...step) []node.Answer {
	s.t.Helper()
	ops, answers := make([]*node.Op, len(steps)), make([]node.Answer, len(steps))
	for i, step := range steps {
		s.tokens[step.Token] = true
		step.Token += s.epoch
		ops[i] = &step.Op
	}
	var err error
	s.stamp, err = s.conn.Run(ops, answers)
	s.NoError(err)
	for i := range answers {
		a := &answers[i]
		a.Left = a.Left.Round(hour)
		if ops[i].Kind != node.Take || a.Status != node.Done {
			a.Floor = 0
		} else if a.Floor -= s.epoch; !s.tokens[a.Floor] {
			a.Floor = (time.Duration(a.Floor) * time.Microsecond).Round(hour).Microseconds()
		}
	}
	return answers
}

// batch requires the answers of steps that are sent in one call.
func (s *subject) batch(steps ...step) {
	s.t.Helper()
	for i, got := range s.send(steps...) {
		s.Equal(steps[i].want, got, "%s by %s of %q", steps[i].Kind, steps[i].Claim.Owner, steps[i].Claim.Keys)
	}
}

// run requires the answers of steps, however they are divided among calls.
func (s *subject) run(steps ...step) {
	s.t.Helper()
	if s.together {
		s.batch(steps...)
		return
	}
	for _, step := range steps {
		s.batch(step)
	}
}

// holds requires that key has exactly these owners, and lasts for ttl.
func (s *subject) holds(key string, ttl time.Duration, owners ...string) {
	s.t.Helper()
	got, left := s.owners(key)
	s.Equal(owners, got, "owners of %q", key)
	s.Equal(ttl, left.Round(hour), "TTL of %q", key)
}

func (s *subject) free(key string) {
	s.t.Helper()
	s.holds(key, 0)
}

// woken returns the wake-ups since the last call. Messages come in order, so one
// of its own shows that no more are on the way.
func (s *subject) woken() (places []string) {
	const end = "end"
	s.publish(listener, end)
	for {
		select {
		case place := <-s.wakes:
			if place == end {
				return places
			}
			places = append(places, place)
		case <-time.After(time.Minute):
			s.FailNow("the listener is deaf")
		}
	}
}

func (s *subject) woke(places ...string) {
	s.t.Helper()
	s.Equal(places, s.woken(), "wake-ups")
}

// instant is a TTL that lapse outlasts.
const instant = time.Millisecond

func lapse() { time.Sleep(5 * instant) }
