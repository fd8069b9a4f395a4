package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/redlock"
)

func initCommand(nodes *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Let new nodes vote at once",
		Long: `Let new nodes vote at once, instead of after the restart guard, and set that guard.

This is your word that nobody holds a lock. Never run it from a start-up script:
after a node restart it could give a lock to two holders.`,
		Example: "  redlock init --nodes redis-a,redis-b,redis-c",
		Args:    cobra.NoArgs,
	}
	force := cmd.Flags().Bool("force", false, "go ahead even if locks are held, or nodes are down")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		nodes.config.Prefix = "" // init affects the locks of every prefix
		return nodes.with(func(client *redlock.Client) error {
			if !*force {
				if err := requireNoLocks(cmd.Context(), client); err != nil {
					return err
				}
			}
			if err := client.Init(cmd.Context()); err != nil {
				return &exitError{exitNoQuorum, err}
			}
			fmt.Printf("Every node votes now, with a restart guard of %v.\n", nodes.guard.Duration)
			return nil
		})
	}
	return cmd
}

// requireNoLocks needs every node's word: all but one may have just forgotten a lock.
func requireNoLocks(ctx context.Context, client *redlock.Client) error {
	locks, err := client.List(ctx, "")
	if len(locks) > 0 {
		return &exitError{exitNo, fmt.Errorf(
			"init could allow second holders: the nodes have %s, such as %q of %q; wait out the restart guard instead, or stop the holders and give --force",
			count(len(locks), "lock"), locks[0].Name, locks[0].Holders[0].Owner)}
	}
	if err != nil {
		return err
	}
	status, err := client.Status(ctx)
	for _, node := range status.Nodes {
		if node.State == redlock.NodeDown {
			return &exitError{exitNoQuorum, fmt.Errorf(
				"init cannot see whether %s has locks: %w; bring it back, wait out the restart guard instead, or give --force", node.Addr, node.Err)}
		}
	}
	return err
}

func revokeCommand(nodes *connection) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Take a lock from its holders",
		Long: `Take a lock from its holders, who learn of it at their next renewal.

The name stays taken for the restart guard, by when their leases have ended in any case.`,
		Example: "  redlock revoke nightly-backup",
		Args:    oneName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return nodes.with(func(client *redlock.Client) error {
				if err := client.Revoke(cmd.Context(), args[0]); err != nil {
					return err
				}
				fmt.Printf("Revoked %q. It can be taken again in about %v.\n", args[0], nodes.guard.Duration)
				return nil
			})
		},
	}
}

func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("want one lock name: " + cmd.UseLine())
	}
	return nil
}
