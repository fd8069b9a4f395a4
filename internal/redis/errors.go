package redis

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

const rightsCure = "grant the user the rights listed in docs/operations.md"

func permanent(cause, cure string) node.RefusedError {
	return node.RefusedError{Cause: cause, Cure: cure, Permanent: true}
}

var (
	replica = node.RefusedError{Cause: "it is a replica", Cure: "list independent masters only, or run REPLICAOF NO ONE on it", Permanent: true, Moved: true}
	// clustered is seen only if the server's mode has changed, or INFO has hidden it.
	clustered = node.RefusedError{Cause: "it runs in cluster mode", Cure: "list a member's own address, and let the user call INFO", Permanent: true, Moved: true}
	migrating = node.RefusedError{Cause: "its hash slot is being migrated"}
	sentinel  = permanent("it is a Sentinel", "name its master, as in redis://host:26379?master_set=NAME")
)

// knownRefusals are matched anywhere in the text, since each version of Redis
// wraps the errors of scripts in its own way. An empty cause keeps the server's.
var knownRefusals = []struct {
	sign string
	node.RefusedError
}{
	{"UNFIT info", permanent("its scripts cannot call INFO, which is how a restart is noticed", "add +info to the user's rights, or see UnsafeTrustMarker if the server forbids it")},
	{"WRONGPASS", permanent("wrong user name or password", "correct the credentials")},
	{"NOAUTH", permanent("a password is required", "give one, as in redis://:password@host")},
	{"NOPERM", permanent("", rightsCure)},
	{"ACL failure", permanent("", rightsCure)},
	{"user executing the script can't", permanent("", rightsCure)},
	{"DB index is out of range", permanent("no such database", "correct the number in the URL")},
	{"unknown command", permanent("it does not run scripts", "make EVAL and EVALSHA available")},
	{"UNFIT anonymous", permanent("its INFO has neither run_id nor master_replid, so a restart would go unnoticed", "see UnsafeTrustMarker")},
	{"command called from", permanent("", "make INFO, TIME and the hash commands available to scripts")},
	{"protected mode", permanent("it runs in protected mode", "give it a password, and the client too")},
	{"UNFIT replica", replica},
	{"READONLY", replica},
	{"MASTERDOWN", replica},
	{"UNFIT cluster", clustered},
	{"MOVED ", node.RefusedError{Cause: "another member of its cluster serves the hash slot", Moved: true}},
	{"Hash slot not served", node.RefusedError{Cause: "no member of its cluster serves the hash slot", Cure: "assign all slots", Permanent: true, Moved: true}},
	{"CLUSTERDOWN", node.RefusedError{Cause: "its cluster is down", Moved: true}},
	{"ASK ", migrating},
	{"TRYAGAIN", migrating},
	{"non local key", migrating},
	{"not allowed in cluster mode", permanent("a cluster has only database 0", "take the number out of the URL")},
	{"LATE ", node.RefusedError{Cause: "the request reached it too late"}},
	{"MISCONF", node.RefusedError{Cause: "MISCONF: it cannot save to disk, and refuses writes", Cure: "fix its disk, or turn persistence off"}},
	{"OOM ", node.RefusedError{Cause: "OOM: it is out of memory", Cure: "raise maxmemory, or move other data off it"}},
}

// explain turns a ServerError into a cause and a cure, and leaves other errors alone.
func (e *Endpoint) explain(err error) error {
	text, ok := errors.AsType[ServerError](err)
	if !ok {
		return err
	}
	if policy, ok := detail(text, "UNFIT evicts "); ok {
		return new(permanent("it may evict locks under maxmemory-policy "+policy+", and does not count evictions", "set maxmemory-policy noeviction"))
	}
	if format, ok := detail(text, "UNFIT format "); ok {
		return new(permanent("its marker has the newer format "+format, "upgrade this client"))
	}
	if guard, ok := detail(text, "UNFIT guard "); ok {
		ms, _ := strconv.ParseInt(guard, 10, 64)
		return node.OtherGuard(time.Duration(ms)*time.Millisecond, e.policy.Guard)
	}
	refusal, _ := known(text)
	if refusal.Cause == "" {
		refusal.Cause = string(text)
	}
	// A master that has stepped down is part of a failover, which ends by itself.
	refusal.Permanent = refusal.Permanent && (!refusal.Moved || !e.hasVoted())
	return &refusal
}

func known(text ServerError) (node.RefusedError, bool) {
	for _, refusal := range knownRefusals {
		if strings.Contains(string(text), refusal.sign) {
			return refusal.RefusedError, true
		}
	}
	return node.RefusedError{}, false
}

// explainKey names the ACL pattern that is missing, if err refuses a script its one
// declared key, which is the marker. It leaves other errors alone.
func explainKey(err error, marker string) error {
	text, _ := errors.AsType[ServerError](err)
	if !strings.HasPrefix(string(text), "NOPERM") || !strings.Contains(string(text), "permissions to access") {
		return err
	}
	namespace, _, _ := strings.Cut(marker, node.Reserved)
	return new(permanent("the user may not access the library's own keys", "add the key pattern ~"+namespace+node.Reserved+"* to its rights"))
}

// detail returns the word that follows sign in text.
func detail(text ServerError, sign string) (string, bool) {
	_, rest, found := strings.Cut(string(text), sign)
	word, _, _ := strings.Cut(rest, " ")
	return word, found
}

// explainLogin never repeats the server's words, which may echo the password. To blank
// it out would give away a short one by where the blanks fall.
func explainLogin(text ServerError) error {
	refusal, ok := known(text)
	if refusal.Cause == "" {
		refusal.Cause = "it refused the login"
	}
	if !ok {
		refusal.Cure = "see the server's log"
		for _, passing := range []string{"LOADING", "BUSY", "max number of clients"} {
			if strings.Contains(string(text), passing) {
				refusal.Cause, refusal.Cure = refusal.Cause+": "+passing, ""
			}
		}
	}
	return &refusal
}
