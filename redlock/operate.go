package redlock

import (
	"context"
	"fmt"
	"slices"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/internal/redis"
	"github.com/quorumlock/quorumlock/quorum"
)

// Init lets new nodes vote at once, instead of after the restart guard. While any node
// votes it does nothing. When none does, it is the caller's word that no lease is valid, so
// do not call it at every start if there is one node, or if all may restart together.
//
// Unless a majority votes, it refuses if it cannot read every node, if one was promoted or
// swapped or has evicted keys, or if a running client knew the nodes before they lost their data.
func (c *Client) Init(ctx context.Context) error {
	return c.change(ctx, "init", func(ctx context.Context) error { return c.nodes.Init(ctx, false) })
}

// ForceInit makes the nodes that answer vote at once, with this client's list and restart
// guard. It is the operator's word that every holder and every other client has stopped.
// It fails if any node does, having initialised the others.
func (c *Client) ForceInit(ctx context.Context) error {
	return c.change(ctx, "init", func(ctx context.Context) error { return c.nodes.Init(ctx, true) })
}

// SetNodes makes nodes, which are written as in [Config.Nodes], the members of the roster.
// The client's own list must have the members so far. Locks are held and granted
// meanwhile, and the change is complete after a restart guard.
//
// force does without the consent of the members so far. It is the operator's word that
// those which do not answer have stopped for good.
func (c *Client) SetNodes(ctx context.Context, nodes []string, force bool) error {
	targets, err := redis.ParseAddresses(nodes)
	if err != nil {
		return fmt.Errorf("redlock: %w", invalid("nodes", err.Error()))
	}
	all := targets
	for _, old := range c.addresses {
		if !force && !slices.ContainsFunc(targets, func(a redis.Address) bool { return a.Seat() == old.Seat() }) {
			all = append(all, old)
		}
	}
	if len(all) > MaxNodes {
		return fmt.Errorf("redlock: %w", invalid("nodes", fmt.Sprintf("the old and the new are more than %d together", MaxNodes)))
	}
	return c.change(ctx, "set nodes", func(ctx context.Context) error {
		return c.resize(ctx, c.config.members(all), len(targets), force)
	})
}

// resize makes the first n of members the roster.
func (c *Client) resize(ctx context.Context, members []nodeset.Member, n int, force bool) error {
	both := nodeset.Start(nodeset.Config{
		Client: c.id, Members: members, Guard: c.config.RestartGuard,
		StateChanged: func(nodeset.NodeState) {}, Recovered: func() {}, KeyChanged: func(string) {},
	})
	defer both.Close()
	return both.Resize(ctx, quorum.All(n), force)
}

func (c *Client) change(ctx context.Context, what string, change func(context.Context) error) error {
	err := errReadOnly
	if !c.config.ReadOnly {
		err = c.operate(ctx, change)
	}
	if err != nil {
		return fmt.Errorf("redlock: %s: %w", what, err)
	}
	return nil
}

// operate runs an operator's call, which Close cuts short and waits for.
func (c *Client) operate(ctx context.Context, call func(context.Context) error) error {
	if !c.calls.admit() {
		return ErrClosed
	}
	defer c.calls.done()
	inner, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.alive, func() { cancel(ErrClosed) })()
	switch err := call(inner); {
	case c.alive.Err() != nil:
		return ErrClosed
	case err != nil && ctx.Err() != nil:
		return both(contextError(ctx), err)
	default:
		return err
	}
}

// Revoke takes a lock from its holders, who learn of it at their next renewal. The
// name stays taken for the restart guard, by when their leases have ended in any
// case. It fails with [ErrNotHeld] if no node has the lock.
func (c *Client) Revoke(ctx context.Context, name string) error {
	found, err := c.Inspect(ctx, name)
	switch {
	case err != nil:
		return err
	case c.config.ReadOnly:
		err = errReadOnly
	case len(found.Holders) > 0:
		err = c.operate(ctx, func(ctx context.Context) error {
			_, _, failures := nodeset.Survey(ctx, c.nodes, nodeset.Thorough, func(ctx context.Context, n *node.Node) (struct{}, node.Stamp, error) {
				stamp, err := node.Operate(ctx, n, func(conn node.Conn) (node.Stamp, error) { return conn.Revoke(c.config.Prefix + name) })
				return struct{}{}, stamp, err
			})
			return c.nodes.Shortfall(failures)
		})
	case slices.ContainsFunc(found.Nodes, func(view NodeView) bool { return view.Other != "" }):
		err = invalid("name", "its key was not written by this library, and is left alone")
	default:
		err = ErrNotHeld
	}
	if err != nil {
		return about([]string{name}, err)
	}
	return nil
}
