package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/redlock"
)

// enclosingVariable lists the runs that a process is under, each as host:pid.
const enclosingVariable = "REDLOCK_ENCLOSING"

// enclosingEntry is the variable for the command of this process.
func enclosingEntry() string {
	host, _ := os.Hostname()
	return enclosingVariable + "=" + strings.TrimSpace(fmt.Sprintf("%s %s:%d", os.Getenv(enclosingVariable), host, os.Getpid()))
}

// isOwner allows for an owner that has only the start of a long host name.
func isOwner(run, owner string) bool {
	host, pid, _ := strings.Cut(run, ":")
	ownerHost, rest, _ := strings.Cut(owner, ":")
	return strings.HasPrefix(host, ownerHost) && strings.HasPrefix(rest, pid+":")
}

// checkNesting refuses to wait for a lock that is kept until this process has ended. It
// asks the nodes, since the same name may be another lock under other flags.
func (t *take) checkNesting(ctx context.Context, client *redlock.Client) error {
	enclosing := strings.Fields(os.Getenv(enclosingVariable))
	if len(enclosing) == 0 || t.nonblock {
		return nil
	}
	found, _ := client.Inspect(ctx, t.name) // The lock call will explain a failure.
	ours := slices.DeleteFunc(found.Holders, func(h redlock.Holder) bool {
		return !slices.ContainsFunc(enclosing, func(run string) bool { return isOwner(run, h.Owner) })
	})
	if len(ours) == 0 {
		return nil
	}
	t.nested.Store(true)
	if mode := ours[0].Mode; mode == redlock.Shared && t.shared || mode == redlock.Permit && len(ours) < t.permits {
		return nil
	}
	code := exitUsage
	if t.flags.Changed("wait") { // The caller is prepared for a busy lock.
		code = t.busyCode
	}
	return &exitError{code, fmt.Errorf("%q is held by an enclosing `redlock run`, so this one would wait for itself", t.name)}
}
