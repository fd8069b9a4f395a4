package node

import (
	"errors"
	"hash/fnv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

var errMalformed = errors.New("the reply is not the one that the script gives")

// A reader takes a script's array apart, and remembers if anything was amiss.
type reader struct {
	items []rueidis.RedisMessage
	bad   bool
}

func newReader(reply rueidis.RedisMessage) reader {
	if !reply.IsArray() {
		return reader{bad: true}
	}
	items, _ := reply.ToArray()
	return reader{items: items}
}

// next returns the next item if it is of the wanted type, which rueidis does not
// check gently.
func (r *reader) next(wanted func(*rueidis.RedisMessage) bool) *rueidis.RedisMessage {
	if len(r.items) == 0 || !wanted(&r.items[0]) {
		r.items, r.bad = nil, true
		return nil
	}
	item := &r.items[0]
	r.items = r.items[1:]
	return item
}

func (r *reader) more() bool {
	return len(r.items) > 0
}

func (r *reader) number() (n int64) {
	if item := r.next((*rueidis.RedisMessage).IsInt64); item != nil {
		n, _ = item.ToInt64()
	}
	return n
}

func (r *reader) text() (s string) {
	if item := r.next((*rueidis.RedisMessage).IsString); item != nil {
		s, _ = item.ToString()
	}
	return s
}

// list reads a nested array with read.
func (r *reader) list(read func(*reader)) {
	if item := r.next((*rueidis.RedisMessage).IsArray); item != nil {
		inner := newReader(*item)
		read(&inner)
		r.bad = r.bad || inner.bad
	}
}

func (r *reader) err() error {
	if r.bad || r.more() {
		return errMalformed
	}
	return nil
}

// serverOf hashes the run id that an identity starts with.
func serverOf(identity string) uint64 {
	runID, _, _ := strings.Cut(identity, ":")
	hash := fnv.New64a()
	hash.Write([]byte(runID))
	return hash.Sum64()
}

// decode reads the reply of batch.lua. The serial ties it to its request (P7).
func (c *conn) decode(reply rueidis.RedisMessage, serial string, ops []*Op, answers []Answer) (Stamp, error) {
	in := newReader(reply)
	if in.text() != serial {
		return Stamp{}, errMalformed
	}
	identity := in.text()
	c.encoder.learn(identity)
	stamp := Stamp{
		Server:  serverOf(identity),
		Clock:   time.UnixMicro(in.number()),
		VotesIn: time.Duration(in.number()) * time.Microsecond,
	}
	for i := range ops {
		answer := &answers[i]
		if in.more() && in.items[0].IsArray() {
			in.list(func(refusal *reader) { c.decodeRefusal(refusal, answer) })
		} else if n := in.number(); n == 0 {
			answer.Status = Gone
		} else {
			answer.Status, answer.Floor, answer.Capped = Done, max(n, -n), n < 0
		}
	}
	return stamp, in.err()
}

var refusals = map[string]Status{"busy": Busy, "queued": Queued, "foreign": Foreign, "permits": Mismatch, "data": Data}

func (r *Redis) decodeRefusal(in *reader, answer *Answer) {
	switch answer.Status = refusals[in.text()]; answer.Status {
	case Failed:
		answer.Err = r.refusal(in.text())
	case Data:
		answer.Blocker = in.text()
	case Mismatch:
		answer.Blocker, answer.Permits = in.text(), int(in.number())
	default:
		answer.Blocker, answer.Left = in.text(), time.Duration(in.number())*time.Millisecond
		if in.more() {
			answer.Free = in.text()
		}
	}
}
