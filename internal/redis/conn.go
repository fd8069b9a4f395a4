package redis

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

	"github.com/redis/rueidis"
)

const (
	bufferSize = 32 << 10
	// ringScale leaves room for all the calls that a node may have under way, since a
	// full ring blocks for good.
	ringScale = 7
)

var (
	errClosed  = errors.New("connection is closed")
	errTimeout = fmt.Errorf("no answer in time: %w", os.ErrDeadlineExceeded)
	errSilent  = errors.New("the connection has died, though the server answers on a new one")
)

// A conn pins a rueidis client to the sockets that it dials at first. Left to itself,
// rueidis would redial silently, and hide that releases were lost.
type conn struct {
	address Address
	client  rueidis.Client
	stall   stallWatch
	closing sync.Once

	// alive ends, with the reason, when any socket is closed.
	alive context.Context
	end   context.CancelCauseFunc
	// dials is how many more sockets rueidis may have.
	dials atomic.Int32
}

// open connects and logs in. adjust may change how rueidis is set up.
func open(ctx context.Context, address Address, adjust func(*conn, *rueidis.ClientOption)) (*conn, error) {
	c := &conn{address: address}
	c.alive, c.end = context.WithCancelCause(context.Background())
	c.dials.Store(1)
	c.stall.period = address.dialTimeout / stallChecks
	c.stall.expire = func() { c.end(errTimeout) }
	options := rueidis.ClientOption{
		InitAddress: []string{address.Name}, DialCtxFn: c.dial,
		Username: address.Username, Password: address.Password,
		SelectDB: address.database, ClientName: address.clientName,
		ForceSingleClient: true, DisableCache: true, DisableRetry: true,
		ClientSetInfo: rueidis.DisableClientSetInfo, PipelineMultiplex: -1,
		RingScaleEachConn: ringScale, ReadBufferEachConn: bufferSize, WriteBufferEachConn: bufferSize,
		// With no pings or deadlines of its own, rueidis lets a lone caller write and
		// read on its own goroutine. The stall watch does the timing out.
		Dialer:           net.Dialer{Timeout: never, KeepAlive: -1},
		ConnWriteTimeout: -1,
	}
	adjust(c, &options)

	defer context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })()
	c.stall.begin()
	client, err := rueidis.NewClient(options)
	c.stall.finish()
	if c.client = client; err != nil {
		err = c.translate(err)
		c.Close()
		if text, ok := errors.AsType[ServerError](err); ok {
			return nil, explainLogin(text)
		}
		return nil, err
	}
	return c, nil
}

func (c *conn) dial(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
	if c.dials.Add(-1) < 0 {
		return nil, errClosed
	}
	plain, err := c.address.dial(c.alive)
	if err != nil {
		return nil, err
	}
	c.stall.progress()
	// Closing a TLS connection, or the rueidis client, would first wait on a frozen peer.
	context.AfterFunc(c.alive, func() {
		// A reset makes the kernel drop what is unsent, which it would otherwise still deliver.
		if tcp, ok := plain.(*net.TCPConn); ok && c.stall.waiting() {
			_ = tcp.SetLinger(0)
		}
		_ = plain.Close()
	})
	s := &socket{Conn: plain, end: c.end}
	if c.address.TLS == nil {
		return s, nil
	}
	secure := tls.Client(s, c.address.tlsConfig())
	if err := secure.HandshakeContext(c.alive); err != nil {
		return nil, err
	}
	c.stall.progress()
	return secure, nil
}

// A socket ends its conn when rueidis closes it, which it does on any error.
type socket struct {
	net.Conn
	end context.CancelCauseFunc
}

func (s *socket) Close() error {
	s.end(errClosed)
	return s.Conn.Close()
}

// Close implements Wire.
func (c *conn) Close() {
	c.closing.Do(func() {
		c.end(errClosed)
		if c.client != nil {
			c.client.Close()
		}
		c.stall.stop()
	})
}

// Eval implements Wire. It sends the source if the server has not cached it. The call
// is not over until then, so nothing that waits for it can overtake the second try.
func (c *conn) Eval(script *Script, args []string) (Value, error) {
	reply, err := c.do(c.client.B().Evalsha().Sha1(script.SHA).Numkeys(1).Key(script.Key).Arg(args...).Build())
	if text, ok := errors.AsType[ServerError](err); ok && strings.HasPrefix(string(text), "NOSCRIPT") {
		return c.do(c.client.B().Eval().Script(script.Source).Numkeys(1).Key(script.Key).Arg(args...).Build())
	}
	return reply, err
}

func (c *conn) do(command rueidis.Completed) (Value, error) {
	c.stall.begin()
	reply, err := c.client.Do(context.Background(), command).ToMessage()
	c.stall.finish()
	if err != nil {
		return Value{}, c.translate(err)
	}
	return valueOf(&reply), nil
}

func valueOf(m *rueidis.RedisMessage) (v Value) {
	switch {
	case m.IsInt64():
		v.Type = Number
		v.Number, _ = m.ToInt64()
	case m.IsString():
		v.Type = Text
		v.Text, _ = m.ToString()
	case m.IsArray():
		items, _ := m.ToArray()
		v.Type, v.List = List, make([]Value, len(items))
		for i := range items {
			v.List[i] = valueOf(&items[i])
		}
	}
	return v
}

// translate is the one way out for errors from the network or the server.
func (c *conn) translate(err error) error {
	if refusal, ok := rueidis.IsRedisErr(err); ok {
		return ServerError(refusal.Error())
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return new(permanent(err.Error(), "trust the node's certificate authority, and use the name on its certificate"))
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "remote error" {
		return new(permanent(err.Error(), "give a client certificate that the node trusts"))
	}
	if cause := context.Cause(c.alive); cause != nil && !errors.Is(cause, errClosed) {
		return cause
	}
	return err
}
