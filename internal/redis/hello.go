package redis

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"

	"github.com/quorumlock/quorumlock/internal/node"
)

// mayRejectHello reports whether a login that failed with err is worth another try
// without HELLO: the server has hung up, or has refused for no reason that is known.
func mayRejectHello(err error) bool {
	if text, refused := errors.AsType[ServerError](err); refused {
		refusal, _ := known(text)
		return refusal.Cause == ""
	}
	return !node.Permanent(err) && !errors.Is(err, os.ErrDeadlineExceeded) &&
		!errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
}

var (
	hello2 = []byte("*2\r\n$5\r\nHELLO\r\n$1\r\n2\r\n")
	ping   = []byte("*1\r\n$4\r\nPING\r\n")
)

// withoutHello sends PING in the place of the HELLO 2 that rueidis cannot be told to
// leave out. rueidis needs nothing from its reply.
type withoutHello struct {
	net.Conn
	replaced bool
}

func (w *withoutHello) Write(p []byte) (int, error) {
	if w.replaced || !bytes.Contains(p, hello2) {
		return w.Conn.Write(p)
	}
	w.replaced = true
	if _, err := w.Conn.Write(bytes.Replace(p, hello2, ping, 1)); err != nil {
		return 0, err
	}
	return len(p), nil
}
