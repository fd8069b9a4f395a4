package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/redlock"
)

func acquireCommand(nodes *connection) *cobra.Command {
	t := new(take)
	cmd := &cobra.Command{
		Use:   "acquire [flags] NAME",
		Short: "Take a lock, and print a ticket for it",
		Long: `Take a lock for --ttl, print a ticket for it, and exit. It waits as run does.

Nothing renews the lock. The ticket works once, for release or for run --resume.`,
		Example: `  ticket=$(redlock acquire --ttl 20m deploy)
  redlock release "$ticket"`,
		Args: oneName,
	}
	t.addFlags(cmd.Flags())
	cmd.Flags().Lookup("ttl").Usage = "how long the lock is kept for the ticket"
	cmd.Flags().Lookup("shared").Hidden, cmd.Flags().Lookup("min-hold").Hidden = true, true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch t.name = args[0]; {
		case t.shared:
			return errors.New("a read lock cannot be handed over; use `redlock run -s`")
		case t.minHold.Duration > 0:
			return errors.New("a ticket carries no --min-hold; give that to `redlock run --resume`")
		}
		if err := t.check(); err != nil {
			return err
		}
		signals := catchRelayed()
		signal.Ignore(syscall.SIGPIPE) // A ticket that nobody reads must be released.
		nodes.config.Observer = t
		return nodes.with(func(client *redlock.Client) error {
			lease, err := leaseSource(t.lock).until(cmd.Context(), client, signals)
			if err != nil {
				return err
			}
			ticket, err := lease.HandOver(cmd.Context(), t.ttl.Duration)
			if err != nil {
				return err
			}
			if _, err := fmt.Println(ticket); err != nil {
				return &exitError{exitOutput, errors.Join(err, release(cmd.Context(), client, ticket))}
			}
			return nil
		})
	}
	return cmd
}

func releaseCommand(nodes *connection) *cobra.Command {
	return &cobra.Command{
		Use:   "release TICKET",
		Short: "Free the lock of a ticket",
		Long: `Free the lock of a ticket.

The exit code is 75 if the ticket has been used, has expired or was revoked. Whoever
has the lock then keeps it.`,
		Example: `  redlock release "$ticket"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("want one ticket: " + cmd.UseLine())
			}
			return nodes.operating(cmd.Context(), func(client *redlock.Client) error { return release(cmd.Context(), client, args[0]) })
		},
	}
}

func release(ctx context.Context, client *redlock.Client, ticket string) error {
	lease, err := client.Resume(ctx, ticket)
	if err != nil {
		return err
	}
	return unlock(ctx, client, lease)
}
