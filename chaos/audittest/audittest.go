// Package audittest audits a lock from a Go test, in one call:
//
//	func TestMyLock(t *testing.T) {
//		audittest.Run(t, audit.Lock{Name: "mine", Topology: audit.Single, Driver: connect})
//	}
//
// The clients are copies of the test binary that run the same test as far as that
// call, so what comes before it must be harmless to repeat.
package audittest

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

// Run audits a lock, logs the table, and fails the test unless exclusion held
// wherever a lock can hold. Without names it plays every scenario and the soak.
func Run(tb testing.TB, lock audit.Lock, scenarios ...string) {
	tb.Helper()
	audit.Serve(lock)
	if chaos.InClient() { // This copy is the client of a later call.
		return
	}
	chaostest.Need(tb, chaostest.Redis)
	var levels []string
	for name := range strings.SplitSeq(tb.Name(), "/") {
		levels = append(levels, "^"+regexp.QuoteMeta(name)+"$")
	}
	pattern := strings.Join(levels, "/")
	table, err := audit.Audit{
		Locks: []audit.Lock{lock}, Only: scenarios, Seed: rand.Uint64N(1_000_000_000),
		Args:   []string{"-test.run=" + pattern},
		Repeat: func(audit.Lock, string) string { return "go test -run " + audit.Quote(pattern) },
	}.Run(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	var text strings.Builder
	_ = table.WriteText(&text) // A builder never fails.
	tb.Log(text.String())
	for _, cell := range table.Columns[0].Cells {
		if cell.Verdict() > audit.Incomplete || cell.Verdict() == table.Verdict() && cell.Verdict() != audit.Safe {
			tb.Errorf("%s: %s. %s", cell.Scenario, cell.Outcome, cell.Why)
		}
	}
}

// Exec is [Run] for a lock that a shell command drives; see [audit.Exec].
func Exec(tb testing.TB, command string, scenarios ...string) {
	tb.Helper()
	audit.Serve()
	if chaos.InClient() {
		return
	}
	lock, err := audit.Exec(tb.Context(), command)
	if err != nil {
		tb.Fatal(err)
	}
	Run(tb, lock, scenarios...)
}
