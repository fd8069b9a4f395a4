package node

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tombstone is the owner of a revoked lock.
const tombstone = "revoked"

// A View is what a node stores for some keys.
type View struct {
	Server uint64
	Keys   []Stored
	// Places is the queue of an inspected key, in order.
	Places []Place
}

// Stored is what is at one key.
type Stored struct {
	Key string
	// Other is "foreign" for another library's lock, and "data" for a key with no TTL.
	Other   string
	TTL     time.Duration
	Entries []Entry
}

// An Entry is one owner's hold on a key.
type Entry struct {
	Owner, Label           string
	Mode                   Mode
	Permit, Permits, Holds int
	Age, TTL               time.Duration
	Revoked                bool
}

// A Place is a client that waits for a key.
type Place struct {
	Client string
	Mode   Mode
	Fair   bool
	Waited time.Duration
}

// Inspect reads one key and its queue.
func (r *Redis) Inspect(ctx context.Context, key string) (view View, err error) {
	err = r.operate(ctx, func(c *conn) error {
		view = View{}
		in, err := c.command("inspect", key)
		if err != nil {
			return err
		}
		now := view.readKeys(&in)
		in.list(func(places *reader) {
			for places.more() {
				if place, ok := parsePlace(places.text(), places.text(), now); ok {
					view.Places = append(view.Places, place)
				}
			}
		})
		slices.SortFunc(view.Places, func(a, b Place) int { return cmp.Compare(b.Waited, a.Waited) })
		return in.err()
	})
	return view, err
}

var globQuoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Scan reads the locks whose keys start with prefix. A key may come twice.
func (r *Redis) Scan(ctx context.Context, prefix string) (view View, err error) {
	pattern := globQuoter.Replace(prefix) + "*"
	err = r.operate(ctx, func(c *conn) error {
		view = View{}
		for cursor := "0"; ; {
			in, err := c.command("scan", cursor, pattern)
			if err != nil {
				return err
			}
			view.readKeys(&in)
			if cursor = in.text(); cursor == "0" || in.err() != nil {
				return in.err()
			}
		}
	})
	return view, err
}

// readKeys adds a reply's keys to v, and returns the node's time.
func (v *View) readKeys(in *reader) time.Time {
	v.Server = serverOf(in.text())
	now := time.UnixMicro(in.number())
	in.list(func(keys *reader) {
		for keys.more() {
			keys.list(func(key *reader) { v.Keys = append(v.Keys, readStored(key, now)) })
		}
	})
	return now
}

func readStored(in *reader, now time.Time) Stored {
	stored := Stored{Key: in.text(), Other: in.text(), TTL: time.Duration(max(in.number(), 0)) * time.Millisecond}
	in.list(func(fields *reader) {
		for fields.more() {
			if entry, ok := parseEntry(fields.text(), fields.text(), now, stored.TTL); ok {
				stored.Entries = append(stored.Entries, entry)
			}
		}
	})
	return stored
}

// entryFormat is the format that entry.lua describes.
var entryFormat = regexp.MustCompile(
	`(?s)^holds=(\d{1,9}) h0=\d+ at=(\d{1,15})(?: until=(\d{1,15})(?: permit=(\d{1,9})/(\d{1,9}))?)?(?: label=(.*))?$`)

// parseEntry reports false for an entry that has expired or is not ours.
func parseEntry(owner, value string, now time.Time, keyTTL time.Duration) (Entry, bool) {
	parts := entryFormat.FindStringSubmatch(value)
	if parts == nil {
		return Entry{}, false
	}
	number := func(part int) int64 {
		n, _ := strconv.ParseInt(parts[part], 10, 64)
		return n
	}
	entry := Entry{
		Owner: owner, Label: parts[6], Mode: Exclusive, Revoked: owner == tombstone,
		Holds: int(number(1)), Permit: int(number(4)), Permits: int(number(5)),
		Age: max(now.Sub(time.UnixMilli(number(2))), 0), TTL: keyTTL,
	}
	if parts[3] == "" {
		return entry, true
	}
	entry.Mode, entry.TTL = Shared, time.UnixMilli(number(3)).Sub(now)
	if entry.Permits > 0 {
		entry.Mode = Permit
	}
	return entry, entry.TTL > 0
}

// parsePlace reports false for a place that has expired or is not ours.
func parsePlace(owner, record string, now time.Time) (Place, bool) {
	var stored struct {
		Mode    Mode    `json:"mode"`
		Ticket  int64   `json:"ticket,string"`
		Expires float64 `json:"expires"`
		Fair    bool    `json:"fair"`
	}
	colon := strings.LastIndexByte(owner, ':')
	if json.Unmarshal([]byte(record), &stored) != nil || colon < 0 || stored.Expires <= float64(now.UnixMilli()) {
		return Place{}, false
	}
	waited := max(now.Sub(time.UnixMicro(stored.Ticket)), 0)
	return Place{Client: owner[:colon], Mode: stored.Mode, Fair: stored.Fair, Waited: waited}, true
}
