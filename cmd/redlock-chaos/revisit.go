package main

// The commands that work on a saved run.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check FILE", Short: "Judge a saved run again, and exit as that run should have", Args: cobra.ExactArgs(1),
		Example: "  redlock-chaos run failover --json > run.json\n  redlock-chaos check run.json --junit run.xml",
		RunE:    func(_ *cobra.Command, args []string) error { return a.show(args[0]) },
	}
}

func (a *app) reportCommand() *cobra.Command {
	return &cobra.Command{
		Use: "report FILE", Short: "Draw a saved run in the terminal, and with --report as a page", Args: cobra.ExactArgs(1),
		Example: "  redlock-chaos report run.json --report run.html",
		RunE: func(_ *cobra.Command, args []string) error {
			err := a.show(args[0])
			if err == nil { // To draw a failure is no failure.
				a.code = 0
			}
			return err
		},
	}
}

func (a *app) show(path string) error {
	file, err := load(path)
	if err != nil {
		return err
	}
	if err := a.checkOutputPaths(); err != nil {
		return err
	}
	if file.Audit != nil {
		return a.conclude(file, file.Audit.WriteText(a.text()))
	}
	for _, outcome := range file.Scenarios {
		fmt.Fprintln(a.text())
		report.Wrap(a.text(), "=== ", strings.TrimSuffix(outcome.Scenario+": "+outcome.Summary, ": "))
		report.Text(a.text(), outcome)
	}
	return a.conclude(file, nil)
}

func (a *app) replayCommand() *cobra.Command {
	var allowed []string
	cmd := &cobra.Command{
		Use: "replay FILE", Short: "Play a saved run again; a soak follows its saved or shrunk schedule", Args: cobra.ExactArgs(1),
		Example: "  redlock-chaos replay soak.json\n  redlock-chaos replay audit.json --exec 'python3 my_driver.py'",
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := load(args[0])
			if err != nil {
				return err
			}
			if file.Audit != nil {
				return a.replayAudit(cmd.Context(), *file.Audit, allowed)
			}
			var acts []act
			for _, outcome := range file.Scenarios {
				again, err := a.replayAct(outcome)
				if err != nil {
					return fmt.Errorf("%s: %w", args[0], err)
				}
				acts = append(acts, again)
			}
			return a.play(cmd.Context(), acts)
		},
	}
	cmd.Flags().StringArrayVar(&allowed, "exec", nil, "the `command` for each program in a saved audit, in order; none is run from the file")
	return cmd
}

func (a *app) replayAct(outcome scenario.Outcome) (act, error) {
	if err := outcome.Options.Validate(); err != nil {
		return nil, err
	}
	if s, ok := outcome.Options.Named(outcome.Scenario); ok {
		return a.scenarioAct(s), nil
	}
	if outcome.Scenario != scenario.SoakName || len(outcome.Runs) == 0 {
		return nil, fmt.Errorf("%q is no scenario that can be played again", outcome.Scenario)
	}
	last := outcome.Runs[len(outcome.Runs)-1]
	if last.Round == nil {
		return a.redrawSoak(last)
	}
	return func(ctx context.Context, backend cluster.Backend) scenario.Outcome {
		fmt.Fprintf(a.text(), "\n=== soak: the %d saved faults of seed %d\n", len(last.Round.Schedule), last.Round.Seed)
		return scenario.Soak{Options: outcome.Options, Backend: backend}.Replay(ctx, *last.Round)
	}, last.Round.Validate()
}

// redrawSoak repeats a round that was saved without its schedule, from the seed in its name.
func (a *app) redrawSoak(run scenario.Run) (act, error) {
	soak := scenario.Soak{Duration: scenario.RoundLength}
	if _, err := fmt.Sscanf(run.Name, "seed %d:", &soak.Seed); err != nil {
		return nil, fmt.Errorf("the soak %q has neither a schedule nor a seed", run.Name)
	}
	if h := run.History; h != nil && len(h.Faults) > 0 { // The last fault is the kill that ends the schedule.
		soak.Duration = min(max(h.Faults[len(h.Faults)-1].Start.Round(time.Second), scenario.MinSoak), soak.Duration)
	}
	return a.soakAct(soak), nil
}

// replayAudit runs no command from the file, which may have come from anywhere.
func (a *app) replayAudit(ctx context.Context, table audit.Table, commands []string) error {
	var locks []audit.Lock
	var needed []string
	for _, column := range table.Columns {
		lock := audit.Lock{Name: column.Lock.Name}
		if column.Lock.Command != "" {
			if len(needed) < len(commands) {
				lock.Command = commands[len(needed)]
			}
			needed = append(needed, "--exec "+audit.Quote(column.Lock.Command))
		}
		locks = append(locks, lock)
	}
	if len(commands) != len(needed) || slices.Contains(commands, "") {
		return fmt.Errorf("the saved audit ran %d programs, and a file is never trusted to name them; if they are right, add: %s",
			len(needed), strings.Join(needed, " "))
	}
	return a.audit(ctx, table.Plan, locks, func(settings audit.Audit, ctx context.Context) (audit.Table, error) {
		return settings.Replay(ctx, table)
	})
}
