package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	bufferSize = 32 << 10
	// ringScale leaves room for maxCalls, since a full ring blocks for good.
	ringScale = 7
	// listenerPing is how often an idle subscriber checks that its peer is there.
	listenerPing = 10 * time.Second
	wakeChannel  = Reserved + "wake:"
)

// Redis is the Transport to a real server, and the operator's way in.
type Redis struct {
	address Address
	policy  Policy
	admin   chan *conn // holds the operator's connection, or nil, while that is idle
}

// NewRedis does not connect.
func NewRedis(address Address, policy Policy) *Redis {
	r := &Redis{address: address, policy: policy, admin: make(chan *conn, 1)}
	r.admin <- nil
	return r
}

// A conn pins a rueidis client to one socket. Left to itself, rueidis would redial
// silently, and hide that releases were lost.
type conn struct {
	*Redis
	socket  net.Conn
	client  rueidis.Client
	expired atomic.Bool
	closing sync.Once
	encoder *encoder
}

var errOneSocket = errors.New("connection is closed")

// Connect implements Transport.
func (r *Redis) Connect(ctx context.Context) (Conn, error) {
	c, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (r *Redis) open(ctx context.Context) (*conn, error) {
	c, options, err := r.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, c.interrupt)()
	if c.client, err = rueidis.NewClient(options); err != nil {
		c.Close()
		return nil, c.translate(err)
	}
	return c, nil
}

// dial opens a socket, and returns the options that make rueidis use it.
func (r *Redis) dial(ctx context.Context) (*conn, rueidis.ClientOption, error) {
	plain := &net.Dialer{Timeout: r.address.dialTimeout}
	dial := plain.DialContext
	if r.address.TLS != nil {
		dial = (&tls.Dialer{NetDialer: plain, Config: r.address.TLS}).DialContext
	}
	socket, err := dial(ctx, r.address.Network, r.address.Name)
	if err != nil {
		return nil, rueidis.ClientOption{}, r.translate(err)
	}
	var used atomic.Bool
	return &conn{Redis: r, socket: socket, encoder: newEncoder(r.policy)}, rueidis.ClientOption{
		InitAddress: []string{r.address.Name},
		DialCtxFn: func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errOneSocket
			}
			return socket, nil
		},
		Username: r.address.Username, Password: r.address.Password,
		SelectDB: r.address.database, ClientName: r.address.clientName,
		ForceSingleClient: true, DisableCache: true, DisableRetry: true,
		ClientSetInfo: rueidis.DisableClientSetInfo, PipelineMultiplex: -1,
		RingScaleEachConn: ringScale, ReadBufferEachConn: bufferSize, WriteBufferEachConn: bufferSize,
		// With no pings or deadlines of its own, rueidis lets a lone caller write and
		// read on its own goroutine. conn.do does the timing out.
		Dialer:           net.Dialer{Timeout: r.address.callTimeout, KeepAlive: -1},
		ConnWriteTimeout: -1,
	}, nil
}

// interrupt fails every call at once. Closing a TLS connection, or the rueidis
// client, would first wait on a frozen peer.
func (c *conn) interrupt() {
	socket := c.socket
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close()
}

func (c *conn) expire() {
	c.expired.Store(true)
	c.interrupt()
}

// Close implements Conn.
func (c *conn) Close() {
	c.closing.Do(func() {
		c.interrupt()
		if c.client != nil {
			c.client.Close()
		}
	})
}

func (c *conn) do(command rueidis.Completed) (rueidis.RedisMessage, error) {
	defer time.AfterFunc(c.address.callTimeout, c.expire).Stop()
	reply, err := c.client.Do(context.Background(), command).ToMessage()
	if broken(c.translate(err)) && c.expired.Load() {
		err = os.ErrDeadlineExceeded
	}
	return reply, c.translate(err)
}

// translate is the one way out for errors from the network or the server.
func (r *Redis) translate(err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := rueidis.IsRedisErr(err); ok {
		return r.refusal(refusal.Error())
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &RefusedError{err.Error(), "trust the node's certificate authority, and use the name on its certificate", true}
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "remote error" {
		return &RefusedError{err.Error(), "give a client certificate that the node trusts", true}
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("no answer in time: %w", os.ErrDeadlineExceeded)
	}
	return err
}

func (r *Redis) refusal(text string) error {
	refusal := explain(text, r.policy)
	// A server may echo the arguments of a login that it did not understand.
	if r.address.Password != "" && refusal.Cause == text {
		refusal.Cause = strings.ReplaceAll(text, r.address.Password, "[password]")
	}
	return refusal
}

// Listen implements Transport. It never unsubscribes: rueidis panics if the PING
// that it sends after UNSUBSCRIBE is answered with MISCONF.
func (r *Redis) Listen(ctx context.Context, subscription Subscription) error {
	c, options, err := r.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, c.interrupt)()

	// Only a dedicated client has hooks. NewClient's own dial is refused, so that
	// the socket is left for it.
	handOver, dedicating := options.DialCtxFn, false
	options.DialCtxFn = func(ctx context.Context, name string, d *net.Dialer, t *tls.Config) (net.Conn, error) {
		if !dedicating {
			return nil, errOneSocket
		}
		return handOver(ctx, name, d, t)
	}
	options.Dialer.KeepAlive, options.ConnWriteTimeout = listenerPing, r.address.callTimeout
	options.RingScaleEachConn, options.ReadBufferEachConn, options.WriteBufferEachConn = 2, 4<<10, 1<<10
	c.client, _ = rueidis.NewClient(options)
	dedicating = true
	listener, _ := c.client.Dedicate()
	defer listener.Close()
	defer c.interrupt()

	ended := listener.SetPubSubHooks(rueidis.PubSubHooks{
		OnMessage: func(m rueidis.PubSubMessage) { subscription.Wake(m.Message) },
	})
	select {
	case <-subscription.Wanted:
		subscribe := listener.B().Subscribe().Channel(wakeChannel + subscription.Client).Build()
		if err := listener.Do(ctx, subscribe).Error(); err != nil {
			return r.translate(err)
		}
		subscription.Ready()
		err = <-ended
	case err = <-ended:
	}
	if errors.Is(err, errOneSocket) { // rueidis wanted a second socket
		return &RefusedError{Cause: "it does not speak RESP3", Permanent: true}
	}
	return errors.Join(errOneSocket, err)
}
