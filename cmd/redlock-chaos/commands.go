package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/docker"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
	"github.com/quorumlock/quorumlock/cmd/internal/cli"
)

type app struct {
	stdout, stderr io.Writer
	code           int // the exit code

	backend string
	report  string
	json    bool
}

func (a *app) command() *cobra.Command {
	root := cli.Root(&cobra.Command{
		Use:     "redlock-chaos",
		Short:   "Show where a Redis lock holds and where it breaks, on throw-away nodes",
		Example: "  redlock-chaos run failover gc-pause --report chaos.html\n  redlock-chaos soak --duration 5m",
	}, version)
	flags := root.PersistentFlags()
	flags.StringVar(&a.backend, "backend", "process", "where the nodes run: process or docker")
	flags.StringVar(&a.report, "report", "", "write an HTML page of timelines to this `file`")
	flags.BoolVar(&a.json, "json", false, "print JSON, and the text to standard error")
	root.AddCommand(&cobra.Command{
		Use: "list", Short: "List the scenarios", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.list() },
	}, &cobra.Command{
		Use: "run SCENARIO... | all", Short: "Run scenarios, and compare them with their predictions",
		Example:   "  redlock-chaos run failover gc-pause\n  redlock-chaos run all --backend docker --report chaos.html",
		ValidArgs: append([]string{"all"}, scenarioNames()...),
		RunE:      func(cmd *cobra.Command, names []string) error { return a.run(cmd.Context(), names) },
	}, a.soakCommand(), a.liveCommand())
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
	entries = append(entries, entry{"soak", scenario.SoakSummary})
	if a.json {
		return json.NewEncoder(a.stdout).Encode(entries)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\n", e.Name, e.Summary)
	}
	return table.Flush()
}

// shortSoak is the length of the soak when it is run as a scenario.
const shortSoak = 10 * time.Second

// act plays one scenario, and tells of it on the way.
type act func(ctx context.Context, backend cluster.Backend, text io.Writer) scenario.Outcome

func scenarioNames() (names []string) {
	for _, s := range scenario.All() {
		names = append(names, s.Name)
	}
	return append(names, "soak")
}

func (a *app) run(ctx context.Context, args []string) error {
	acts := map[string]act{"soak": soakAct(scenario.Soak{Seed: randomSeed(), Duration: shortSoak})}
	for _, s := range scenario.All() {
		acts[s.Name] = func(ctx context.Context, backend cluster.Backend, text io.Writer) scenario.Outcome {
			report.Predictions(text, s)
			return s.Play(ctx, backend)
		}
	}
	known := scenarioNames()
	choices := "all, " + strings.Join(known, ", ")

	var chosen []act
	names := strings.NewReplacer(",", " ", "_", "-").Replace(strings.ToLower(strings.Join(args, " ")))
	for name := range strings.FieldsSeq(names) {
		switch {
		case name == "all":
			for _, name := range known {
				chosen = append(chosen, acts[name])
			}
		case slices.Contains(known, name):
			chosen = append(chosen, acts[name])
		default:
			return fmt.Errorf("there is no scenario %q; choose from %s", name, choices)
		}
	}
	if len(chosen) == 0 {
		return fmt.Errorf("name a scenario; choose from %s", choices)
	}
	return a.play(ctx, chosen)
}

func (a *app) soakCommand() *cobra.Command {
	var seed uint64
	length := cli.Duration{Duration: time.Minute}
	cmd := &cobra.Command{
		Use: "soak", Short: "Run random faults against every kind of lock", Args: cobra.NoArgs,
		Example: "  redlock-chaos soak --seed 7 --duration 30m",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if length.Duration < scenario.MinSoak {
				return fmt.Errorf("--duration must be at least %v, or too little happens for a verdict", scenario.MinSoak)
			}
			if !cmd.Flags().Changed("seed") {
				seed = randomSeed()
			}
			return a.play(cmd.Context(), []act{soakAct(scenario.Soak{Seed: seed, Duration: length.Duration})})
		},
	}
	cmd.Flags().Uint64Var(&seed, "seed", 0, "the seed of the faults (default random)")
	cmd.Flags().Var(&length, "duration", "how long faults strike")
	return cmd
}

func randomSeed() uint64 { return rand.Uint64N(1_000_000_000) }

func soakAct(soak scenario.Soak) act {
	return func(ctx context.Context, backend cluster.Backend, text io.Writer) scenario.Outcome {
		fmt.Fprintf(text, "\n=== soak: %s\n\nTo repeat these faults: redlock-chaos soak --seed %d --duration %v\n", scenario.SoakSummary, soak.Seed, soak.Duration)
		soak.Backend = backend
		soak.Progress = func(p scenario.SoakProgress) {
			fmt.Fprintf(text, "round %d of %d (%s): %s; so far %d grants and %d faults\n", p.Round, p.Rounds, p.Last.Name, p.Last.Status, p.Grants, p.Faults)
		}
		return soak.Play(ctx)
	}
}

func (a *app) play(ctx context.Context, acts []act) error {
	backend, err := a.openBackend(ctx)
	if errors.Is(err, cluster.ErrUnavailable) {
		a.code = exitNotRun
	}
	if err != nil {
		return err
	}
	if err := a.checkReportPath(); err != nil {
		return err
	}
	text := a.stdout
	if a.json {
		text = a.stderr
	}
	var outcomes []scenario.Outcome
	for _, play := range acts {
		outcome := play(ctx, backend, text)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report.Text(text, outcome)
		outcomes = append(outcomes, outcome)
	}
	tally := report.Count(outcomes)
	fmt.Fprintf(text, "\n%v\n", tally)
	if err = a.publish(outcomes, text); err != nil || tally.Failed > 0 {
		a.code = exitFailed
	} else if tally.NotRun > 0 {
		a.code = exitNotRun
	}
	return err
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

// checkReportPath fails now rather than after a long run, and changes nothing.
func (a *app) checkReportPath() error {
	if a.report == "" {
		return nil
	}
	file, err := os.OpenFile(a.report, os.O_WRONLY, 0)
	if errors.Is(err, os.ErrNotExist) {
		if file, err = os.OpenFile(a.report, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			defer os.Remove(a.report)
		}
	}
	if err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	return file.Close()
}

func (a *app) publish(outcomes []scenario.Outcome, text io.Writer) error {
	if a.json {
		if err := report.JSON(a.stdout, outcomes); err != nil {
			return err
		}
	}
	if a.report == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.HTML(&page, outcomes); err != nil {
		return err
	}
	if err := os.WriteFile(a.report, page.Bytes(), 0o666); err != nil {
		return err
	}
	fmt.Fprintln(text, "Report:", a.report)
	return nil
}
