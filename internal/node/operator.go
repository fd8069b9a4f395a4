package node

import (
	"context"
	"errors"
	"os"
	"sync"
)

// An operator is the connection for the calls that only read or administer. It is
// opened on first use, so that a long scan never holds up a renewal.
type operator struct {
	slots chan struct{} // one for each call under way

	mu   sync.Mutex
	link *link // nil until first use, and after it has broken
}

// A link is one of the operator's connections, from its dial on.
type link struct {
	ready chan struct{} // closed once conn or err is set
	conn  Conn
	err   error
	close context.CancelFunc
}

// Operate runs work on the operator's connection, beside any other such calls. If ctx
// ends first, work goes on in the background and its result is dropped.
func Operate[T any](ctx context.Context, n *Node, work func(Conn) (T, error)) (result T, err error) {
	for {
		select {
		case n.operator.slots <- struct{}{}:
		case <-ctx.Done():
			return result, context.Cause(ctx)
		}
		var outcome T
		done := make(chan error, 1)
		reused := n.operate(done, func(conn Conn) (err error) {
			outcome, err = work(conn)
			return err
		})
		select {
		case err = <-done:
		case <-ctx.Done():
			return result, context.Cause(ctx)
		}
		// An idle connection may have been reset long ago.
		if !reused || !Broken(err) || errors.Is(err, os.ErrDeadlineExceeded) {
			return outcome, err
		}
	}
}

// operate starts work, and reports whether its connection was open already.
func (n *Node) operate(done chan<- error, work func(Conn) error) (reused bool) {
	o := &n.operator
	o.mu.Lock()
	defer o.mu.Unlock()
	if n.alive.Err() != nil {
		<-o.slots
		done <- ErrClosed
		return false
	}
	if o.link == nil {
		o.link = n.dialOperator()
	} else {
		select {
		case <-o.link.ready:
			reused = true
		default:
		}
	}
	l := o.link
	n.running.Go(func() {
		<-l.ready
		err := l.err
		if err == nil {
			err = work(l.conn)
		}
		if l.err != nil || Broken(err) {
			o.drop(l)
		}
		<-o.slots
		done <- err
	})
	return reused
}

func (n *Node) dialOperator() *link {
	ctx, cancel := context.WithCancel(n.alive)
	l := &link{ready: make(chan struct{}), close: cancel}
	n.running.Go(func() {
		l.conn, l.err = n.config.Transport.Connect(ctx)
		close(l.ready)
		if l.err == nil {
			<-ctx.Done()
			l.conn.Close()
		}
	})
	return l
}

func (o *operator) drop(l *link) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if l.close(); o.link == l {
		o.link = nil
	}
}
