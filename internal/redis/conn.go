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
	// login is for the socket that was dialled last, and greeted is set once there is one.
	login   Login
	greeted bool
	// noHello is for a server, usually a proxy, that refuses HELLO or hangs up on it.
	noHello bool
}

// An adjustment changes how rueidis is set up.
type adjustment func(*rueidis.ClientOption)

// open connects and logs in, without HELLO if the server does not take that.
func open(ctx context.Context, address Address, adjustments ...adjustment) (*conn, error) {
	c := &conn{address: address}
	err := c.connect(ctx, adjustments)
	if err != nil && c.greeted && mayRejectHello(err) {
		c = &conn{address: address, noHello: true}
		err = c.connect(ctx, adjustments)
	}
	if text, ok := errors.AsType[ServerError](err); ok {
		return nil, explainLogin(text)
	} else if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *conn) connect(ctx context.Context, adjustments []adjustment) error {
	address := c.address
	c.alive, c.end = context.WithCancelCause(context.Background())
	c.dials.Store(1)
	c.stall.period = address.dialTimeout / stallChecks
	c.stall.expire = func() { c.end(errTimeout) }
	options := rueidis.ClientOption{
		InitAddress: []string{address.target}, DialCtxFn: c.dial, AlwaysRESP2: c.noHello,
		AuthCredentialsFn: func(rueidis.AuthCredentialsContext) (rueidis.AuthCredentials, error) {
			return rueidis.AuthCredentials{Username: c.login.Username, Password: c.login.Password}, nil
		},
		SelectDB: address.database, ClientName: address.clientName,
		ForceSingleClient: true, DisableCache: true, DisableRetry: true,
		ClientSetInfo: rueidis.DisableClientSetInfo, PipelineMultiplex: -1,
		RingScaleEachConn: ringScale, ReadBufferEachConn: bufferSize, WriteBufferEachConn: bufferSize,
		// With no pings or deadlines of its own, rueidis lets a lone caller write and
		// read on its own goroutine. The stall watch does the timing out.
		Dialer:           net.Dialer{Timeout: never, KeepAlive: -1},
		ConnWriteTimeout: -1,
	}
	for _, adjust := range adjustments {
		adjust(&options)
	}

	defer context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })()
	c.stall.begin()
	client, err := rueidis.NewClient(options)
	c.stall.finish()
	if c.client = client; err != nil {
		err = c.translate(err)
		c.Close()
	}
	return err
}

func (c *conn) dial(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
	if c.dials.Add(-1) < 0 {
		return nil, errClosed
	}
	var err error
	if c.login, err = c.address.login(c.alive); err != nil {
		return nil, err
	}
	c.stall.progress()
	socket, err := c.dialSocket()
	if err != nil {
		return nil, err
	}
	if c.greeted = true; c.noHello {
		return &withoutHello{Conn: socket}, nil
	}
	return socket, nil
}

func (c *conn) dialSocket() (net.Conn, error) {
	config, err := c.address.tlsConfig()
	if err != nil {
		return nil, err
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
	if config == nil {
		return s, nil
	}
	secure := tls.Client(s, config)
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
		reply, err = c.do(c.client.B().Eval().Script(script.Source).Numkeys(1).Key(script.Key).Arg(args...).Build())
	}
	if err != nil {
		return reply, explainKey(err, script.Key)
	}
	return reply, nil
}

// ask sends a command that is not a script, and returns its reply as rueidis has it.
func (c *conn) ask(command ...string) (rueidis.RedisMessage, error) {
	c.stall.begin()
	reply, err := c.client.Do(context.Background(), c.client.B().Arbitrary(command...).Build()).ToMessage()
	c.stall.finish()
	return reply, c.translate(err)
}

// describe returns the server section of INFO, which is empty if the server refuses it.
func (c *conn) describe() (map[string]string, error) {
	reply, err := c.ask("INFO", "server")
	if _, refused := errors.AsType[ServerError](err); err != nil && !refused {
		return nil, err
	}
	text, _ := reply.ToString()
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, nil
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
	if err == nil {
		return nil
	}
	if refusal, ok := rueidis.IsRedisErr(err); ok {
		return ServerError(refusal.Error())
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return new(permanent(err.Error(), "trust the node's certificate authority, and use the name on its certificate"))
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "remote error" {
		return new(permanent(err.Error(), "give a client certificate that the node trusts"))
	}
	if strings.Contains(err.Error(), "unknown message type") {
		return new(permanent("it does not speak the Redis protocol", "check the port, and whether it needs TLS"))
	}
	if cause := context.Cause(c.alive); cause != nil && !errors.Is(cause, errClosed) {
		return cause
	}
	return err
}
