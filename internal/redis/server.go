package redis

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/quorumlock/quorumlock/internal/node"
)

// listenerPing is how often an idle subscriber checks that its peer is there.
const listenerPing = 10 * time.Second

// A Server is the node.Transport to a real node: one server, the master that some
// Sentinels name, or the master of one hash slot in a cluster.
type Server struct {
	*Endpoint
	address Address
	// peers are the Sentinels, or the members of the cluster, that are known so far.
	peers peers
}

// A master is a connection to the server that stands for a node at present.
type master struct {
	*conn
	dialect Dialect
	// mandate is nil unless Sentinels have named the server.
	mandate *mandate
}

// NewServer does not connect.
func NewServer(address Address, policy Policy) *Server {
	return &Server{Endpoint: NewEndpoint(policy, address.callTimeout), address: address, peers: peers{listed: address.listed()}}
}

// Connect implements node.Transport.
func (s *Server) Connect(ctx context.Context) (node.Conn, error) {
	find := s.findDirectly
	if s.address.masterSet != "" {
		find = s.findBySentinels
	}
	m, err := find(ctx)
	if err != nil {
		return nil, err
	}
	m.dialect.Database = s.address.database
	m.stall.mu.Lock()
	m.stall.suspect = func(stillStalled func() bool) { s.probe(m.conn, stillStalled) }
	m.stall.mu.Unlock()
	m.stall.setPeriod(s.address.callTimeout / stallChecks)
	if m.mandate != nil {
		return connection{s.Open(m.mandate, m.dialect), m}, nil
	}
	return connection{s.Open(m.conn, m.dialect), m}, nil
}

// A connection remembers its server, which is where its messages must come from.
type connection struct {
	node.Conn
	master *master
}

// probe tells a connection that has died silently from a server that has. It ends the
// first with an error that has its calls sent again (P13), and leaves the second to time out.
func (s *Server) probe(c *conn, stillStalled func() bool) {
	fresh, err := open(c.alive, c.address)
	if err != nil {
		return
	}
	fresh.Close()
	// A server that has just woken up answers both, in either order.
	select {
	case <-time.After(s.address.callTimeout / stallChecks / 2):
	case <-c.alive.Done():
	}
	if stillStalled() {
		c.end(errSilent)
	}
}

// Listen implements node.Transport. It never unsubscribes: rueidis panics if the PING
// that it sends after UNSUBSCRIBE is answered with MISCONF.
func (s *Server) Listen(ctx context.Context, beside node.Conn, subscription node.Subscription) error {
	m := beside.(connection).master
	c, err := open(ctx, m.address, func(options *rueidis.ClientOption) {
		options.AlwaysPipelining = true // Its reader is what notices that the socket has closed.
		options.Dialer.KeepAlive, options.ConnWriteTimeout = listenerPing, listenerPing
		options.RingScaleEachConn, options.ReadBufferEachConn, options.WriteBufferEachConn = 2, 4<<10, 4<<10
	})
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.end(errClosed) })()
	// An idle node learns of a new master by the end of its messages.
	defer context.AfterFunc(m.alive, func() { c.end(errClosed) })()
	select {
	case <-subscription.Wanted:
	case <-c.alive.Done():
		return errClosed
	}

	c.dials.Add(1) // Under RESP2, rueidis subscribes on a second socket.
	var ready atomic.Bool
	subscribed := rueidis.WithOnSubscriptionHook(c.alive, func(rueidis.PubSubSubscription) {
		ready.Store(true)
		subscription.Ready()
	})
	subscribe := c.client.B().Subscribe().Channel(m.dialect.Channel(subscription.Client)).Build()
	err = c.client.Receive(subscribed, subscribe, func(published rueidis.PubSubMessage) {
		message := s.Message(m.dialect, published.Message)
		if m.mandate != nil && !m.mandate.holds() {
			message.Answer = node.Answer{} // What is left is a hint to ask again.
		}
		subscription.Deliver(message)
	})
	if text, refused := errors.AsType[ServerError](c.translate(err)); refused {
		return s.explain(text)
	}
	if c.noHello && !ready.Load() {
		return new(permanent("it hangs up on SUBSCRIBE", ""))
	}
	return errClosed
}
