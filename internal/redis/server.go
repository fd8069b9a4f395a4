package redis

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"

	"github.com/quorumlock/quorumlock/internal/node"
)

// listenerPing is how often an idle subscriber checks that its peer is there.
const listenerPing = 10 * time.Second

// A Server is the node.Transport to a real server.
type Server struct {
	*Endpoint
	address Address
}

// NewServer does not connect.
func NewServer(address Address, policy Policy) *Server {
	return &Server{Endpoint: NewEndpoint(policy, address.callTimeout), address: address}
}

func (s *Server) dialect() Dialect {
	return Dialect{Database: s.address.database}
}

// Connect implements node.Transport.
func (s *Server) Connect(ctx context.Context) (node.Conn, error) {
	c, err := open(ctx, s.address, func(*conn, *rueidis.ClientOption) {})
	if err != nil {
		return nil, err
	}
	c.stall.mu.Lock()
	c.stall.suspect = func(stillStalled func() bool) { s.probe(c, stillStalled) }
	c.stall.mu.Unlock()
	c.stall.setPeriod(s.address.callTimeout / stallChecks)
	return s.Open(c, s.dialect()), nil
}

// probe tells a connection that has died silently from a server that has. It ends the
// first with an error that has its calls sent again (P13), and leaves the second to time out.
func (s *Server) probe(c *conn, stillStalled func() bool) {
	fresh, err := open(c.alive, s.address, func(*conn, *rueidis.ClientOption) {})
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
func (s *Server) Listen(ctx context.Context, subscription node.Subscription) error {
	c, err := open(ctx, s.address, func(c *conn, options *rueidis.ClientOption) {
		options.AlwaysPipelining = true // Its reader is what notices that the socket has closed.
		options.Dialer.KeepAlive, options.ConnWriteTimeout = listenerPing, listenerPing
		options.RingScaleEachConn, options.ReadBufferEachConn, options.WriteBufferEachConn = 2, 4<<10, 1<<10
	})
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.end(errClosed) })()
	select {
	case <-subscription.Wanted:
	case <-c.alive.Done():
		return errClosed
	}

	c.dials.Add(1) // Under RESP2, rueidis subscribes on a second socket.
	dialect := s.dialect()
	subscribed := rueidis.WithOnSubscriptionHook(c.alive, func(rueidis.PubSubSubscription) { subscription.Ready() })
	subscribe := c.client.B().Subscribe().Channel(dialect.Channel(subscription.Client)).Build()
	err = c.client.Receive(subscribed, subscribe, func(m rueidis.PubSubMessage) {
		subscription.Deliver(s.Message(dialect, m.Message))
	})
	if text, refused := errors.AsType[ServerError](c.translate(err)); refused {
		return s.explain(text)
	}
	return errClosed
}
