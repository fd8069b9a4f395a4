package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/redlock"
)

func inspectCommand(nodes *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect NAME",
		Short: "Show one lock and its waiters, node by node",
		Example: `  redlock inspect nightly-backup
  redlock inspect --watch --json scheduler`,
		Args: oneName,
	}
	asJSON := addJSONFlag(cmd)
	follow := cmd.Flags().Bool("watch", false, "print a line now, and another at each change of holder")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return nodes.reading(func(client *redlock.Client) error {
			if *follow {
				return watch(cmd.Context(), client, args[0], *asJSON)
			}
			found, err := client.Inspect(cmd.Context(), args[0])
			if len(found.Nodes) == 0 {
				return err
			}
			return cmp.Or(show(newInspection(found, err == nil), *asJSON), err)
		})
	}
	return cmd
}

type inspection struct {
	lock
	Nodes     []nodeView `json:"nodes"`
	hasQuorum bool
}

type nodeView struct {
	Addr    string   `json:"addr"`
	Error   string   `json:"error,omitempty"`
	Other   string   `json:"other,omitempty"`
	Holders []holder `json:"holders"`
	Waiters []waiter `json:"waiters"`
}

type waiter struct {
	Client string       `json:"client"`
	Mode   redlock.Mode `json:"mode"`
	Fair   bool         `json:"fair"`
	Waited span         `json:"waited_ms"`
}

func newInspection(found redlock.Inspection, hasQuorum bool) inspection {
	in := inspection{lock: newLock(found.LockInfo), hasQuorum: hasQuorum}
	for _, n := range found.Nodes {
		view := nodeView{Addr: n.Addr, Error: errorText(n.Err), Other: n.Other, Holders: newHolders(n.Holders), Waiters: []waiter{}}
		for _, w := range n.Waiters {
			view.Waiters = append(view.Waiters, waiter{w.Client, w.Mode, w.Fair, span(w.Waited)})
		}
		in.Nodes = append(in.Nodes, view)
	}
	return in
}

func (in inspection) writeText(w io.Writer) {
	fmt.Fprintf(w, "%q %s.\n", in.name, in.summary())
	var holders, waiters, others [][]string
	for _, n := range in.Nodes {
		for _, h := range n.Holders {
			holders = append(holders, append(h.row(n.Addr), h.token()))
		}
		for _, q := range n.Waiters {
			waiters = append(waiters, []string{n.Addr, q.Client, string(q.Mode), strconv.FormatBool(q.Fair), q.Waited.String()})
		}
		if len(n.Holders) == 0 {
			others = append(others, []string{n.Addr, cmp.Or(n.Error, otherContents[n.Other])})
		}
	}
	section := func(header string, rows [][]string) {
		if len(rows) > 0 {
			fmt.Fprintln(w)
			writeTable(w, "NODE\t"+header, rows)
		}
	}
	section(holderHeader+"\tTOKEN", holders)
	section("STATE", others)
	section("WAITER\tMODE\tFAIR\tWAITED", waiters)
}

var otherContents = map[string]string{"": "free", "foreign": "locked by another library", "data": "data with no TTL, not a lock"}

func (in inspection) summary() string {
	switch {
	case !in.hasQuorum:
		return "may or may not be held: too few nodes answer"
	case in.Held:
		return "is held"
	case slices.ContainsFunc(in.Holders, func(h holder) bool { return h.Revoked }):
		return "is revoked, and stays taken until the TTL runs out"
	case len(in.Holders) > 0:
		return "has no holder that a majority agrees on"
	case slices.ContainsFunc(in.Nodes, func(n nodeView) bool { return n.Other != "" }):
		return "has a key that this library did not write"
	default:
		return "is free"
	}
}
