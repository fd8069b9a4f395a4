package node

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

var (
	// ErrClosed answers operations on a closed node.
	ErrClosed = errors.New("client is closed")
	// ErrOverloaded answers takes past MaxQueued.
	ErrOverloaded = fmt.Errorf("more than %d operations are waiting to be sent", MaxQueued)

	errBehind = errors.New("it is too slow: the last renewal is still waiting to be sent")
)

// A RefusedError is a server's own refusal, with the cure if one is known.
type RefusedError struct {
	Cause, Cure string
	// Permanent means that it takes an operator to change the answer.
	Permanent bool
}

func (e *RefusedError) Error() string {
	if e.Cure == "" {
		return e.Cause
	}
	return e.Cause + " (" + e.Cure + ")"
}

// Permanent reports whether waiting cannot cure err.
func Permanent(err error) bool {
	refused, ok := errors.AsType[*RefusedError](err)
	return ok && refused.Permanent
}

// broken reports whether err leaves a connection unusable.
func broken(err error) bool {
	if err == nil {
		return false
	}
	_, refused := errors.AsType[*RefusedError](err)
	return !refused
}

const (
	rightsCure = "grant the user the rights listed in docs/operations.md"
	noScript   = "NOSCRIPT"
)

// knownRefusals are matched anywhere in the text, since each version of Redis
// wraps the errors of scripts in its own way. An empty cause keeps the server's.
var knownRefusals = []struct {
	sign string
	RefusedError
}{
	{"WRONGPASS", RefusedError{"wrong user name or password", "correct the credentials", true}},
	{"NOAUTH", RefusedError{"a password is required", "give one, as in redis://:password@host", true}},
	{"NOPERM", RefusedError{"", rightsCure, true}},
	{"ACL failure", RefusedError{"", rightsCure, true}},
	{"user executing the script can't", RefusedError{"", rightsCure, true}},
	{"DB index is out of range", RefusedError{"no such database", "correct the number in the URL", true}},
	{"unknown command", RefusedError{"it is a Sentinel, or does not run scripts", "list independent masters instead", true}},
	{"command called from script", RefusedError{"", "make INFO, TIME and the hash commands available to scripts", true}},
	{"protected mode", RefusedError{"it runs in protected mode", "give it a password, and the client too", true}},
	{noScript, RefusedError{noScript, "", false}},
	{"UNFIT replica", replica},
	{"READONLY", replica},
	{"MASTERDOWN", replica},
	{"UNFIT cluster", clustered},
	{"CLUSTERDOWN", clustered},
	{"not allowed in cluster mode", clustered},
	{"MISCONF", RefusedError{"MISCONF: it cannot save to disk, and refuses writes", "fix its disk, or turn persistence off", false}},
	{"OOM ", RefusedError{"OOM: it is out of memory", "raise maxmemory, or move other data off it", false}},
}

var (
	replica   = RefusedError{"it is a replica", "list independent masters only, or run REPLICAOF NO ONE on it", true}
	clustered = RefusedError{"it runs in cluster mode", "use independent masters with cluster-enabled no", true}
)

// explain turns a server's error text into a cause and a cure.
func explain(text string, policy Policy) *RefusedError {
	if evicting, ok := strings.CutPrefix(text, "UNFIT evicts "); ok {
		return &RefusedError{"it may evict locks: it has a memory limit and maxmemory-policy " + evicting,
			"set maxmemory-policy noeviction", true}
	}
	if format, ok := strings.CutPrefix(text, "UNFIT format "); ok {
		return &RefusedError{"its marker has the newer format " + format, "upgrade this client", true}
	}
	if guard, ok := strings.CutPrefix(text, "UNFIT guard "); ok {
		ms, _ := strconv.ParseInt(guard, 10, 64)
		return &RefusedError{
			fmt.Sprintf("its restart guard is %v and this client's is %v", time.Duration(ms)*time.Millisecond, policy.Guard),
			"give every client the same RestartGuard, or stop them all and run `redlock init` with the new one", true,
		}
	}
	for _, known := range knownRefusals {
		if strings.Contains(text, known.sign) {
			refusal := known.RefusedError
			if refusal.Cause == "" {
				refusal.Cause = text
			}
			return &refusal
		}
	}
	return &RefusedError{Cause: text}
}
