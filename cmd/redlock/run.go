package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorumlock/quorumlock/redlock"
)

var errRunUsage = errors.New("want a lock name and then a command: redlock run NAME -- COMMAND [ARG...], or redlock run NAME -c TEXT")

// A run is the command line of `redlock run`.
type run struct {
	take
	limits
	script, ticket string
	argv           []string
}

func runCommand(nodes *connection) *cobra.Command {
	r := new(run)
	cmd := &cobra.Command{
		Use:   "run [flags] NAME [--] COMMAND [ARG...]",
		Short: "Run a command under a lock",
		Long: `Run a command under a lock, like flock(1) across machines.

The command gets REDLOCK_NAME and REDLOCK_TOKEN, the fencing token. If the lock
cannot be renewed, it gets TERM and then KILL before anybody else can start.

The exit code is the command's, or 128 + its signal; otherwise 1 busy, 64 usage,
69 no quorum, 75 lock lost, 124 max hold, 126 cannot run, 127 not found.`,
		Example: `  redlock run migrate -- ./migrate up
  redlock run -n -E 0 --min-hold 30s report -- ./report.sh   # one host per cron tick
  redlock run -w 5m --permits 3 builds -c 'make clean && make release'
  redlock run --resume "$ticket" -- ./deploy.sh              # under the lock from acquire`,
		Args: r.readArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.execute(cmd.Context(), nodes) },
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // The command's flags are not ours.
	r.addFlags(flags)
	r.killAfter.Duration = 10 * time.Second
	flags.StringVarP(&r.script, "command", "c", "", "run this `text` with $SHELL, in place of a command")
	flags.StringVar(&r.ticket, "resume", "", "go on with the lock of this `ticket`, in place of a name")
	flags.BoolVarP(&r.leaveBehind, "close", "o", false, "unlock when the command exits, and leave its background work running")
	flags.Var(&r.maxHold, "max-hold", "stop the command after this long")
	flags.Var(&r.killAfter, "kill-after", "time from TERM to KILL; less if the lease would end first")
	return cmd
}

// readArguments reads the name, any further flags, and the command.
func (r *run) readArguments(cmd *cobra.Command, args []string) error {
	if r.resumes() {
		if r.shared || r.fair || r.flags.Changed("permits") {
			return errors.New("the ticket says what kind of lock it is, so --resume takes no -s, --permits or --fair")
		}
	} else if len(args) == 0 {
		return errRunUsage
	} else if err := r.readName(args); err != nil {
		return cmd.FlagErrorFunc()(cmd, err)
	}
	if help, _ := r.flags.GetBool("help"); help {
		return pflag.ErrHelp
	}
	if r.tookNodeForName() {
		return errors.New("a space seems to have cut --nodes short; put the list in quotes")
	}
	if r.maxHold.Duration > 0 && r.minHold.Duration > r.maxHold.Duration {
		return errors.New("--min-hold is longer than --max-hold")
	}
	return cmp.Or(r.check(), r.readCommand(r.flags.Args()))
}

func (r *run) resumes() bool { return r.flags.Changed("resume") }

// readName reads the name and the flags that follow it.
func (r *run) readName(args []string) error {
	r.name = args[0]
	if err := r.flags.Parse(args[1:]); err != nil || !r.resumes() {
		return err
	}
	return errors.New("the ticket names the lock, so --resume takes no name")
}

// tookNodeForName recognises `--nodes a, b NAME -- COMMAND`, which would lock b and run NAME.
func (r *run) tookNodeForName() bool {
	nodes, _ := r.flags.GetStringArray("nodes")
	return strings.HasSuffix(strings.Join(nodes, ""), ",") && r.flags.ArgsLenAtDash() < 0 && slices.Contains(r.flags.Args(), "--")
}

func (r *run) readCommand(args []string) error {
	switch hasScript := r.flags.Changed("command"); {
	case hasScript && len(args) > 0:
		return errors.New("-c takes the whole command as one argument; put it in quotes")
	case hasScript:
		args = []string{cmp.Or(os.Getenv("SHELL"), defaultShell), shellFlag, r.script}
	case len(args) == 0:
		return errRunUsage
	}
	r.argv = args
	if !r.flags.Changed("label") {
		r.label = strings.ToValidUTF8(filepath.Base(args[0]), "?") // The arguments may be secret.
	}
	return nil
}

// execute runs the command under its lease.
func (r *run) execute(ctx context.Context, nodes *connection) error {
	// This comes before the lock, so that a typing mistake costs no wait.
	if _, err := exec.LookPath(r.argv[0]); err != nil {
		return cannotRun(err)
	}
	signals := catchRelayed()
	nodes.config.Observer = &r.take
	period := min(r.ttl.Duration, nodes.guard.Duration)
	return nodes.with(func(client *redlock.Client) error {
		lease, err := r.source(period).until(ctx, client, signals)
		if err != nil {
			return err
		}
		s := newSupervisor(lease, period, r.limits)
		outcome := s.run(r.command(lease), signals)
		switch err := unlock(ctx, client, lease); {
		case errors.Is(err, redlock.ErrLost):
			outcome = err
		case err != nil && !errors.Is(outcome, redlock.ErrLost):
			say(err.Error()) // The command ran under the lock, so its code stands.
		}
		return s.noteInterruption(outcome)
	})
}

// source gets a lease that is fit to start the command under.
func (r *run) source(period time.Duration) leaseSource {
	return func(ctx context.Context, client *redlock.Client) (lease *redlock.Lease, err error) {
		for {
			if r.resumes() {
				lease, err = client.Resume(ctx, r.ticket, r.options()...)
			} else {
				lease, err = r.lock(ctx, client)
			}
			if err != nil {
				return nil, err
			}
			if err = awaitRenewal(ctx, lease, period); err == nil {
				return lease, nil
			}
			_ = lease.Unlock(ctx)
			// Nothing has run yet, so a run that waits for good can wait again.
			if !errors.Is(err, redlock.ErrLost) || r.resumes() || r.nonblock || r.flags.Changed("wait") {
				return nil, err
			}
		}
	}
}

func (r *run) command(lease *redlock.Lease) *exec.Cmd {
	cmd := exec.Command(r.argv[0], r.argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "REDLOCK_NAME="+lease.Names()[0], "REDLOCK_TOKEN="+strconv.FormatInt(lease.Token(), 10), enclosingEntry())
	if r.permits > 0 || r.resumes() {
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
