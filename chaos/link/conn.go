package link

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// Up to 32 MiB can be under way in each direction; then the sender blocks, as
// it would on a full TCP window.
const (
	chunkSize      = 32 << 10
	chunksInFlight = 1024
)

// conn is one client connection and its counterpart to the node.
type conn struct {
	link      *Link
	target    string
	client    *net.TCPConn
	cancel    context.CancelFunc
	lostBytes bool          // guarded by link.mu; once set, no later reply may pass
	lingers   chan struct{} // guarded by link.mu; if set, nothing passes until it is closed
}

// chunk is bytes under way, or with none, the end of the stream.
type chunk struct {
	data []byte
	due  time.Time
}

func (c *conn) reset() {
	c.cancel()
	abort(c.client)
}

// abort closes with RST rather than FIN.
func abort(socket *net.TCPConn) {
	_ = socket.SetLinger(0)
	socket.Close()
}

func (c *conn) serve(ctx context.Context) {
	defer c.cancel()
	if !c.awaitUncut(ctx) {
		return
	}
	dialed, err := new(net.Dialer).DialContext(ctx, "tcp", c.target)
	if err != nil {
		c.reset()
		return
	}
	node := dialed.(*net.TCPConn)
	defer node.Close()
	defer c.client.Close()
	defer context.AfterFunc(ctx, func() { abort(node) })()

	var pumps sync.WaitGroup
	requests, replies := make(chan *chunk, chunksInFlight), make(chan *chunk, chunksInFlight)
	pumps.Go(func() { c.read(ctx, c.client, toNode, requests) })
	pumps.Go(func() { c.deliver(ctx, node, toNode, requests) })
	pumps.Go(func() { c.read(ctx, c.link.replies(node), toClient, replies) })
	pumps.Go(func() { c.deliver(ctx, c.client, toClient, replies) })
	pumps.Wait()
}

// read stamps bytes as they come, so that delays overlap instead of adding up.
func (c *conn) read(ctx context.Context, from io.Reader, way direction, queue chan<- *chunk) {
	buffer := make([]byte, chunkSize)
	for {
		n, _ := from.Read(buffer) // on a socket, an error comes with no bytes
		latency, faulty := c.link.latency(way)
		if faulty {
			c.link.hits.Add(1)
		}
		select {
		case queue <- &chunk{bytes.Clone(buffer[:n]), time.Now().Add(latency)}:
		case <-ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

func (c *conn) deliver(ctx context.Context, to *net.TCPConn, way direction, queue <-chan *chunk) {
	for {
		var next *chunk
		select {
		case next = <-queue:
		case <-ctx.Done():
			return
		}
		if !sleepUntil(ctx, next.due) || !c.awaitUncut(ctx) {
			return
		}
		if len(next.data) == 0 {
			_ = to.CloseWrite()
			return
		}
		if way == toClient && c.losesReply() {
			c.link.hits.Add(1)
			continue
		}
		// If the receiver is gone, the other direction ends by itself, after
		// delivering what that side had sent.
		if n, _ := to.Write(next.data); way == toNode {
			c.link.requestBytes.Add(int64(n))
		}
	}
}

func (c *conn) losesReply() bool {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.lostBytes = c.lostBytes || c.link.faults.dropReplies
	return c.lostBytes
}

// awaitUncut reports whether the connection is still alive once the link carries traffic.
func (c *conn) awaitUncut(ctx context.Context) bool {
	for {
		c.link.mu.Lock()
		healed := cmp.Or(c.link.faults.cut, c.lingers)
		c.link.mu.Unlock()
		if healed == nil {
			return ctx.Err() == nil
		}
		c.link.hits.Add(1)
		select {
		case <-healed:
		case <-ctx.Done():
			return false
		}
	}
}

func sleepUntil(ctx context.Context, due time.Time) bool {
	wait := time.Until(due)
	if wait <= 0 {
		return true
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}
