package node_test

import (
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

var holdCases = cases{
	"a renewal prolongs but never shortens": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), renew("a", "x").ttl(4*hour).gets(done), renew("a", "x").ttl(hour).gets(done))
		s.holds("x", 4*hour, "a")
	},
	"a renewal creates nothing and prolongs nobody else": func(s *subject) {
		s.run(renew("a", "x").gets(gone), take("b", "y").gets(granted(fresh)), renew("a", "y").ttl(9*hour).gets(gone))
		s.free("x")
		s.holds("y", 2*hour, "b")
	},
	"a renewal of several names is all or none": func(s *subject) {
		s.run(take("a", "x", "y").gets(granted(fresh)), renew("a", "x", "y").ttl(3*hour).gets(done))
		s.holds("y", 3*hour, "a")
		s.run(release("a", "y").gets(done), renew("a", "x", "y").ttl(9*hour).gets(gone))
		s.holds("x", 3*hour, "a")
	},
	"a reader's renewal moves its own expiry": func(s *subject) {
		s.run(
			take("a", "x").shared().gets(granted(fresh)), renew("a", "x").shared().ttl(4*hour).gets(done),
			renew("a", "x").shared().ttl(hour).gets(done), take("w", "x").gets(busy("readers", 4*hour)),
		)
		s.holds("x", 4*hour, "a")
	},
	"a renewal prolongs the permit": func(s *subject) {
		s.run(
			take("a", "x").permit(1, 2).gets(granted(fresh)), renew("a", "x").permit(1, 2).ttl(4*hour).gets(done),
			take("b", "x").permit(1, 2).gets(permitsBusy("10", 4*hour)),
		)
	},
	"only the owner releases": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), release("b", "x").gets(gone), release("b", "x").ttl(hour).gets(gone))
		s.holds("x", 2*hour, "a")
		s.run(release("a", "x").gets(done), release("a", "x").gets(gone))
		s.free("x")
	},
	"a release of several names frees what is left": func(s *subject) {
		s.run(take("a", "y").gets(granted(fresh)), release("a", "x", "y").gets(gone))
		s.free("y")
	},
	"a minimum hold leaves the lock for exactly that long": func(s *subject) {
		s.run(
			take("a", "x").gets(granted(fresh)), release("a", "x").ttl(hour).gets(done), take("b", "x").gets(busy("a", hour)),
			take("a", "y").gets(granted(fresh)), release("a", "y").ttl(3*hour).gets(done), take("b", "y").gets(busy("a", 3*hour)),
		)
	},
	"a reader's minimum hold does not cut the others short": func(s *subject) {
		s.run(
			take("a", "x").shared().gets(granted(fresh)), take("b", "x").shared().gets(granted(soon)),
			release("a", "x").shared().ttl(hour).gets(done),
		)
		s.holds("x", 2*hour, "a", "b")
		s.run(release("b", "x").shared().gets(done), take("w", "x").gets(busy("readers", hour)))
	},
	"a minimum hold keeps the permit": func(s *subject) {
		s.run(
			take("a", "x").permit(0, 2).gets(granted(fresh)), release("a", "x").permit(0, 2).ttl(hour).gets(done),
			take("b", "x").permit(0, 2).gets(permitsBusy("01", hour)),
		)
	},
	"a tombstone lasts the guard and its drift": func(s *subject) {
		for key, ttl := range map[string]time.Duration{"x": hour, "y": 500 * hour} {
			s.run(take("a", key).ttl(ttl).gets(granted(fresh)))
			s.NoError(s.revoke(key))
			s.run(renew("a", key).gets(gone), take("a", key).gets(busy("revoked", guard+hour)), release("a", key).gets(gone))
			s.holds(key, guard+hour, "revoked")
		}
	},
	"a tombstone replaces all holders and blocks every mode": func(s *subject) {
		s.run(take("a", "x").permit(0, 3).gets(granted(fresh)), take("b", "x").permit(1, 3).gets(granted(soon)))
		s.NoError(s.revoke("x"))
		s.NoError(s.revoke("x"))
		revoked := busy("revoked", guard+hour)
		s.run(renew("a", "x").permit(0, 3).gets(gone), take("c", "x").permit(2, 3).gets(revoked), take("c", "x").shared().gets(revoked))
		s.holds("x", guard+hour, "revoked")
		s.free("__redlock__:permit:0:x")
		s.free("__redlock__:permit:1:x")
	},
	"a node that lacks the lock gets a tombstone too": func(s *subject) {
		s.NoError(s.revoke("x"))
		s.holds("x", guard+hour, "revoked")
	},
}

// young is the floor of a node that has just found that it may have lost data.
const young = 101 * tokenHour

var standingCases = cases{
	"a flushed node is young but stores keys": func(s *subject) {
		s.flush()
		s.run(take("a", "x").gets(granted(young)), take("b", "x").gets(busy("a", 2*hour)), renew("a", "x").gets(done))
		s.Equal(guard+hour, s.stamp.VotesIn.Round(hour))
	},
	"an empty call starts the wait and later ones do not restart it": func(s *subject) {
		s.flush()
		s.batch()
		first := s.stamp
		s.Greater(first.VotesIn, guard+hour+2*time.Millisecond)
		lapse()
		s.batch()
		s.Equal(first.Clock.Add(first.VotesIn), s.stamp.Clock.Add(s.stamp.VotesIn))
	},
	"a restarted node is young even with its data": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)))
		before := s.stamp.Server
		s.restart()
		s.connect(policy)
		s.run(take("b", "x").gets(busy("a", 2*hour)), take("b", twin).gets(granted(young)))
		s.Equal(guard+hour, s.stamp.VotesIn.Round(hour))
		s.NotEqual(before, s.stamp.Server)
	},
	"init ends the wait and keeps locks and tokens": func(s *subject) {
		s.flush()
		s.run(take("a", "x").gets(granted(young)))
		s.init()
		s.run(take("b", "x").gets(busy("a", 2*hour)), take("b", twin).gets(granted(soon)), take("b", "y").gets(granted(fresh)))
		s.Zero(s.stamp.VotesIn)
	},
	"a client without the guard is answered at once": func(s *subject) {
		s.flush()
		s.connect(node.Policy{Guard: guard, NoGuard: true})
		s.Less(s.send(take("a", "x"))[0].Floor, fresh)
		s.Zero(s.stamp.VotesIn)
	},
	"a client with another guard is refused": func(s *subject) {
		s.connect(node.Policy{Guard: guard / 2})
		_, err := s.conn.Run([]*node.Op{new(take("a", "x").Op)}, make([]node.Answer, 1))
		s.ErrorContains(err, "restart guard is 100h")
		s.True(node.Permanent(err))
		s.free("x")
	},
}
