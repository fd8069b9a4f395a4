package redis_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/redis"
)

// listener is the one client that hears messages.
const listener = "c"

// A subject is an empty server with a client connected to it.
type subject struct {
	*require.Assertions
	server
	t        *testing.T
	client   node.Transport
	conn     node.Conn
	messages chan node.Message
	// together makes run send as many steps as it can in one batch.
	together bool

	epoch int64
	stamp node.Stamp // of the last call that had one
}

func newSubject(t *testing.T, on server) *subject {
	t.Helper()
	s := &subject{Assertions: require.New(t), server: on, t: t, messages: make(chan node.Message, 1024), epoch: time.Now().UnixMicro()}
	s.flush()
	s.connect(policy)
	s.batch()
	s.listen()
	return s
}

// connect replaces the client with a new one.
func (s *subject) connect(p redis.Policy) {
	s.client = s.transport(p)
	s.reconnect()
}

func (s *subject) reconnect() {
	conn, err := s.client.Connect(s.t.Context())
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
	client, conn := s.client, s.conn
	listening.Go(func() {
		started(client.Listen(s.t.Context(), conn, node.Subscription{
			Client: listener, Wanted: wanted, Ready: func() { started(nil) }, Deliver: func(m node.Message) { s.messages <- m },
		}))
	})
	<-starting.Done()
	s.Equal(context.Canceled, context.Cause(starting))
}

func (s *subject) outcomeOf(a node.Answer) outcome {
	s.NoError(a.Err)
	o := outcome{status: a.Status}
	if a.Token > 1 {
		o.token = a.Token - s.epoch
	}
	if a.Obstacle != nil {
		o.blocker, o.left, o.detail, o.behind, o.placed = a.Blocker, a.Left.Round(hour), a.Permits, a.Behind, a.Placed
		if a.Offered {
			o.detail = a.Offer + 1
		}
	}
	return o
}

// batch requires the outcomes of steps that are sent in one call.
func (s *subject) batch(steps ...step) {
	s.t.Helper()
	ops, answers := make([]*node.Op, len(steps)), make([]node.Answer, len(steps))
	for i, step := range steps {
		step.Token += s.epoch
		ops[i] = &step.Op
	}
	stamp, err := s.conn.Run(ops, answers, time.Time{})
	if s.NoError(err); stamp.Standing != nil {
		s.stamp = stamp
	}
	for i, step := range steps {
		s.Equal(step.want, s.outcomeOf(answers[i]), "%s by %s of %q", step.Kind, step.Claim.Owner, step.Claim.Keys)
	}
}

// run requires the outcomes of steps, however they are divided among calls. A batch
// keeps its order only among operations of one kind.
func (s *subject) run(steps ...step) {
	s.t.Helper()
	for len(steps) > 0 {
		n := 1
		for s.together && n < len(steps) && steps[n].Terms == steps[0].Terms && len(steps[n].Claim.Keys) == len(steps[0].Claim.Keys) {
			n++
		}
		s.batch(steps[:n]...)
		steps = steps[n:]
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

func grant(owner string, token int64) string { return fmt.Sprint(owner, " has ", token) }
func offer(owner string, permit int) string  { return fmt.Sprint(owner, " may have ", permit) }

// told requires the messages since the last call. They come in order, so one of its own
// shows that no more are on the way.
func (s *subject) told(want ...string) {
	s.t.Helper()
	const end = "end"
	s.publish(listener, end)
	for got := []string(nil); ; {
		select {
		case m := <-s.messages:
			switch {
			case m.Owner == end:
				s.Equal(want, got, "messages")
				return
			case m.Answer.Status == node.Done:
				got = append(got, grant(m.Owner, m.Answer.Token-s.epoch))
			case m.Answer.Refused():
				got = append(got, offer(m.Owner, m.Answer.Offer))
			default:
				got = append(got, m.Owner+m.Changed)
			}
		case <-time.After(time.Minute):
			s.FailNow("the listener is deaf")
		}
	}
}

// votesIn is how long the node is young, as of its last stamp.
func (s *subject) votesIn() time.Duration {
	return (time.Duration(max(s.stamp.VotesFrom-s.stamp.Now, 0)) * time.Microsecond).Round(hour)
}

// instant is a TTL that lapse outlasts.
const instant = time.Millisecond

func lapse() { time.Sleep(5 * instant) }
