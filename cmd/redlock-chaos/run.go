package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

const (
	// shortSoak is the length of the soak when it is run as a scenario.
	shortSoak = 10 * time.Second
	// shrinkLimit is how long a failing soak is played again with fewer faults.
	shrinkLimit = 3 * time.Minute
)

// act plays one scenario, and tells of it on the way.
type act func(context.Context, cluster.Backend) scenario.Outcome

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run SCENARIO... | all", Short: "Run scenarios, and compare them with their predictions",
		Example:   "  redlock-chaos run failover gc-pause\n  redlock-chaos run all --backend docker --report chaos.html",
		ValidArgs: append([]string{"all"}, scenarioNames()...),
	}
	flags := addOptionFlags(cmd.Flags(), shortSoak)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		soak, err := flags.soak()
		if err != nil {
			return err
		}
		names, err := chooseScenarios(args)
		if err != nil {
			return err
		}
		var acts []act
		for _, name := range names {
			if s, ok := soak.Named(name); !ok {
				acts = append(acts, a.soakAct(soak))
			} else if soak.Allows(s) {
				acts = append(acts, a.scenarioAct(s))
			}
		}
		if len(acts) == 0 {
			return fmt.Errorf("none of those scenarios is about the faults %s", join(soak.Faults, ", "))
		}
		return a.play(cmd.Context(), acts)
	}
	return cmd
}

func (a *app) soakCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "soak", Short: "Run random faults against every kind of lock", Args: cobra.NoArgs,
		Example: "  redlock-chaos soak --seed 7 --duration 30m\n  redlock-chaos soak --faults restart,cut --nodes 7 --save soak.json",
	}
	flags := addOptionFlags(cmd.Flags(), time.Minute)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		soak, err := flags.soak()
		if err != nil {
			return err
		}
		return a.play(cmd.Context(), []act{a.soakAct(soak)})
	}
	return cmd
}

func scenarioNames() (names []string) {
	for _, s := range scenario.All() {
		names = append(names, s.Name)
	}
	return append(names, scenario.SoakName)
}

func chooseScenarios(args []string) (chosen []string, err error) {
	known := scenarioNames()
	choices := "all, " + strings.Join(known, ", ")
	for _, name := range words(args) {
		switch {
		case name == "all":
			chosen = append(chosen, known...)
		case slices.Contains(known, name):
			chosen = append(chosen, name)
		default:
			return nil, fmt.Errorf("there is no scenario %q; choose from %s", name, choices)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("name a scenario; choose from %s", choices)
	}
	return chosen, nil
}

func (a *app) scenarioAct(s scenario.Scenario) act {
	return func(ctx context.Context, backend cluster.Backend) scenario.Outcome {
		report.Predictions(a.text(), s)
		followed, finish := report.Follow(a.text(), s)
		defer finish()
		return followed.Play(ctx, backend)
	}
}

func (a *app) soakAct(soak scenario.Soak) act {
	return func(ctx context.Context, backend cluster.Backend) scenario.Outcome {
		text := a.text()
		fmt.Fprintf(text, "\n=== soak: %s\n\nTo repeat these faults: redlock-chaos soak --seed %d --duration %v%s\n",
			scenario.SoakSummary, soak.Seed, soak.Duration, a.optionArgs(soak.Options))
		soak.Backend, soak.Shrink = backend, shrinkLimit
		soak.Progress = func(p scenario.SoakProgress) {
			report.Wrap(text, "", fmt.Sprintf("round %d of %d (%s): %s; so far %d grants and %d faults",
				p.Round, p.Rounds, p.Last.Name, p.Last.Status, p.Grants, p.Faults))
			if p.Last.Result != nil && len(p.Last.Result.Violations) > 0 && ctx.Err() == nil {
				fmt.Fprintf(text, "Looking for the faults that matter, for up to %v.\n", shrinkLimit)
			}
		}
		return soak.Play(ctx)
	}
}

// play plays the acts in turn. If it is interrupted, it still publishes what has happened.
func (a *app) play(ctx context.Context, acts []act) error {
	backend, err := a.prepare(ctx)
	if err != nil {
		return err
	}
	var outcomes []scenario.Outcome
	for _, play := range acts {
		outcome := play(ctx, backend)
		report.Text(a.text(), outcome)
		outcomes = append(outcomes, outcome)
		if ctx.Err() != nil {
			break
		}
	}
	file := saved{Scenarios: outcomes}
	return a.conclude(file, a.keepFailedSoak(file))
}
