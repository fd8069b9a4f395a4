package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// givenGuard is zero unless the flag or the environment names a restart guard.
func (c *connection) givenGuard() time.Duration {
	if flag := c.flags.Lookup("restart-guard"); !flag.Changed && strings.TrimSpace(os.Getenv(variableOf(flag))) == "" {
		return 0
	}
	return c.guard.Duration
}

// reading is like with, for a client that leaves every node's guard and roster alone.
func (c *connection) reading(use func(*redlock.Client) error) error {
	c.config.ReadOnly = true
	return c.with(use)
}

// operating is like with, but takes the nodes' own restart guard unless one was given.
func (c *connection) operating(ctx context.Context, use func(*redlock.Client) error) error {
	config, err := c.settings()
	if err != nil {
		return err
	}
	if c.givenGuard() == 0 {
		status, err := readStatus(ctx, config)
		if err != nil {
			return err
		}
		// The default must not displace the guard that these nodes had, or that silent ones have.
		if status.RestartGuard == 0 && status.Spare() < 0 {
			return fmt.Errorf("%w; no node that answers knows the restart guard, so give --restart-guard to go on", noQuorum(status))
		}
		config.RestartGuard = cmp.Or(status.RestartGuard, config.RestartGuard)
		c.guard.Duration = config.RestartGuard
	}
	return withClient(config, use)
}

// readStatus examines the nodes without changing them.
func readStatus(ctx context.Context, config redlock.Config) (status redlock.Status, err error) {
	config.ReadOnly = true
	err = withClient(config, func(client *redlock.Client) (err error) {
		status, err = client.Status(ctx)
		return err
	})
	// A blank node reckons its wait by the guard of whoever asks.
	if err == nil && status.RestartGuard != 0 && status.RestartGuard != config.RestartGuard && status.Voting < answering(status) {
		config.RestartGuard = status.RestartGuard
		return readStatus(ctx, config)
	}
	return status, err
}
