// Package redis is all that the library knows of Redis: addresses, connections, the
// scripts that run on the nodes, and what differs between servers. It is the only
// importer of rueidis, and knows nothing of majorities.
package redis

import (
	"cmp"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
)

//go:embed lua/*.lua
var sources embed.FS

// Policy is what a client requires of a server before it counts its votes.
type Policy struct {
	Guard time.Duration
	// IgnoreEviction lets a server vote that has evicted keys.
	IgnoreEviction bool
	// TrustMarker takes the marker's word, without asking the server whether it has restarted.
	TrustMarker bool
	// ReadOnly leaves the marker as it is, and accepts any guard.
	ReadOnly bool
}

// A Dialect is how one server differs from a plain one.
type Dialect struct {
	Database int
	// Tag is the hash tag that keeps all keys in one slot of a cluster, or empty.
	Tag string
	// Overlap is how long an earlier master may go on answering after this one's promotion.
	Overlap time.Duration
	// Epoch is the number under which Sentinels have named this master, or empty.
	Epoch string
}

// namespace is what goes before every key.
func (d Dialect) namespace() string {
	if d.Tag == "" {
		return ""
	}
	return "{" + d.Tag + "}"
}

// Channel is where a server publishes the messages for client.
func (d Dialect) Channel(client string) string {
	return node.Reserved + "wake:" + d.namespace() + client
}

// A Script is Lua source, and the one key that calls of it declare.
type Script struct {
	Source, SHA, Key string
}

// scripts are a pair for one policy and dialect.
type scripts struct {
	batch, admin *Script
}

type variant struct {
	Policy
	Dialect
}

// scriptCache holds few variants, however many clients a process has.
var scriptCache = struct {
	sync.Mutex
	byVariant map[variant]scripts
}{byVariant: map[variant]scripts{}}

// header is for Dragonfly, which otherwise refuses keys that were not declared.
const header = "--!df flags=allow-undeclared-keys\n"

var constantName = regexp.MustCompile(`\b[A-Z][A-Z_]+\b`)

// scriptsFor writes the policy and the dialect into the scripts, as the literals that
// some names stand for. So no call has to send them, and no function to capture them.
func scriptsFor(p Policy, d Dialect) scripts {
	scriptCache.Lock()
	defer scriptCache.Unlock()
	if pair, known := scriptCache.byVariant[variant{p, d}]; known {
		return pair
	}
	reserved, number := d.namespace()+node.Reserved, func(n int64) string { return strconv.FormatInt(n, 10) }
	literals := map[string]string{
		"RESERVED": strconv.Quote(reserved), "MARKER": strconv.Quote(reserved + "node"), "FENCE": strconv.Quote(reserved + "fence"),
		"QUEUE": strconv.Quote(reserved + "queue:"), "WAKE": strconv.Quote(d.Channel("")),
		"DATABASE": strconv.Quote(strconv.Itoa(d.Database)), "EPOCH": strconv.Quote(d.Epoch), "CLUSTER": strconv.FormatBool(d.Tag != ""),
		// GUARD and PLACE_LEASE are in milliseconds, and the other two in microseconds.
		"GUARD": strconv.Quote(number(drift.Milliseconds(p.Guard))), "PLACE_LEASE": number(node.PlaceLease.Milliseconds()),
		"VOTING_AGE": number(drift.Outlast(p.Guard+d.Overlap).Microseconds() + 1), "MAX_LEAD": number(p.Guard.Microseconds() / 2),
		"IGNORE_EVICTION": strconv.FormatBool(p.IgnoreEviction), "TRUST_MARKER": strconv.FormatBool(p.TrustMarker),
		"READ_ONLY": strconv.FormatBool(p.ReadOnly), "GROUP_HEADER": number(groupHeader),
	}
	build := func(name string) *Script {
		source := constantName.ReplaceAllStringFunc(expand(name), func(word string) string { return cmp.Or(literals[word], word) })
		return newScript(header+source, reserved+"node")
	}
	pair := scripts{build("batch"), build("admin")}
	// Each failover brings a new epoch, so those would pile up.
	if d.Epoch == "" {
		scriptCache.byVariant[variant{p, d}] = pair
	}
	return pair
}

func newScript(source, key string) *Script {
	sum := sha1.Sum([]byte(source))
	return &Script{Source: source, SHA: hex.EncodeToString(sum[:]), Key: key}
}

// expand returns a Lua file with each line "--include name" replaced by that file.
func expand(name string) string {
	text, err := sources.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	var source strings.Builder
	for line := range strings.Lines(string(text)) {
		if included, ok := strings.CutPrefix(strings.TrimSpace(line), "--include "); ok {
			line = expand(included)
		}
		source.WriteString(line)
	}
	return source.String()
}
