package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/quorumlock/quorumlock/cmd/internal/cli"
	"github.com/quorumlock/quorumlock/redlock"
)

var errRunUsage = errors.New("want a lock name, then --, then a command: redlock run NAME -- COMMAND [ARG...]")

// A run is the command line of `redlock run`.
type run struct {
	flags *pflag.FlagSet
	name  string
	argv  []string

	nonblock, shared, fair                 bool
	busyCode                               uint8
	permits                                int
	label                                  string
	wait, ttl, minHold, maxHold, killAfter cli.Duration
}

func runCommand(nodes *connection) *cobra.Command {
	r := &run{ttl: cli.Duration{Duration: defaultPeriod}, killAfter: cli.Duration{Duration: 10 * time.Second}}
	cmd := &cobra.Command{
		Use:   "run [flags] NAME -- COMMAND [ARG...]",
		Short: "Run a command under a lock",
		Long: `Run a command under a lock, like flock(1) across machines.

The command gets REDLOCK_NAME and REDLOCK_TOKEN, the fencing token. If the lock
cannot be renewed, it gets TERM and then KILL before anybody else can start.

The exit code is the command's, or 128 + its signal; otherwise 1 busy, 64 usage,
69 no quorum, 75 lock lost, 124 max hold, 126 cannot run, 127 not found.`,
		Example: `  redlock run migrate -- ./migrate up
  redlock run -n -E 0 --min-hold 30s report -- ./report.sh   # one host per cron tick
  redlock run -w 5m --permits 3 builds -- make release`,
		Args: r.readArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.execute(cmd.Context(), nodes) },
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if !slices.Contains(os.Args, "--") { // the flag is likely the command's, and may be secret
			return errRunUsage
		}
		return cmd.Root().FlagErrorFunc()(cmd, err)
	})
	r.flags = cmd.Flags()
	r.flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "fail if the lock is busy")
	r.flags.VarP(&r.wait, "wait", "w", "fail if the lock is still busy after this long")
	r.flags.Uint8VarP(&r.busyCode, "conflict-exit-code", "E", exitNo, "exit `code` for a busy lock; never for an outage")
	r.flags.BoolVarP(&r.shared, "shared", "s", false, "take a read lock")
	r.flags.IntVar(&r.permits, "permits", 0, "take one of `k` permits, which REDLOCK_PERMIT names")
	r.flags.BoolVar(&r.fair, "fair", false, "wait in order of arrival")
	r.flags.StringVar(&r.label, "label", "", "`text` shown beside the holder (default: the command's name)")
	r.flags.Var(&r.ttl, "ttl", "how long the lock outlasts a crash")
	r.flags.Var(&r.minHold, "min-hold", "keep the name taken for this long, even if the command ends sooner")
	r.flags.Var(&r.maxHold, "max-hold", "stop the command after this long")
	r.flags.Var(&r.killAfter, "kill-after", "time from TERM to KILL; less if the lease would end first")
	return cmd
}

func (r *run) readArguments(cmd *cobra.Command, args []string) error {
	dash := cmd.ArgsLenAtDash()
	if dash == 0 && len(args) > 1 && args[1] == "--" { // run -- -name -- command
		args, dash = slices.Delete(args, 1, 2), 1
	}
	switch {
	case dash != 1 || len(args) < 2:
		return errRunUsage
	case r.nonblock && r.wait.Duration > 0:
		return errors.New("-n does not wait and -w does; choose one")
	case r.shared && r.flags.Changed("permits"):
		return errors.New("--permits limits the holders and -s does not; choose one")
	case r.maxHold.Duration > 0 && r.minHold.Duration > r.maxHold.Duration:
		return errors.New("--min-hold is longer than --max-hold")
	}
	r.name, r.argv = args[0], args[1:]
	return nil
}

// options leaves out --max-hold: the lease must be renewed while the command stops.
func (r *run) options() []redlock.Option {
	label := r.label
	if !r.flags.Changed("label") {
		label = strings.ToValidUTF8(filepath.Base(r.argv[0]), "?") // arguments may be secret
	}
	options := []redlock.Option{redlock.WithTTL(r.ttl.Duration), redlock.WithMinHold(r.minHold.Duration), redlock.WithLabel(label)}
	if r.nonblock || r.flags.Changed("wait") {
		options = append(options, redlock.WithWait(r.wait.Duration))
	}
	if r.flags.Changed("permits") {
		options = append(options, redlock.WithPermits(r.permits))
	}
	if r.shared {
		options = append(options, redlock.WithShared())
	}
	if r.fair {
		options = append(options, redlock.WithFair())
	}
	return options
}

func (r *run) execute(ctx context.Context, nodes *connection) error {
	// Before the lock, so that a typing mistake costs no wait.
	if _, err := exec.LookPath(r.argv[0]); err != nil {
		return cannotRun(err)
	}
	signals := make(chan os.Signal, 8)
	for _, relayed := range relayedSignals {
		if !signal.Ignored(relayed) { // as under nohup, which the command inherits
			signal.Notify(signals, relayed)
		}
	}
	nodes.config.Observer = waitNotice{r.name}
	return nodes.with(func(client *redlock.Client) error {
		lease, err := r.lock(ctx, client, signals)
		if err != nil {
			return err
		}
		s := newSupervisor(lease, min(r.ttl.Duration, nodes.guard.Duration), r.maxHold.Duration, r.killAfter.Duration)
		outcome := s.run(r.command(lease), signals)
		switch err := lease.Unlock(ctx); {
		case errors.Is(err, redlock.ErrLost):
			return err
		case err != nil && !errors.Is(outcome, redlock.ErrLost):
			say(err.Error()) // the command ran under the lock, so its code stands
		}
		return outcome
	})
}

// lock waits for the lock or a signal.
func (r *run) lock(ctx context.Context, client *redlock.Client, signals <-chan os.Signal) (lease *redlock.Lease, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		lease, err = client.Lock(ctx, r.name, r.options()...)
	}()
	select {
	case received := <-signals:
		cancel()
		<-done // closing the client releases a lock that was granted meanwhile
		return nil, &exitError{code: signalCode(received.(syscall.Signal))}
	case <-done:
	}
	switch {
	case !errors.Is(err, redlock.ErrLocked):
		return lease, err
	case r.busyCode == 0: // being busy is routine, and cron mails any output
		return nil, &exitError{}
	default:
		return nil, &exitError{int(r.busyCode), err}
	}
}

func (r *run) command(lease *redlock.Lease) *exec.Cmd {
	cmd := exec.Command(r.argv[0], r.argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "REDLOCK_NAME="+r.name, "REDLOCK_TOKEN="+strconv.FormatInt(lease.Token(), 10))
	if r.permits > 0 {
		cmd.Env = append(cmd.Env, "REDLOCK_PERMIT="+strconv.Itoa(lease.Permit()))
	}
	return cmd
}

func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exitError{exitNotFound, err}
	}
	return &exitError{exitCannotRun, err}
}

// A waitNotice says why nothing is happening. Waiting for a holder is routine, so
// only a terminal is told of that.
type waitNotice struct{ name string }

func (w waitNotice) Observe(event redlock.Event) {
	if event.Kind == redlock.EventWaiting && (!errors.Is(event.Err, redlock.ErrLocked) || isTerminal(os.Stderr)) {
		say(fmt.Sprintf("waiting for %q: %v", w.name, event.Err))
	}
}

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd()))
}
