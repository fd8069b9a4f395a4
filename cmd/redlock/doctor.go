package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/internal/cli"
	"github.com/quorumlock/quorumlock/redlock"
)

const doctorPoll = 250 * time.Millisecond

func doctorCommand(nodes *connection) *cobra.Command {
	var wait cli.Duration
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check every node",
		Long: `Check every node, and name a cure for each finding.

The exit code is 0 if a majority votes, so that locks can be taken, and 69 if not.
With --wait it is 0 only once every node votes, and 1 if just a majority does in the end.`,
		Example: `  redlock doctor
  redlock doctor --wait 2m   # before restarting the next node`,
		Args: func(cmd *cobra.Command, args []string) error {
			// A flag whose value is optional takes it only after "=".
			if len(args) == 1 && cmd.Flags().Changed("wait") {
				return cmd.Flags().Set("wait", args[0])
			}
			return cobra.NoArgs(cmd, args)
		},
	}
	cmd.Flags().VarPF(&wait, "wait", "", "wait up to this long for every node to vote").NoOptDefVal = "10m"
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return nodes.with(func(client *redlock.Client) error {
			status, err := awaitVotes(cmd.Context(), client, wait.Duration)
			if err != nil {
				return err
			}
			switch err := show(diagnose(status, nodes.guard.Duration), *asJSON); {
			case status.Spare() < 0:
				return cmp.Or[error](err, &exitError{code: exitNoQuorum})
			case cmd.Flags().Changed("wait") && status.Voting < len(status.Nodes):
				return &exitError{exitNo, fmt.Errorf("not every node votes after %v", wait.Duration)}
			default:
				return err
			}
		})
	}
	return cmd
}

// awaitVotes returns the status once every node votes, or after limit.
func awaitVotes(ctx context.Context, client *redlock.Client, limit time.Duration) (redlock.Status, error) {
	for began := time.Now(); ; time.Sleep(doctorPoll) {
		status, err := client.Status(ctx)
		if err != nil || status.Voting == len(status.Nodes) || time.Since(began) >= limit {
			return status, err
		}
	}
}

type diagnosis struct {
	Nodes  []nodeHealth `json:"nodes"`
	Quorum int          `json:"quorum"`
	Voting int          `json:"voting"`
	Spare  int          `json:"spare"`
}

type nodeHealth struct {
	Addr           string            `json:"addr"`
	State          redlock.NodeState `json:"state"`
	VotesIn        span              `json:"votes_in_ms"`
	Latency        span              `json:"latency_ms"`
	ClockOffset    span              `json:"clock_offset_ms"`
	Version        string            `json:"version"`
	Role           string            `json:"role"`
	Identity       string            `json:"identity"`
	EvictionPolicy string            `json:"eviction_policy"`
	MaxMemory      int64             `json:"max_memory"`
	MissingRights  []string          `json:"missing_rights"`
	Findings       []string          `json:"findings"`
}

func diagnose(status redlock.Status, guard time.Duration) diagnosis {
	d := diagnosis{Quorum: status.Quorum, Voting: status.Voting, Spare: status.Spare()}
	for _, n := range status.Nodes {
		d.Nodes = append(d.Nodes, nodeHealth{
			Addr: n.Addr, State: n.State, VotesIn: span(n.VotesIn), Latency: span(n.Latency), ClockOffset: span(n.ClockOffset),
			Version: n.Version, Role: n.Role, Identity: n.Identity, EvictionPolicy: n.EvictionPolicy, MaxMemory: n.MaxMemory,
			MissingRights: append([]string{}, n.MissingRights...), Findings: findings(n, guard),
		})
	}
	return d
}

func findings(n redlock.NodeStatus, guard time.Duration) []string {
	found := []string{}
	switch n.State {
	case redlock.NodeYoung:
		found = append(found, n.Err.Error()+" (wait; or, if all nodes are new and no lock is held, run `redlock init`)")
	case redlock.NodeDown:
		found = append(found, n.Err.Error()+" (check the server, its address and whether it needs TLS)")
	case redlock.NodeUnfit:
		found = append(found, n.Err.Error())
	}
	if slices.Contains(n.MissingRights, "publish") {
		found = append(found, "the user may not publish, so waiters poll (grant +publish +subscribe &__redlock__:*)")
	}
	// Clocks that are all within a quarter of the guard of ours are within half of each other's.
	if n.ClockOffset.Abs() > guard/4 {
		found = append(found, fmt.Sprintf(
			"its clock is %v off this machine's; after a data loss, tokens need node clocks within %v of each other (run NTP)",
			span(n.ClockOffset.Abs()), guard/2))
	}
	return found
}

func (d diagnosis) writeText(w io.Writer) {
	var rows [][]string
	for _, n := range d.Nodes {
		rows = append(rows, n.row())
	}
	writeTable(w, "NODE\tSTATE\tVOTES IN\tLATENCY\tVERSION\tROLE\tIDENTITY\tEVICTION\tRIGHTS\tCLOCK", rows)
	fmt.Fprintln(w)
	for _, n := range d.Nodes {
		for _, finding := range n.Findings {
			fmt.Fprintf(w, "%s: %s\n", n.Addr, printable(finding))
		}
	}
	fmt.Fprintf(w, "Voting: %d of %d, with %d needed. ", d.Voting, len(d.Nodes), d.Quorum)
	switch {
	case d.Spare < 0:
		fmt.Fprintln(w, "No lock can be taken.")
	case d.Spare == 0:
		fmt.Fprintln(w, "The set survives no more failures.")
	default:
		fmt.Fprintf(w, "The set survives %s.\n", count(d.Spare, "more failure"))
	}
}

// row leaves empty what could not be read.
func (n nodeHealth) row() []string {
	var votesIn, latency, rights, clock string
	if n.Latency > 0 {
		latency = n.Latency.String()
	}
	if n.State == redlock.NodeVoting || n.State == redlock.NodeYoung {
		votesIn, rights, clock = n.VotesIn.String(), "ok", n.ClockOffset.String()
	}
	if len(n.MissingRights) > 0 {
		rights = "lacks " + strings.Join(n.MissingRights, ",")
	}
	identity := fmt.Sprintf("%.8s", n.Identity)
	return []string{n.Addr, string(n.State), votesIn, latency, n.Version, n.Role, identity, n.EvictionPolicy, rights, clock}
}
