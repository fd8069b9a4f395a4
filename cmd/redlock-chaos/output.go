package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// output is a file that a flag asks for.
type output struct {
	flag, title, path string
	write             func(saved, io.Writer) error
}

func (a *app) outputs() []output {
	return slices.DeleteFunc([]output{
		{"--save", "Saved", a.save, saved.writeJSON},
		{"--junit", "JUnit", a.junit, saved.writeJUnit},
		{"--report", "Report", a.report, saved.writeHTML},
	}, func(o output) bool { return o.path == "" })
}

// checkOutputPaths fails now rather than after a long run, and changes nothing.
func (a *app) checkOutputPaths() error {
	for _, o := range a.outputs() {
		file, err := os.OpenFile(o.path, os.O_WRONLY, 0)
		created := errors.Is(err, os.ErrNotExist)
		if created {
			file, err = os.OpenFile(o.path, os.O_CREATE|os.O_EXCL, 0o600)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", o.flag, err)
		}
		if err := file.Close(); err != nil {
			return err
		}
		if created {
			os.Remove(o.path)
		}
	}
	return nil
}

// conclude publishes a result and sets the exit code. earlier is an error of the output so far.
func (a *app) conclude(file saved, earlier error) error {
	if file.Audit == nil {
		fmt.Fprintln(a.text(), report.Count(file.Scenarios))
	}
	a.code = file.exitCode()
	err := errors.Join(earlier, a.publish(file, a.text()))
	switch {
	case err == nil || a.code == exitFailed:
	case file.Audit != nil:
		a.code = exitBroken
	default:
		a.code = exitFailed
	}
	return err
}

// publish writes all that the flags ask for. One failure does not cost the other files.
func (a *app) publish(file saved, text io.Writer) (err error) {
	if a.json {
		err = file.writeJSON(a.stdout)
	}
	for _, o := range a.outputs() {
		var content bytes.Buffer
		failure := o.write(file, &content)
		if failure == nil {
			failure = os.WriteFile(o.path, content.Bytes(), 0o666)
		}
		if failure == nil {
			fmt.Fprintf(text, "%s: %s\n", o.title, o.path)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// keepFailedSoak saves a soak that found a violation even if no flag asked for that,
// since it may take hours to find it again.
func (a *app) keepFailedSoak(file saved) error {
	failed := func(o scenario.Outcome) bool {
		return o.Scenario == scenario.SoakName && o.Runs[0].Result != nil && len(o.Runs[0].Result.Violations) > 0
	}
	if a.json || a.save != "" || !slices.ContainsFunc(file.Scenarios, failed) {
		return nil
	}
	kept, err := os.CreateTemp("", "failed-soak-*.json")
	if err != nil {
		return err
	}
	fmt.Fprintln(a.text(), "To play it again: redlock-chaos replay", audit.Quote(kept.Name()))
	return errors.Join(file.writeJSON(kept), kept.Close())
}
