// Command redlock-chaos shows where a Redis lock holds and where it breaks. It
// starts throw-away nodes and clients, strikes them with faults, and judges
// the recorded history. See docs/chaos.md.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

// version is set by the linker.
var version string

const (
	exitFailed      = 1 // a run did not end as predicted
	exitNotRun      = 2 // none failed, but the machine lacks what one needs
	exitUsage       = 64
	exitInterrupted = 130
)

func main() {
	chaos.Serve(scenario.Drivers())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	root := a.command()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	switch {
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "redlock-chaos: interrupted")
		return exitInterrupted
	case err != nil:
		fmt.Fprintln(stderr, "redlock-chaos:", err)
		return cmp.Or(a.code, exitUsage)
	}
	return a.code
}
