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

It does nothing while any node votes. It refuses if it cannot read every node, if one
was promoted or has evicted keys, or if a running client knew the nodes before they lost
their data. It is not for nodes that have restarted: there it is your word that nobody
still holds a lock.`,
		Example: "  redlock init --nodes redis-a,redis-b,redis-c",
		Args:    cobra.NoArgs,
	}
	force := cmd.Flags().Bool("force", false, "your word that every holder and every client has stopped")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return nodes.with(func(client *redlock.Client) error {
			if *force {
				if err := client.ForceInit(cmd.Context()); err != nil {
					return &exitError{exitNoQuorum, err}
				}
			} else if err := client.Init(cmd.Context()); err != nil {
				return refusal(err)
			}
			return reportVotes(cmd.Context(), client)
		})
	}
	return cmd
}

// reportVotes asks the nodes how init has left them, since it also succeeds by doing nothing.
func reportVotes(ctx context.Context, client *redlock.Client) error {
	const unchanged = "init ends no restart guard once the nodes are in use"
	status, err := client.Status(ctx)
	switch {
	case err != nil:
		return err
	case status.Spare() < 0:
		return fmt.Errorf("%s, and too few of them vote: %w", unchanged, noQuorum(status))
	case status.Voting < len(status.Nodes):
		fmt.Printf("%d of %d nodes vote, which is enough; %s.\n", status.Voting, len(status.Nodes), unchanged)
		for _, reason := range nonVoters(status) {
			fmt.Println(printable(reason))
		}
	default:
		fmt.Printf("Every node votes now, with a restart guard of %v.\n", status.RestartGuard)
	}
	return nil
}

// refusal gives an operator's change that the nodes would not make its exit code.
func refusal(err error) error {
	if errors.Is(err, redlock.ErrNoQuorum) || errors.Is(err, redlock.ErrInvalid) {
		return err
	}
	return &exitError{exitNo, err}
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
			return nodes.operating(cmd.Context(), func(client *redlock.Client) error {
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
