package redis

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// Inspect implements node.Conn.
func (s *session) Inspect(key string) (node.View, error) {
	return s.view("inspect", s.namespace+key)
}

// Watch implements node.Conn.
func (s *session) Watch(key, client string, d time.Duration) (node.View, error) {
	return s.view("watch", s.namespace+key, client, strconv.FormatInt(d.Milliseconds(), 10))
}

func (s *session) view(args ...string) (view node.View, err error) {
	view.Stamp, err = s.command(func(in *reader, stamp node.Stamp) {
		in.list(func(in *reader) {
			view.Keys = s.readKeys(in, stamp)
			in.each(func(in *reader) {
				if place, ok := parsePlace(in.text(), in.text(), time.UnixMicro(stamp.Now)); ok {
					view.Places = append(view.Places, place)
				}
			})
		})
	}, args...)
	slices.SortFunc(view.Places, func(a, b node.Place) int { return cmp.Compare(b.Waited, a.Waited) })
	return view, err
}

var globQuoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Scan implements node.Conn.
func (s *session) Scan(prefix, cursor string) (view node.View, next string, err error) {
	view.Stamp, err = s.command(func(in *reader, stamp node.Stamp) {
		in.list(func(in *reader) { view.Keys, next = s.readKeys(in, stamp), in.text() })
	}, "scan", cmp.Or(cursor, "0"), globQuoter.Replace(s.namespace+prefix)+"*")
	view.Keys = slices.DeleteFunc(view.Keys, func(stored node.Stored) bool { return strings.HasPrefix(stored.Key, node.Reserved) })
	if next == "0" {
		next = ""
	}
	return view, next, err
}

// readKeys reads a list of what contents in operate.lua returns.
func (s *session) readKeys(in *reader, stamp node.Stamp) (keys []node.Stored) {
	in.each(func(in *reader) {
		in.list(func(in *reader) {
			stored := node.Stored{Key: strings.TrimPrefix(in.text(), s.namespace), Other: in.text()}
			stored.TTL = time.Duration(max(in.number(), 0)) * time.Millisecond
			in.each(func(in *reader) {
				if entry, ok := parseEntry(in.text(), in.text(), time.UnixMicro(stamp.Now), stored.TTL); ok {
					stored.Entries = append(stored.Entries, entry)
				}
			})
			keys = append(keys, stored)
		})
	})
	return keys
}

// entryFormat is the format that entry.lua describes.
var entryFormat = regexp.MustCompile(
	`(?s)^holds=(\d{1,9}) h0=(\d+) at=(\d{1,15})(?: until=(\d{1,15})(?: permit=(\d{1,9})/(\d{1,9}))?)?(?: label=(.*))?$`)

// parseEntry reports false for an entry that has expired or is not ours.
func parseEntry(owner, value string, now time.Time, keyTTL time.Duration) (node.Entry, bool) {
	parts := entryFormat.FindStringSubmatch(value)
	if parts == nil {
		return node.Entry{}, false
	}
	number := func(part int) int64 {
		n, _ := strconv.ParseInt(parts[part], 10, 64)
		return n
	}
	entry := node.Entry{
		Owner: owner, Label: parts[7], Mode: node.Exclusive,
		Holds: int(number(1)), Permit: int(number(5)), Permits: int(number(6)),
		Age: max(now.Sub(time.UnixMilli(number(3))), 0), TTL: keyTTL,
	}
	if _, timed := node.ParseOwner(owner); timed {
		entry.Token = number(2)
	}
	if parts[4] == "" {
		return entry, true
	}
	entry.Mode, entry.TTL = node.Shared, time.UnixMilli(number(4)).Sub(now)
	if entry.Permits > 0 {
		entry.Mode = node.Permit
	}
	return entry, entry.TTL > 0
}

// parsePlace reports false for a place that has expired, is not ours, or is a holder's
// that waits to restore its entry.
func parsePlace(owner, record string, now time.Time) (node.Place, bool) {
	var stored struct {
		Mode    node.Mode `json:"mode"`
		Arrival int64     `json:"ticket,string"`
		Expires float64   `json:"expires"`
		Fair    bool      `json:"fair"`
	}
	client, _ := node.ParseOwner(owner)
	if json.Unmarshal([]byte(record), &stored) != nil || client == "" || stored.Arrival == 0 || stored.Expires <= float64(now.UnixMilli()) {
		return node.Place{}, false
	}
	waited := max(now.Sub(time.UnixMicro(stored.Arrival)), 0)
	return node.Place{Client: client, Mode: stored.Mode, Fair: stored.Fair, Waited: waited}, true
}
