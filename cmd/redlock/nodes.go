package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/redlock"
)

func nodesCommand(nodes *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Show the roster, or change the number of nodes",
		Long:  "Show the roster, which is the nodes' own record of which of them vote, and any change under way.",
		Example: `  redlock nodes
  redlock nodes set redis-a,redis-b,redis-c,redis-d,redis-e`,
		Args: cobra.NoArgs,
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return nodes.reading(func(client *redlock.Client) error {
			status, err := client.Status(cmd.Context())
			if err != nil {
				return err
			}
			if answering(status) < status.Quorum {
				if err = noQuorum(status); len(status.Rosters) == 0 {
					return err
				}
			}
			return cmp.Or(show(newMembership(status), *asJSON), err)
		})
	}
	cmd.AddCommand(setNodesCommand(nodes))
	return cmd
}

func setNodesCommand(nodes *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set LIST",
		Short: "Change the number of nodes",
		Long: `Make LIST the roster, while locks are held and granted. --nodes has the members so far.

To grow, give the clients the new list first. To shrink, give it to them when the
change is complete. To replace a node, only give them the new list.`,
		Example: `  redlock nodes set redis-a,redis-b,redis-c && redlock doctor --wait --nodes redis-a,redis-b,redis-c`,
	}
	force := cmd.Flags().Bool("force", false, "your word that the members which do not answer have stopped for good")
	cmd.RunE = func(cmd *cobra.Command, list []string) error {
		if len(list) == 0 {
			return errors.New("want the new list of nodes: " + cmd.UseLine())
		}
		// A forced change does not involve the members so far, most of which may be gone.
		if *force || len(nodes.config.Nodes) == 0 {
			nodes.config.Nodes = list
		}
		return nodes.operating(cmd.Context(), func(client *redlock.Client) error {
			if err := client.SetNodes(cmd.Context(), list, *force); err != nil {
				return refusal(err)
			}
			fmt.Printf("The nodes have the new roster. It replaces the old one in about %v, and `redlock doctor --wait` with the new list waits for that.\n",
				nodes.guard.Duration)
			return nil
		})
	}
	return cmd
}

// A membership is the rosters that the nodes hold, and how the list differs from them.
type membership struct {
	Rosters []roster `json:"rosters"`
	Misfit  string   `json:"misfit,omitempty"`
}

type roster struct {
	Number       int    `json:"number"`
	RestartGuard span   `json:"restart_guard_ms"`
	Committed    bool   `json:"committed"`
	SettlesIn    span   `json:"settles_in_ms"`
	Seats        []seat `json:"seats"`
}

type seat struct {
	Addrs    []string `json:"addrs"`
	Node     string   `json:"node"`
	Failover bool     `json:"failover"`
}

func newMembership(status redlock.Status) membership {
	m := membership{Rosters: []roster{}, Misfit: misfit(status)}
	for _, r := range status.Rosters {
		shown := roster{Number: r.Number, RestartGuard: span(r.RestartGuard), Committed: r.Committed, SettlesIn: span(r.SettlesIn)}
		for _, s := range r.Seats {
			shown.Seats = append(shown.Seats, seat(s))
		}
		m.Rosters = append(m.Rosters, shown)
	}
	return m
}

func (m membership) writeText(w io.Writer) {
	var rows [][]string
	for _, r := range m.Rosters {
		for _, s := range r.Seats {
			rows = append(rows, []string{strconv.Itoa(r.Number), strings.Join(s.Addrs, ","), s.Node, strconv.FormatBool(s.Failover)})
		}
	}
	if len(rows) > 0 {
		writeTable(w, "ROSTER\tSEAT\tANSWERS AS\tFAILOVER", rows)
		fmt.Fprintln(w)
	}
	m.writeSummary(w)
}

func (m membership) writeSummary(w io.Writer) {
	if len(m.Rosters) == 0 {
		fmt.Fprintln(w, "The nodes that answer have no roster. The first client to use them, or `redlock doctor --wait`, makes one.")
	}
	for _, r := range m.Rosters {
		what := fmt.Sprintf("%d, of %s with a restart guard of %v,", r.Number, count(len(r.Seats), "node"), r.RestartGuard)
		switch {
		case !r.Committed:
			fmt.Fprintf(w, "A change is under way: roster %s has been proposed.\n", what)
		case r.SettlesIn > 0:
			fmt.Fprintf(w, "A change is under way: roster %s takes over in %v.\n", what, r.SettlesIn)
		default:
			fmt.Fprintf(w, "Roster %s is in force.\n", what)
		}
	}
	if m.Misfit != "" {
		fmt.Fprintln(w, "--nodes:", printable(m.Misfit))
	}
}
