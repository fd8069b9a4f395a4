package redis

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/roster"
)

// maxLate is how often a call is sent that the node finds to be too late.
const maxLate = 3

// A session is the node.Conn on one wire.
type session struct {
	*Endpoint
	Wire
	scripts
	namespace string
	// key exists on the node once the client has given this session up.
	key string
	// known is from the last reply. It lets the script leave out the standing.
	known atomic.Pointer[node.Standing]
}

// Open returns the node.Conn that speaks to a server of the given dialect over wire.
func (e *Endpoint) Open(wire Wire, dialect Dialect) node.Conn {
	namespace := dialect.namespace()
	return &session{
		Endpoint: e, Wire: wire, scripts: scriptsFor(e.policy, dialect),
		namespace: namespace, key: namespace + node.Reserved + "closed:" + rand.Text()[:12],
	}
}

// Run implements node.Conn.
func (s *session) Run(ops []*node.Op, answers []node.Answer, clock time.Time) (node.Stamp, error) {
	for sent := 1; ; sent++ {
		stamp, err := s.runOnce(ops, answers, clock)
		// The node's clock has jumped, or this process was held up before it could send.
		text, _ := errors.AsType[ServerError](err)
		if now, late := strings.CutPrefix(strings.TrimPrefix(string(text), "ERR "), "LATE "); late && sent < maxLate {
			micros, _ := strconv.ParseInt(now, 10, 64)
			clock = time.UnixMicro(micros).Add(s.timeout)
			continue
		}
		if err = s.explain(err); node.Broken(err) && slices.ContainsFunc(ops, func(op *node.Op) bool { return op.Kind.Takes() }) {
			s.lose(s.key)
		}
		return stamp, err
	}
}

func (s *session) runOnce(ops []*node.Op, answers []node.Answer, clock time.Time) (node.Stamp, error) {
	b := newBatch(s.namespace)
	defer b.recycle()
	known := s.known.Load()
	var lost []lostSession
	// A release needs neither the node's standing nor a deadline.
	if released := b.putReleases(ops); released < len(ops) || len(ops) == 0 {
		var votedAs, version, deadline string
		votedAs, lost = s.recall()
		if known != nil {
			version = known.Version
		}
		if !clock.IsZero() && len(ops) > 0 {
			deadline = b.digits(clock.Add(s.timeout).UnixMicro())
		}
		b.put(version, deadline, s.key, votedAs)
		b.putGroups(ops)
		b.putRejections(lost, s.rejectFor())
	}
	reply, err := s.Eval(s.batch, b.args)
	if err != nil {
		s.known.Store(nil)
		return node.Stamp{}, err
	}

	in := newReader(reply)
	stamp := node.Stamp{Now: in.number()}
	if in.at(List) {
		known = readStanding(&in)
		s.known.Store(known)
	} else {
		in.number()
	}
	for _, plain := range [...]bool{true, false} {
		for i, op := range ops {
			if isPlainRelease(op) != plain {
				continue
			}
			s.readAnswer(&in, op, &answers[i])
			for range parts(op) - 1 {
				var part node.Answer
				if s.readAnswer(&in, op, &part); part.Status != node.Done && answers[i].Status != node.Failed {
					answers[i] = part
				}
			}
		}
	}
	for range lost {
		s.readAnswer(&in, &node.Op{}, &node.Answer{})
	}
	switch {
	case in.err() != nil || (stamp.Now != 0 && known == nil):
		return node.Stamp{}, errMalformed
	case stamp.Now != 0:
		stamp.Standing = known
		s.learn(stamp, lost)
	}
	return stamp, nil
}

var refusals = map[string]node.Status{
	"busy": node.Busy, "queued": node.Queued, "foreign": node.Foreign, "mismatch": node.Mismatch, "data": node.Data,
}

func (s *session) readAnswer(in *reader, op *node.Op, answer *node.Answer) {
	if !in.at(List) {
		answer.Status = node.Gone
		if n := in.number(); n > 0 && op.Kind.Takes() {
			answer.Status, answer.Token = node.Done, n
		} else if n > 0 {
			answer.Status = node.Done
		}
		return
	}
	in.list(func(in *reader) {
		if answer.Status = refusals[in.text()]; answer.Status == node.Failed {
			answer.Err = s.explain(ServerError(in.text()))
			return
		}
		o := &node.Obstacle{Blocker: in.text(), Label: in.text(), Left: time.Duration(in.number()) * time.Millisecond}
		if detail := int(in.number()); answer.Status == node.Mismatch {
			o.Permits = detail
		} else if detail > 0 {
			o.Offered, o.Offer = true, detail-1
		}
		o.Behind, o.Placed, o.Kept = in.flag(), in.flag(), in.flag()
		answer.Obstacle = o
	})
}

// readStanding reads what standingOf in marker.lua writes.
func readStanding(in *reader) *node.Standing {
	s := new(node.Standing)
	in.list(func(in *reader) {
		s.Version, s.ID, s.Server, s.Cause = in.text(), in.text(), in.text(), node.Cause(in.text())
		for line := range strings.Lines(in.text()) {
			r, ok := parseRoster(line)
			s.Rosters, in.bad = append(s.Rosters, r), in.bad || !ok
		}
		s.Guard, s.VotesFrom, s.Floor = time.Duration(in.number())*time.Millisecond, in.number(), in.number()
		s.Promoted, s.Told = in.flag(), in.flag()
	})
	return s
}

func parseRoster(line string) (r roster.Roster, ok bool) {
	parts := strings.SplitN(line, " ", 3)
	if len(parts) != 3 || json.Unmarshal([]byte(parts[2]), &r) != nil {
		return r, false
	}
	settles, err := strconv.ParseInt(parts[1], 10, 64)
	r.Number, r.Settles = roster.Number(parts[0]), settles
	return r, err == nil && len(r.Seats) > 0 && len(r.Seats) <= MaxNodes
}
