package redlock

import (
	"context"
	"fmt"

	"github.com/quorumlock/quorumlock/internal/node"
)

// Init makes the nodes vote at once, and gives them this client's restart guard.
// It is the operator's word that no lease is valid, as on new nodes. Never call it
// when a program starts: after a node restart it would allow two holders.
//
// It fails if any node does, having initialised the others.
func (c *Client) Init(ctx context.Context) error {
	causes, err := c.survey(ctx, true, func(ctx context.Context, _ int, server *node.Redis) (uint64, error) {
		return server.Init(ctx)
	})
	if err != nil || failures(causes) == 0 {
		return err
	}
	if err := c.shortfall(causes); err != nil {
		return fmt.Errorf("redlock: init: %w", err)
	}
	return fmt.Errorf("redlock: init reached a majority, but not %w", &nodesError{names: c.members.names, causes: causes})
}

// Revoke takes a lock from its holders, who learn of it at their next renewal. The
// name stays taken for the restart guard, by when their leases have ended in any
// case. It fails with [ErrNotHeld] if no node has the lock.
func (c *Client) Revoke(ctx context.Context, name string) error {
	found, err := c.Inspect(ctx, name)
	if err != nil {
		return err
	}
	if len(found.Holders) == 0 {
		for _, view := range found.Nodes {
			if view.Other != "" {
				return about([]string{name}, invalid("name", "its key was not written by this library, and is left alone"))
			}
		}
		return about([]string{name}, ErrNotHeld)
	}
	causes, err := c.survey(ctx, false, func(ctx context.Context, _ int, server *node.Redis) (uint64, error) {
		return server.Revoke(ctx, c.config.Prefix+name)
	})
	if err != nil {
		return err
	}
	if err := c.shortfall(causes); err != nil {
		return about([]string{name}, err)
	}
	return nil
}
