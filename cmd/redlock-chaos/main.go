// Command redlock-chaos shows where a Redis lock holds and where it breaks. It
// starts throw-away nodes and clients, strikes them with faults, and judges
// the recorded history. See docs/chaos.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// version is set by the linker.
var version string

const (
	exitFailed      = 1 // a run did not end as predicted, or an audited lock is unsafe
	exitNotRun      = 2 // none failed, but the machine lacks what one needs
	exitBroken      = 3 // an audit found no lock unsafe, but was broken or inconclusive
	exitUsage       = 64
	exitInterrupted = 130
)

func main() {
	serve()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// serve does not return in a client process.
func serve() {
	chaos.Serve(scenario.Drivers())
	audit.Serve(audit.BuiltIn()...)
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	root := a.command()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !errors.Is(err, context.Cause(ctx)) {
		// An error may quote a driver or a file, whose text a terminal must not obey.
		fmt.Fprintln(stderr, "redlock-chaos:", strings.Map(printable, err.Error()))
	}
	switch {
	case ctx.Err() != nil && cmd.Name() != "live": // Ctrl-C is how the playground ends.
		fmt.Fprintln(stderr, "redlock-chaos: interrupted")
		return exitInterrupted
	case err != nil:
		return cmp.Or(a.code, exitUsage)
	}
	return a.code
}

func printable(r rune) rune {
	if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
		return r
	}
	return unicode.ReplacementChar
}
