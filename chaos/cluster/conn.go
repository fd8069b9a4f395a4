package cluster

import (
	"context"
	"fmt"

	"github.com/redis/rueidis"
)

// Conn is a lasting connection to a node, for a caller that would otherwise use
// [Node.Do] many times a second. It dials again when the connection has broken.
type Conn struct {
	node   *Node
	client rueidis.Client
	cancel context.CancelFunc
}

// Connect opens a connection that bypasses every link, and ends with ctx.
func (n *Node) Connect(ctx context.Context) (*Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	client, err := n.connect(ctx)
	if err != nil {
		cancel()
		if client != nil {
			client.Close()
		}
		return nil, fmt.Errorf("%s: %w", n, err)
	}
	return &Conn{node: n, client: client, cancel: cancel}, nil
}

// Do sends one command, and waits for its reply for as long as the connection lasts.
func (c *Conn) Do(command ...string) (Reply, error) {
	message, err := c.client.Do(context.Background(), c.client.B().Arbitrary(command...).Build()).ToMessage()
	if err != nil {
		return Reply{}, fmt.Errorf("%s: %s: %w", c.node, command[0], err)
	}
	return newReply(message), nil
}

// Close ends the connection.
func (c *Conn) Close() {
	c.cancel()
	c.client.Close()
}
