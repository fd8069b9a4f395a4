package node

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"time"
)

// smallBatch is the size below which a call's own cost outweighs that of its operations.
const smallBatch = 16

// A session is the life of one connection. The node's lock guards its counters.
type session struct {
	conn    Conn
	fail    context.CancelCauseFunc
	running sync.WaitGroup

	senders int
	calls   int  // under way
	failed  bool // no more calls may start
	refused bool // the last call failed as a whole
	used    bool // operations were sent since the last heartbeat
	full    bool // the last batch left operations behind
	touch   bool // send a batch even if it is empty
}

// Submit queues ops, in order and together. It does not block.
func (n *Node) Submit(ops ...*Op) {
	type verdict struct {
		op     *Op
		status Status
		err    error
	}
	verdicts := make([]verdict, 0, 4)

	n.mu.Lock()
	for _, op := range ops {
		switch {
		case n.outbox.needless(op):
			verdicts = append(verdicts, verdict{op: op, status: Unsent})
		case n.phase == closed || (n.phase == down && !op.Redials):
			n.outbox.save(op)
			verdicts = append(verdicts, verdict{op: op, err: n.err})
		default:
			n.hurry()
			if err := n.outbox.add(op); err != nil {
				verdicts = append(verdicts, verdict{op: op, err: err})
			}
		}
	}
	n.mu.Unlock()

	if len(verdicts) < len(ops) {
		n.work.Signal()
	}
	for _, v := range verdicts {
		n.answer(v.op, Answer{Status: v.status, Err: v.err})
	}
}

func (n *Node) answer(op *Op, answer Answer) {
	if op.Sink != nil {
		op.Sink.Answer(n.config.Index, answer)
	}
}

func (n *Node) addSender(s *session) {
	s.senders++
	s.running.Go(func() { n.send(s) })
}

// send makes one call after another, each with all that is waiting. A near node
// has one sender; a far one gets as many as its window, so that little waits out a round trip.
func (n *Node) send(s *session) {
	var (
		batch, unsent []queuedOp
		ops           []*Op
		answers       []Answer
		more          bool
	)
	for {
		if batch, unsent, more = n.next(s, batch[:0], unsent[:0], len(batch) > 1); !more {
			return
		}
		ops, answers = ops[:0], answers[:0]
		for _, p := range batch {
			ops, answers = append(ops, p.op), append(answers, Answer{})
		}
		for _, p := range unsent {
			n.answer(p.op, Answer{Status: Unsent})
		}
		var stamp Stamp
		var err error
		if isCall(batch, unsent) {
			stamp, err = n.call(s.conn, ops, answers)
		}
		n.record(s, batch, answers, err)
		for i, p := range batch {
			if p.op != nil {
				answers[i].Stamp = stamp
				n.answer(p.op, answers[i])
			}
		}
		clear(batch)
		clear(unsent)
		clear(ops)
	}
}

// next waits for work and counts it as a call. It reports false when the sender is to end.
// After a crowded batch it first lets the callers that are ready to run join a small one.
func (n *Node) next(s *session, batch, unsent []queuedOp, crowded bool) (_, _ []queuedOp, _ bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.session == s && !s.failed {
		if waiting := n.outbox.len(); crowded && waiting > 0 && waiting < smallBatch {
			crowded = false
			n.mu.Unlock()
			runtime.Gosched()
			n.mu.Lock()
			continue
		}
		most := n.timing.window(true)
		if s.senders > most {
			// The window has shrunk. Another sender takes this one's work, or leaves too.
			s.senders--
			n.work.Signal()
			break
		}
		if s.calls+n.borrowers < n.window(s) {
			batch, unsent = n.outbox.pack(batch, unsent)
			if len(batch)+len(unsent) > 0 || s.touch {
				s.touch = s.touch && !isCall(batch, unsent)
				s.used, s.full = len(batch) > 0, n.outbox.len() > 0
				if s.calls++; s.calls == s.senders && s.calls < most {
					n.addSender(s)
				} else if s.calls < most && s.full {
					n.work.Signal()
				}
				return batch, unsent, true
			}
		}
		n.work.Wait()
	}
	return nil, nil, false
}

