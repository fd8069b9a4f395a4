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
With --wait it is 0 only once every node votes, and 1 if just a majority does in the end.

It starts no restart guard, and leaves the roster alone. With --wait it takes part as a
client, with the roster's restart guard, so that new and restarted nodes come to vote.`,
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
		config, err := nodes.settings()
		if err != nil {
			return err
		}
		status, err := awaitVotes(cmd.Context(), config, nodes.givenGuard(), wait.Duration)
		if err != nil {
			return err
		}
		d := diagnose(status, config, nodes.givenGuard())
		switch err := show(d, *asJSON); {
		case d.Spare < 0:
			return cmp.Or[error](err, &exitError{code: exitNoQuorum})
		case cmd.Flags().Changed("wait") && status.Voting < len(status.Nodes):
			return &exitError{exitNo, fmt.Errorf("not every node votes after %v", wait.Duration)}
		case cmd.Flags().Changed("wait") && resizing(status):
			return &exitError{exitNo, fmt.Errorf("the number of nodes is still changing after %v", wait.Duration)}
		default:
			return err
		}
	}
	return cmd
}

// awaitVotes returns the status once every node votes, or after limit. A node comes to
// vote only if some client seats it, so it keeps one open meanwhile.
func awaitVotes(ctx context.Context, config redlock.Config, given, limit time.Duration) (redlock.Status, error) {
	var client *redlock.Client
	leave := func() {
		if client != nil {
			_ = client.Close()
		}
	}
	defer leave()
	for began := time.Now(); ; time.Sleep(doctorPoll) {
		status, err := readStatus(ctx, config)
		seated := len(status.Rosters) > 0 || config.UnsafeNoRestartGuard
		if err != nil || time.Since(began) >= limit || seated && status.Voting == len(status.Nodes) && !resizing(status) {
			return status, err
		}
		// The default is only for nodes of which none has a guard, and a silent one may.
		guard := cmp.Or(status.RestartGuard, given)
		if guard == 0 && answering(status) == len(status.Nodes) {
			guard = config.RestartGuard
		}
		if guard != 0 && (client == nil || guard != config.RestartGuard) {
			leave()
			config.RestartGuard = guard
			if client, err = redlock.New(config); err != nil {
				return status, err
			}
		}
	}
}

type diagnosis struct {
	Nodes []nodeHealth `json:"nodes"`
	membership
	RestartGuard span `json:"restart_guard_ms"`
	// OtherGuard is the finding for a --restart-guard that is not the nodes'.
	OtherGuard string `json:"other_guard,omitempty"`
	Quorum     int    `json:"quorum"`
	Voting     int    `json:"voting"`
	Spare      int    `json:"spare"`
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

func diagnose(status redlock.Status, config redlock.Config, given time.Duration) diagnosis {
	d := diagnosis{
		membership: newMembership(status), RestartGuard: span(status.RestartGuard),
		Quorum: status.Quorum, Voting: status.Voting, Spare: spare(status),
	}
	// The nodes keep their guard in whole milliseconds.
	if given != 0 && status.RestartGuard != 0 && (given-status.RestartGuard).Abs() >= time.Millisecond {
		d.OtherGuard = fmt.Sprintf("the nodes' restart guard is %v, so none votes for a client with %v (give every client the nodes' guard)",
			status.RestartGuard, given)
		d.Voting, d.Spare = 0, -d.Quorum
	}
	config.RestartGuard = cmp.Or(status.RestartGuard, config.RestartGuard)
	for _, n := range status.Nodes {
		d.Nodes = append(d.Nodes, nodeHealth{
			Addr: n.Addr, State: n.State, VotesIn: span(n.VotesIn), Latency: span(n.Latency), ClockOffset: span(n.ClockOffset),
			Version: n.Version, Role: n.Role, Identity: n.Identity, EvictionPolicy: n.EvictionPolicy, MaxMemory: n.MaxMemory,
			MissingRights: append([]string{}, n.MissingRights...), Findings: findings(n, config),
		})
	}
	return d
}

func findings(n redlock.NodeStatus, config redlock.Config) []string {
	found, guard := []string{}, config.RestartGuard
	switch n.State {
	case redlock.NodeYoung:
		found = append(found, n.Err.Error()+" (`redlock doctor --wait` waits for that)")
	case redlock.NodeDown:
		found = append(found, n.Err.Error()+" (check the server, its address and whether it needs TLS)")
	case redlock.NodeUnfit:
		found = append(found, n.Err.Error())
	}
	if n.MaxMemory > 0 && n.EvictionPolicy != "" && n.EvictionPolicy != "noeviction" && n.State != redlock.NodeUnfit && !config.UnsafeAllowEviction {
		found = append(found, "it may evict keys, and does not vote for a restart guard after each eviction (set maxmemory-policy noeviction)")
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
	d.writeSummary(w)
	if d.OtherGuard != "" {
		fmt.Fprintln(w, "--restart-guard:", d.OtherGuard)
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
