package redis_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/redis"
	"github.com/quorumlock/quorumlock/internal/roster"
)

// seating returns a roster of the subject alone.
func (s *subject) seating(number roster.Number) roster.Roster {
	return roster.Roster{Number: number, Guard: guard, Seats: []roster.Seat{{ID: s.stamp.ID, Addrs: []string{"here"}}}}
}

func (s *subject) record(stamp node.Stamp, err error) {
	s.t.Helper()
	s.NoError(err)
	s.stamp = stamp
}

func (s *subject) init() {
	s.record(s.conn.Commit(s.stamp.ID, s.seating("01"), s.epoch))
}

// rosters requires the node's rosters, each with how soon it settles, or -1 if it is not committed.
func (s *subject) rosters(want map[roster.Number]time.Duration) {
	s.t.Helper()
	got := map[roster.Number]time.Duration{}
	for _, r := range s.stamp.Rosters {
		if got[r.Number] = -1; r.Settles != 0 {
			got[r.Number] = (time.Duration(r.Settles-s.stamp.Now) * time.Microsecond).Round(hour)
		}
	}
	s.Equal(want, got)
}

var standingCases = cases{
	"a flushed node is young, has a new id and no roster, and stores keys": func(s *subject) {
		s.init()
		s.batch()
		before := s.stamp.ID
		s.flush()
		s.run(take(a, "x").gets(granted(soon)), renew(a, "x").gets(done))
		s.Equal(guard+hour, s.votesIn())
		s.NotEqual(before, s.stamp.ID)
		s.Empty(s.stamp.Rosters)
		s.True(s.stamp.Told, "this client saw it vote")
	},
	"an empty call starts the wait and later ones do not restart it": func(s *subject) {
		first := s.stamp
		s.Greater(first.VotesFrom-first.Now, (guard + hour + 2*time.Millisecond).Microseconds())
		s.False(first.Told)
		lapse()
		s.connect(policy)
		s.batch()
		s.Equal(first.Standing, s.stamp.Standing)
	},
	"a restarted node is young even with its data": func(s *subject) {
		s.init()
		s.run(take(a, "x").gets(granted(soon)))
		before := s.stamp.Server
		s.restart()
		s.connect(policy)
		s.run(take(b, "x").gets(busy(a, 2*hour)))
		s.Equal(guard+hour, s.votesIn())
		s.NotEqual(before, s.stamp.Server)
		s.Equal(node.Restart, s.stamp.Cause)
		s.Empty(s.stamp.Rosters)
	},
	"init ends the wait and keeps locks and tokens": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)))
		s.init()
		s.run(take(b, "x").gets(busy(a, 2*hour)), take(b, twin).gets(granted(soon+1)))
		s.Zero(s.votesIn())
		s.Equal(s.epoch, s.stamp.Floor)
	},
	"a client with another guard is refused": func(s *subject) {
		s.connect(redis.Policy{Guard: guard / 2})
		_, err := s.conn.Run([]*node.Op{new(take(a, "x").Op)}, make([]node.Answer, 1), time.Time{})
		s.ErrorContains(err, "restart guard is 100h")
		s.True(node.Permanent(err))
		s.free("x")
	},
	"a read-only client decides nothing": func(s *subject) {
		s.flush()
		s.connect(redis.Policy{Guard: hour, ReadOnly: true})
		s.batch()
		_, err := s.conn.Check("")
		s.NoError(err)
		s.connect(policy)
		s.batch()
		s.Equal(guard, s.stamp.Guard)
	},
}

var rosterCases = cases{
	"a first roster settles at once, and a later one a guard after its commit": func(s *subject) {
		s.record(s.conn.Propose(s.stamp.ID, s.seating("01")))
		s.record(s.conn.Propose(s.stamp.ID, s.seating("03")))
		s.record(s.conn.Propose(s.stamp.ID, s.seating("02")))
		s.rosters(map[roster.Number]time.Duration{"01": 0, "03": -1})
		s.record(s.conn.Commit(s.stamp.ID, s.seating("02"), 0))
		settles := s.stamp.Rosters[1].Settles
		s.record(s.conn.Commit(s.stamp.ID, s.seating("02"), 0))
		s.rosters(map[roster.Number]time.Duration{"01": 0, "02": guard + hour, "03": -1})
		s.Equal(settles, s.stamp.Rosters[1].Settles)
		s.Equal(guard+hour, s.votesIn())
	},
	"a settled roster hides the lower ones": func(s *subject) {
		s.record(s.conn.Propose(s.stamp.ID, s.seating("02")))
		s.record(s.conn.Commit(s.stamp.ID, s.seating("04"), 1))
		s.record(s.conn.Commit(s.stamp.ID, s.seating("03"), 0))
		s.rosters(map[roster.Number]time.Duration{"04": 0})
	},
	"a change applies only to the id that was read": func(s *subject) {
		s.record(s.conn.Propose("other", s.seating("01")))
		s.record(s.conn.Commit("other", s.seating("01"), 1))
		s.Empty(s.stamp.Rosters)
		s.Equal(guard+hour, s.votesIn())
	},
	"a commit corrects the guard, and makes the node young again": func(s *subject) {
		s.init()
		s.connect(redis.Policy{Guard: 2 * guard})
		s.record(s.conn.Commit(s.stamp.ID, s.seating("02"), 0))
		s.batch()
		s.Equal(2*(guard+hour), s.votesIn())
	},
	"a newcomer gets the fence and the entries that outlast the guard": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), release(a, "x").ttl(2*guard).gets(done))
		s.run(take(b, "y").permit(1, 2).token(soon+5).gets(granted(soon+5)), release(b, "y").permit(1, 2).ttl(3*guard).byTicket().gets(done))
		s.run(take(c, "z").token(soon+7).gets(granted(soon+7)), release(c, "z").ttl(hour).gets(done))
		memory, err := s.conn.Export()
		s.NoError(err)
		s.flush()
		s.run(take(d, "x").gets(granted(soon)))
		s.NoError(s.conn.Import(memory, true))
		s.holds("x", 2*guard, a)
		s.run(take(e, "y").permit(1, 2).gets(busy(heir, 3*guard).offered(0)), take(e, "z").gets(granted(soon+8)))
		again, err := s.conn.Export()
		s.NoError(err)
		s.Len(again.Kept, 2, "it can pass them on")
	},
}

func TestP1ANodeThatWasAReplicaBetweenTwoCallsIsYoung(t *testing.T) {
	s, server := votingSubject(t)
	server.do("REPLICAOF", "127.0.0.1", strconv.Itoa(chaostest.Port(t).Number))
	server.do("REPLICAOF", "NO", "ONE")
	s.batch()
	s.Equal(guard+hour, s.votesIn())
	s.True(s.stamp.Promoted)
}

func TestP4ANodeStopsVotingTheMomentItIsAReplica(t *testing.T) {
	s, server := votingSubject(t)
	server.do("REPLICAOF", "127.0.0.1", strconv.Itoa(chaostest.Port(t).Number))
	_, err := s.conn.Run(nil, nil, time.Time{})
	s.ErrorContains(err, "it is a replica")
}

// votingSubject has just been audited, so that only the checks of each call are left.
func votingSubject(t *testing.T) (*subject, actual) {
	t.Helper()
	server := newActual(t, chaostest.Node(t))
	s := newSubject(t, server)
	s.init()
	s.batch()
	s.Zero(s.votesIn())
	return s, server
}
