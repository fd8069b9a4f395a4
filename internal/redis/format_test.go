package redis_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/internal/node"
)

// format1 is a node's data as the first release wrote it, with | between the words
// of a command. Every later release must read it, so it is never to be edited.
// <+Nh> is node time in milliseconds, and <identity> is run_id:master_replid.
const format1 = `
HSET|__redlock__:node|format|1|identity|<identity>|guard_ms|360000000|votes_from_us|<-5h>000|waiters_until_ms|<+5h>
HSET|__redlock__:fence|1667|<+7h>000

HSET|stock|web:41:abcdefghijkl:1|holds=2 h0=<-4h>000 at=<-1h> label=nightly until=1 run
PEXPIRE|stock|7200000

HSET|report|web:41:abcdefghijkl:2|holds=1 h0=<-3h>000 at=<-2h> until=<+3h>
HSET|report|web:41:abcdefghijkl:3|holds=1 h0=<-3h>000 at=<-2h> until=<-1h>
PEXPIRE|report|14400000

HSET|pool|web:41:abcdefghijkl:4|holds=1 h0=<-2h>000 at=<-1h> until=<+2h> permit=1/3 label=upload
PEXPIRE|pool|7200000
HSET|__redlock__:permit:1:pool|web:41:abcdefghijkl:4|
PEXPIRE|__redlock__:permit:1:pool|7200000

HSET|gone|revoked|holds=0 h0=0 at=<-1h>
PEXPIRE|gone|360000000

ZADD|__redlock__:queue:stock|<-2h>000|c:1|<-1h>000|db:7:mnopqrstuvwx:9
PEXPIRE|__redlock__:queue:stock|18000000
HSET|__redlock__:places:stock|c:1|{"mode":"exclusive","ticket":"<-2h>000","expires":<+5h>,"turn":3600000,"listens":true}
HSET|__redlock__:places:stock|db:7:mnopqrstuvwx:9|{"mode":"shared","ticket":"<-1h>000","expires":<+4h>,"fair":true}
PEXPIRE|__redlock__:places:stock|18000000
`

const web = "web:41:abcdefghijkl:"

func newFormat1(t *testing.T) *subject {
	t.Helper()
	redis := newActual(t, chaostest.Node(t))
	s := newSubject(t, redis)
	s.flush()
	s.connect(policy)
	info, err := redis.process.Info(t.Context(), "default")
	s.NoError(err)
	blanks := []string{"<identity>", info["run_id"] + ":" + info["master_replid"]}
	for hours := -9; hours <= 9; hours++ {
		blanks = append(blanks, fmt.Sprintf("<%+dh>", hours), fmt.Sprint(s.epoch/1000+int64(hours)*hour.Milliseconds()))
	}
	for line := range strings.Lines(strings.NewReplacer(blanks...).Replace(format1)) {
		if line = strings.TrimSpace(line); line != "" {
			redis.do(strings.Split(line, "|")...)
		}
	}
	return s
}

func TestFormat1IsObeyed(t *testing.T) {
	s := newFormat1(t)
	s.run(take(e, "x").token(tokenHour).gets(granted(7*tokenHour + 1 - s.epoch%1000)))
	s.Zero(s.votesIn())
	s.run(
		take(e, "stock").gets(busy(web+"1", 2*hour)),
		take(e, "report").gets(busy("readers", 3*hour)),
		take(e, "pool").permit(1, 3).gets(busy(web+"4", 2*hour).offered(2)),
		take(e, "pool").gets(mismatch(3)),
		take(e, "gone").gets(busy("revoked", 100*hour)),

		renew(web+"1", "stock").gets(done),
		renew(web+"2", "report").shared().gets(done),
		renew(web+"3", "report").shared().gets(gone),
		renew(web+"4", "pool").permit(1, 3).gets(done),

		release(web+"1", "stock").gets(done),
	)
	s.told("c:1")
	s.run(take(e, "stock").gets(queued("c:1").lasting(4*hour)), release("c:1", "stock").gets(gone), take(e, "stock").gets(queued("db:7:mnopqrstuvwx:9").lasting(4*hour)))
}

func TestFormat1IsShownWhole(t *testing.T) {
	s := newFormat1(t)
	view, _, err := s.conn.Scan("", "")
	s.NoError(err)
	entries := map[string][]node.Entry{}
	for _, stored := range view.Keys {
		for _, entry := range stored.Entries {
			entry.Age, entry.TTL = entry.Age.Round(hour), entry.TTL.Round(hour)
			entries[stored.Key] = append(entries[stored.Key], entry)
		}
	}
	s.Equal(map[string][]node.Entry{
		"stock":  {{Owner: web + "1", Mode: node.Exclusive, Holds: 2, Age: hour, TTL: 2 * hour, Label: "nightly until=1 run"}},
		"report": {{Owner: web + "2", Mode: node.Shared, Holds: 1, Age: 2 * hour, TTL: 3 * hour}},
		"pool":   {{Owner: web + "4", Mode: node.Permit, Holds: 1, Age: hour, TTL: 2 * hour, Permit: 1, Permits: 3, Label: "upload"}},
		"gone":   {{Owner: "revoked", Mode: node.Exclusive, Age: hour, TTL: 100 * hour}},
	}, entries)

	view, err = s.conn.Inspect("stock")
	s.NoError(err)
	for i, place := range view.Places {
		view.Places[i].Waited = place.Waited.Round(time.Hour)
	}
	s.Equal([]node.Place{
		{Client: "c", Mode: node.Exclusive, Waited: 2 * hour},
		{Client: "db:7:mnopqrstuvwx", Mode: node.Shared, Fair: true, Waited: hour},
	}, view.Places)
}
