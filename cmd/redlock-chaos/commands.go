package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/docker"
	"github.com/quorumlock/quorumlock/chaos/scenario"
	"github.com/quorumlock/quorumlock/cmd/internal/cli"
)

type app struct {
	stdout, stderr io.Writer
	code           int // the exit code

	backend             string
	report, junit, save string // files to write, if set
	json                bool
}

func (a *app) command() *cobra.Command {
	root := cli.Root(&cobra.Command{
		Use:   "redlock-chaos",
		Short: "Show where a Redis lock holds and where it breaks, on throw-away nodes",
		Example: "  redlock-chaos run failover gc-pause --report chaos.html\n  redlock-chaos soak --duration 5m\n" +
			"  redlock-chaos audit --driver quorumlock --exec 'python3 my_driver.py'",
	}, version)
	flags := root.PersistentFlags()
	flags.StringVar(&a.backend, "backend", "process", "where the nodes run: process or docker")
	flags.StringVar(&a.report, "report", "", "write an HTML page of timelines to this `file`")
	flags.StringVar(&a.junit, "junit", "", "write JUnit XML to this `file`")
	flags.StringVar(&a.save, "save", "", "write the JSON to this `file`, for check, report and replay")
	flags.BoolVar(&a.json, "json", false, "print JSON, and the text to standard error")
	root.AddCommand(&cobra.Command{
		Use: "list", Short: "List the scenarios", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.list() },
	}, a.runCommand(), a.soakCommand(), a.auditCommand(), a.checkCommand(), a.reportCommand(), a.replayCommand(), a.liveCommand())
	return root
}

func (a *app) list() error {
	type entry struct {
		Name    string `json:"name"`
		Summary string `json:"summary"`
	}
	var entries []entry
	for _, s := range scenario.All() {
		entries = append(entries, entry{s.Name, s.Summary})
	}
	entries = append(entries, entry{scenario.SoakName, scenario.SoakSummary})
	if a.json {
		return json.NewEncoder(a.stdout).Encode(entries)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\n", e.Name, e.Summary)
	}
	return table.Flush()
}

// text returns where the words for a person go.
func (a *app) text() io.Writer {
	if a.json {
		return a.stderr
	}
	return a.stdout
}

// prepare finds now what would fail after a long run.
func (a *app) prepare(ctx context.Context) (cluster.Backend, error) {
	backend, err := a.openBackend(ctx)
	if errors.Is(err, cluster.ErrUnavailable) {
		a.code = exitNotRun
	}
	if err != nil {
		return nil, err
	}
	return backend, a.checkOutputPaths()
}

// openBackend returns nil for local processes.
func (a *app) openBackend(ctx context.Context) (cluster.Backend, error) {
	switch strings.ToLower(strings.TrimSpace(a.backend)) {
	case "process":
		return nil, nil
	case "docker":
		return docker.New(ctx)
	}
	return nil, fmt.Errorf("there is no backend %q; choose process or docker", a.backend)
}
