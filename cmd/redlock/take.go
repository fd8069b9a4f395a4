package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/quorumlock/quorumlock/cmd/internal/cli"
	"github.com/quorumlock/quorumlock/redlock"
)

// A take is the part of a command line that says which lock to take, and how to wait for it.
type take struct {
	flags *pflag.FlagSet
	name  string

	nonblock, shared, fair, verbose bool
	busyCode, permits               int
	label                           string
	wait, ttl, minHold              cli.Duration

	// nested means that an enclosing `run` has a share of the same lock.
	nested atomic.Bool
}

// flockSpellings are the other names that flock(1) has for its flags.
var flockSpellings = map[string]string{"nb": "nonblock", "nonblocking": "nonblock", "timeout": "wait"}

func (t *take) addFlags(flags *pflag.FlagSet) {
	t.flags, t.ttl.Duration = flags, defaultPeriod
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(flockSpellings[name], name))
	})
	flags.BoolVarP(&t.nonblock, "nonblock", "n", false, "fail if the lock is busy; also --nb")
	flags.VarP(&t.wait, "wait", "w", "fail if the lock is still busy after this long; also --timeout")
	flags.IntVarP(&t.busyCode, "conflict-exit-code", "E", exitNo, "exit `code` for a busy lock; never for an outage")
	flags.BoolVarP(&t.shared, "shared", "s", false, "take a read lock")
	flags.VarPF(opposite{&t.shared}, "exclusive", "x", "take an exclusive lock, which is the default; also -e").NoOptDefVal = "true"
	alias := flags.VarPF(opposite{&t.shared}, "e", "e", "")
	alias.NoOptDefVal, alias.Hidden = "true", true
	flags.IntVar(&t.permits, "permits", 0, "take one of `k` permits")
	flags.BoolVar(&t.fair, "fair", false, "keep the place in the queue even while unreachable, and let no later waiter pass")
	flags.StringVar(&t.label, "label", "", "`text` shown beside the holder")
	flags.Var(&t.ttl, "ttl", "how long the lock outlasts a crash")
	flags.Var(&t.minHold, "min-hold", "keep the name taken for this long, even if the work ends sooner")
	flags.BoolVar(&t.verbose, "verbose", false, "say who has a busy lock, and how long the wait took")
}

// An opposite is a flag that undoes another, so that the later of the two wins.
type opposite struct{ other *bool }

func (o opposite) Set(text string) error {
	value, err := strconv.ParseBool(text)
	*o.other = !value
	return err
}

func (opposite) String() string { return "false" }
func (opposite) Type() string   { return "bool" }

// IsBoolFlag keeps a default out of the help.
func (opposite) IsBoolFlag() bool { return true }

func (t *take) check() error {
	if t.shared && t.flags.Changed("permits") {
		return errors.New("--permits limits the holders and -s does not; choose one")
	}
	if t.busyCode < 0 || t.busyCode > math.MaxUint8 {
		return fmt.Errorf("-E %d is out of range; an exit code is 0 to 255", t.busyCode)
	}
	return nil
}

func (t *take) options() []redlock.Option {
	options := []redlock.Option{redlock.WithTTL(t.ttl.Duration), redlock.WithMinHold(t.minHold.Duration), redlock.WithLabel(t.label)}
	if t.nonblock {
		options = append(options, redlock.WithWait(0))
	} else if t.flags.Changed("wait") {
		options = append(options, redlock.WithWait(t.wait.Duration))
	}
	if t.flags.Changed("permits") {
		options = append(options, redlock.WithPermits(t.permits))
	}
	if t.shared {
		options = append(options, redlock.WithShared())
	}
	if t.fair {
		options = append(options, redlock.WithFair())
	}
	return options
}

// lock waits for the lock as the flags say. The client's observer must be t.
func (t *take) lock(ctx context.Context, client *redlock.Client) (*redlock.Lease, error) {
	if err := t.checkNesting(ctx, client); err != nil {
		return nil, err
	}
	lease, err := client.Lock(ctx, t.name, t.options()...)
	if !errors.Is(err, redlock.ErrLocked) {
		return lease, err
	}
	// Being busy is routine in these cases, and cron mails any output.
	if !t.verbose && (t.busyCode == 0 || t.nonblock && !isTerminal(os.Stderr)) {
		err = nil
	}
	return nil, &exitError{t.busyCode, err}
}

// Observe says why nothing is happening. Waiting for a holder is routine, so that is
// said only if somebody is listening, or if the wait might never end.
func (t *take) Observe(event redlock.Event) {
	switch {
	case event.Kind == redlock.EventGranted && t.verbose:
		say(fmt.Sprintf("got %q after %v", event.Names[0], span(event.Duration)))
	case event.Kind != redlock.EventWaiting:
	case t.nested.Load():
		say(fmt.Sprintf("waiting for %q, of which an enclosing run has a share: %v", t.name, event.Err))
	case t.verbose || isTerminal(os.Stderr) || !errors.Is(event.Err, redlock.ErrLocked):
		say(fmt.Sprintf("waiting for %q: %v", event.Names[0], event.Err))
	}
}

// catchRelayed leaves alone what is ignored, as under nohup, so that a command inherits that.
func catchRelayed() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, relayed := range relayedSignals {
		if !signal.Ignored(relayed) {
			signal.Notify(signals, relayed)
		}
	}
	return signals
}

// A leaseSource gets a lease, and may wait for it.
type leaseSource func(context.Context, *redlock.Client) (*redlock.Lease, error)

// until waits for the lease or a signal.
func (get leaseSource) until(ctx context.Context, client *redlock.Client, signals <-chan os.Signal) (lease *redlock.Lease, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		lease, err = get(ctx, client)
	}()
	select {
	case <-done:
		return lease, err
	case received := <-signals:
		cancel()
		<-done // Closing the client releases a lock that was granted meanwhile.
		err = &exitError{code: signalCode(received.(syscall.Signal))}
		if received == syscall.SIGINT {
			err = &interruptedError{outcome: err}
		}
		return nil, err
	}
}

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd()))
}