// window is how many calls s may have under way. A slow node gets more while urgent
// operations wait, or the last batch was full.
func (n *Node) window(s *session) int {
	return n.timing.window(s.full || len(n.outbox.urgent) > 0)
}

// isCall reports whether a turn of a sender reaches the server. One with no
// operations at all is a touch.
func isCall(batch, unsent []queuedOp) bool {
	return len(batch) > 0 || len(unsent) == 0
}

func (n *Node) call(conn Conn, ops []*Op, answers []Answer) (Stamp, error) {
	sent := time.Now()
	stamp, err := conn.Run(ops, answers, n.timing.clock(sent))
	if stamp.Standing != nil {
		n.timing.record(sent, time.UnixMicro(stamp.Now), time.Now())
	}
	if stamp.Standing != nil || (err != nil && !Broken(err)) {
		n.report(Health{Stamp: stamp, Err: err})
	}
	return stamp, err
}

// Borrow runs work on the connection that the locks use, in the place of one call.
// If there is none, it waits for the outcome of a dial.
func (n *Node) Borrow(ctx context.Context, work func(Conn) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hurry()
	n.borrowers++
	failures := n.failures
	free := func() bool { return n.session != nil && !n.session.failed && n.session.calls < n.window(n.session) }
	n.await(ctx, func() bool { return free() || n.failures != failures || n.phase == closed })
	n.borrowers--
	defer n.work.Signal()
	s := n.session
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !free():
		return n.err
	}
	s.calls++
	n.mu.Unlock()
	err := work(s.conn)
	n.mu.Lock()
	s.touch = true // The work may have changed the node's standing.
	n.finish(s, err)
	return err
}

// finish records the end of a call.
func (n *Node) finish(s *session, err error) {
	if Broken(err) {
		s.failed = true
		s.fail(err)
	}
	s.calls--
	n.changed.Broadcast()
}

// record notes what a call says of each claim. It takes out of batch what is to
// be sent again: operations are idempotent, so a reset connection is worth one retry.
func (n *Node) record(s *session, batch []queuedOp, answers []Answer, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	retry := Broken(err) && !errors.Is(err, os.ErrDeadlineExceeded)
	var again []queuedOp
	for i, p := range batch {
		if p.op.Kind.Takes() {
			p.op.Claim.flying.And(^n.bit)
		}
		switch {
		case err == nil:
			n.note(p, &answers[i])
		case retry && !p.resent:
			again, batch[i].op = append(again, queuedOp{op: p.op, resent: true}), nil
			continue
		default:
			if p.first && !Broken(err) {
				p.op.Claim.sent.And(^n.bit)
			}
			n.outbox.save(p.op)
			answers[i] = Answer{Err: err}
		}
		n.outbox.count(p.op, -1)
	}
	n.outbox.resume()
	n.outbox.resend(again)
	if err == nil && s.refused {
		n.outbox.resendSaved()
	}
	s.refused = err != nil
	n.finish(s, err)
}

func (n *Node) note(p queuedOp, answer *Answer) {
	claim := p.op.Claim
	switch {
	case p.op.Kind == Release && answer.Status == Failed:
		if claim.held.Load()&n.bit != 0 && !Permanent(answer.Err) {
			n.outbox.save(p.op)
		}
	case p.op.Kind == Release:
		// Gone is news only from a node that had the lock before this release ran.
		if answer.Status == Gone && p.resent && p.op.TTL == 0 {
			answer.Status = Done
		} else if answer.Status == Gone && claim.held.Load()&n.bit == 0 {
			answer.Status = Unsent
		}
	case answer.Status == Done:
		claim.held.Or(n.bit)
	case answer.Status == Gone:
		claim.held.And(^n.bit)
	case answer.Refused() && !answer.Placed && p.first:
		claim.sent.And(^n.bit)
	}
}
