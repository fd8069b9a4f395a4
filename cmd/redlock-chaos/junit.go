package main

import (
	"encoding/xml"
	"io"
	"strings"

	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

// junitCase has at most one of Failure, Error and Skipped.
type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
}

// add adds a case, which has failed, broken or been skipped as the verdict says.
func (s *junitSuite) add(name string, verdict audit.Verdict, why, details string, runs []scenario.Run) {
	c := junitCase{Name: name, Class: s.Name, Output: strings.TrimSpace(why + "\n" + details)}
	for _, run := range runs {
		if run.History != nil {
			c.Seconds += float64(run.History.Length.Milliseconds()) / 1000
		}
	}
	switch message := (&junitMessage{why}); verdict {
	case audit.Unsafe:
		c.Failure, s.Failures = message, s.Failures+1
	case audit.InDoubt:
		c.Error, s.Errors = message, s.Errors+1
	case audit.Incomplete:
		c.Skipped, s.Skipped = message, s.Skipped+1
	}
	s.Tests, s.Cases = s.Tests+1, append(s.Cases, c)
}

// writeJUnit writes a suite for each scenario, or for each lock of an audit.
func (s saved) writeJUnit(w io.Writer) error {
	var root struct {
		XMLName xml.Name     `xml:"testsuites"`
		Suites  []junitSuite `xml:"testsuite"`
	}
	for _, outcome := range s.Scenarios {
		root.Suites = append(root.Suites, scenarioSuite(outcome))
	}
	if s.Audit != nil {
		for _, column := range s.Audit.Columns {
			root.Suites = append(root.Suites, lockSuite(column))
		}
	}
	text, err := xml.MarshalIndent(root, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	}
	return err
}

func scenarioSuite(outcome scenario.Outcome) junitSuite {
	suite := junitSuite{Name: outcome.Scenario}
	for i, run := range outcome.Runs {
		verdict, why := audit.InDoubt, run.Error
		switch run.Status {
		case scenario.AsPredicted:
			verdict = audit.Safe
		case scenario.NotAsPredicted:
			verdict = audit.Unsafe
		case scenario.NotRun:
			verdict = audit.Incomplete
		}
		if why == "" && run.Result != nil {
			why = run.Result.Why
		}
		suite.add(run.Name, verdict, string(run.Status)+": "+why, run.Finding, outcome.Runs[i:i+1])
	}
	return suite
}

func lockSuite(column audit.Column) junitSuite {
	suite := junitSuite{Name: column.Lock.Name}
	for _, cell := range column.Cells {
		verdict := cell.Verdict()
		if cell.Outcome == audit.NotApplicable || cell.Outcome == audit.NotRun {
			verdict = audit.Incomplete
		}
		suite.add(cell.Scenario, verdict, string(cell.Outcome)+": "+cell.Why, cell.Repeat, cell.Runs)
	}
	return suite
}
