package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// adminUser leaves tests free to restrict the default user, or give it a password.
const adminUser = "chaos-admin"

const commandTimeout = 30 * time.Second

// Reply is a Redis reply, in RESP2 form: a map is a flat array.
type Reply struct {
	Nil   bool
	Text  string  // a string, or an integer in decimal
	Int   int64   // an integer, or a string that is one
	Items []Reply // an array
}

// Strings returns the Text of each item of an array.
func (r Reply) Strings() []string {
	texts := make([]string, len(r.Items))
	for i, item := range r.Items {
		texts[i] = item.Text
	}
	return texts
}

// Do sends one command as an ACL user of its own, on a new connection that bypasses
// every link. An error reply is an error; a nil reply is not. It cannot subscribe.
func (n *Node) Do(ctx context.Context, command ...string) (Reply, error) {
	if len(command) == 0 || command[0] == "" || strings.HasSuffix(strings.ToUpper(command[0]), "SUBSCRIBE") {
		return Reply{}, fmt.Errorf("%s: cannot send %q", n, command)
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	client, err := n.connect(ctx)
	if client != nil {
		defer client.Close()
	}
	var message rueidis.RedisMessage
	if err == nil {
		message, err = client.Do(ctx, client.B().Arbitrary(command...).Build()).ToMessage()
	}
	switch {
	case rueidis.IsRedisNil(err):
		return Reply{Nil: true}, nil
	case err != nil && ctx.Err() != nil:
		return Reply{}, fmt.Errorf("%s: %s: %w", n, command[0], ctx.Err())
	case err != nil:
		return Reply{}, fmt.Errorf("%s: %s: %w", n, command[0], err)
	}
	return newReply(message), nil
}

// connect returns a client whose connection ends with ctx, even in the handshake.
func (n *Node) connect(ctx context.Context) (rueidis.Client, error) {
	return rueidis.NewClient(rueidis.ClientOption{
		InitAddress:         []string{n.Addr()},
		Username:            adminUser,
		Password:            n.password,
		ForceSingleClient:   true,
		AlwaysRESP2:         true,
		DisableCache:        true,
		DisableRetry:        true,
		ClientSetInfo:       rueidis.DisableClientSetInfo,
		PipelineMultiplex:   -1,
		RingScaleEachConn:   1,
		ReadBufferEachConn:  4096,
		WriteBufferEachConn: 4096,
		Dialer:              net.Dialer{Timeout: commandTimeout, KeepAlive: -1},
		DialCtxFn: func(_ context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, "tcp", addr)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
	})
}

func newReply(message rueidis.RedisMessage) Reply {
	if number, err := message.ToInt64(); err == nil {
		return Reply{Text: strconv.FormatInt(number, 10), Int: number}
	}
	if items, err := message.ToArray(); err == nil {
		reply := Reply{Items: make([]Reply, len(items))}
		for i, item := range items {
			reply.Items[i] = newReply(item)
		}
		return reply
	}
	text, _ := message.ToString() // a nil has none
	number, _ := strconv.ParseInt(text, 10, 64)
	return Reply{Nil: message.IsNil(), Text: text, Int: number}
}

// Info returns the fields of one section of INFO.
func (n *Node) Info(ctx context.Context, section string) (map[string]string, error) {
	reply, err := n.Do(ctx, "INFO", section)
	if err != nil {
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(reply.Text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}
