package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

func (a *app) auditCommand() *cobra.Command {
	var drivers, commands []string
	cmd := &cobra.Command{
		Use: "audit [SCENARIO...]", Short: "Try any lock under faults, and print a table",
		Long: "Try any lock under faults, and print a table. Several locks stand side by side.\n\n" +
			"The exit code is 0 if exclusion held wherever a lock can hold, 1 if a lock is unsafe,\n" +
			"2 if something was not run, and 3 if a run was broken or inconclusive.",
		Example: "  redlock-chaos audit --driver quorumlock,single --report audit.html\n" +
			"  redlock-chaos audit --exec 'python3 my_driver.py' failover restart",
		ValidArgs: append([]string{audit.DriverCheck}, scenarioNames()...),
	}
	cmd.Flags().StringArrayVar(&drivers, "driver", nil, "a built-in lock, by `name`: quorumlock or single")
	cmd.Flags().StringArrayVar(&commands, "exec", nil, "a shell `command` that drives a lock in JSON lines; see docs/chaos.md")
	flags := addOptionFlags(cmd.Flags(), audit.DefaultSoak)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		soak, err := flags.soak()
		if err != nil {
			return err
		}
		plan := audit.Plan{Options: soak.Options, Seed: soak.Seed, Soak: soak.Duration, Only: words(args)}
		if slices.Contains(plan.Only, "all") {
			plan.Only = nil
		}
		var locks []audit.Lock
		for _, name := range words(drivers) {
			locks = append(locks, audit.Lock{Name: name})
		}
		for _, command := range commands {
			if strings.TrimSpace(command) == "" {
				return errors.New("--exec names no command")
			}
			locks = append(locks, audit.Lock{Command: strings.TrimSpace(command)})
		}
		if len(locks) == 0 {
			return errors.New("name a lock: --driver quorumlock, --driver single, or --exec COMMAND")
		}
		return a.audit(cmd.Context(), plan, locks, audit.Audit.Run)
	}
	return cmd
}

// audit finds the locks, of which it knows only a name or a command, and plays on them.
func (a *app) audit(ctx context.Context, plan audit.Plan, wanted []audit.Lock, play func(audit.Audit, context.Context) (audit.Table, error)) error {
	backend, err := a.prepare(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	settings := audit.Audit{
		Plan: plan, Backend: backend,
		Repeat: func(lock audit.Lock, row string) string { return a.repeatCell(plan, lock, row) },
		Progress: func(done, total int, lock audit.Lock, cell audit.Cell) {
			report.Wrap(a.stderr, fmt.Sprintf("[%2d/%d] %3.0fs  ", done, total, time.Since(began).Seconds()),
				fmt.Sprintf("%s, %s: %s", lock.Name, cell.Scenario, cell.Outcome))
		},
	}
	for _, want := range wanted {
		lock, err := a.findLock(ctx, want)
		if err != nil {
			return err
		}
		settings.Locks = append(settings.Locks, lock)
	}
	table, err := play(settings, ctx)
	if err != nil {
		return err
	}
	return a.conclude(saved{Audit: &table}, table.WriteText(a.text()))
}

func (a *app) findLock(ctx context.Context, want audit.Lock) (audit.Lock, error) {
	if want.Command != "" {
		lock, err := audit.Exec(ctx, want.Command)
		if err != nil {
			a.code = exitBroken
			return lock, fmt.Errorf("--exec: %w", err)
		}
		return lock, nil
	}
	for _, lock := range audit.BuiltIn() {
		if lock.Name == want.Name {
			return lock, nil
		}
	}
	return want, fmt.Errorf("there is no driver %q; choose quorumlock or single, or use --exec", want.Name)
}

func (a *app) repeatCell(plan audit.Plan, lock audit.Lock, row string) string {
	command := "redlock-chaos audit --driver " + lock.Name
	if lock.Command != "" {
		command = "redlock-chaos audit --exec " + audit.Quote(lock.Command)
	}
	command += " " + row + a.optionArgs(plan.Options)
	if row == scenario.SoakName {
		command += fmt.Sprintf(" --seed %d --duration %v", plan.Seed, plan.Soak)
	}
	return command
}
