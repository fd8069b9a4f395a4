// Package redis is all that the library knows of Redis: addresses, connections, the
// scripts that run on the nodes, and what differs between servers. It is the only
// importer of rueidis, and knows nothing of majorities.
package redis

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"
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

// scripts are a pair for one policy and dialect. Those are compiled in as constants,
// so that no call has to send or parse them.
type scripts struct {
	batch, admin *Script
}

// scriptCache is by the constants' text. A process uses few, however many clients it has.
var scriptCache = struct {
	sync.Mutex
	byConstants map[string]scripts
}{byConstants: map[string]scripts{}}

// The first line is for Dragonfly, which otherwise refuses keys that were not declared.
const constants = `--!df flags=allow-undeclared-keys
local RESERVED, MARKER, FENCE, QUEUE, WAKE = '%[1]s', '%[1]snode', '%[1]sfence', '%[1]squeue:', '%[2]s'
local GUARD, VOTING_AGE, MAX_LEAD, PLACE_LEASE = '%d', %d, %d, %d
local DATABASE, CLUSTER, IGNORE_EVICTION, TRUST_MARKER, READ_ONLY = '%d', %t, %t, %t, %t
local EPOCH = '%s'
`

func scriptsFor(p Policy, d Dialect) scripts {
	reserved := d.namespace() + node.Reserved
	head := fmt.Sprintf(constants, reserved, d.Channel(""),
		drift.Milliseconds(p.Guard), drift.Outlast(p.Guard+d.Overlap).Microseconds()+1, p.Guard.Microseconds()/2, node.PlaceLease.Milliseconds(),
		d.Database, d.Tag != "", p.IgnoreEviction, p.TrustMarker, p.ReadOnly, d.Epoch)
	scriptCache.Lock()
	defer scriptCache.Unlock()
	pair, known := scriptCache.byConstants[head]
	if !known {
		pair = scripts{newScript(head+expand("batch"), reserved+"node"), newScript(head+expand("admin"), reserved+"node")}
		// Each failover brings a new epoch, so those would pile up.
		if d.Epoch == "" {
			scriptCache.byConstants[head] = pair
		}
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
