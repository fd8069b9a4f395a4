package redis_test

import "time"

const heir = "handed-over:a821d54e44aaa25adc10.0"

var holdCases = cases{
	"a renewal prolongs but never shortens": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), renew(a, "x").ttl(4*hour).gets(done), renew(a, "x").ttl(hour).gets(done))
		s.holds("x", 4*hour, a)
	},
	"a renewal creates nothing and prolongs nobody else": func(s *subject) {
		s.run(renew(a, "x").gets(gone), take(b, "y").gets(granted(soon)), renew(a, "y").ttl(9*hour).gets(gone))
		s.free("x")
		s.holds("y", 2*hour, b)
	},
	"a renewal of several names is all or none": func(s *subject) {
		s.run(take(a, "x", "y").gets(granted(soon)), renew(a, "x", "y").ttl(3*hour).gets(done))
		s.holds("y", 3*hour, a)
		s.run(release(a, "y").gets(done), renew(a, "x", "y").ttl(9*hour).gets(gone))
		s.holds("x", 3*hour, a)
	},
	"a reader's renewal moves its own expiry": func(s *subject) {
		s.run(
			take(a, "x").shared().gets(granted(soon)), renew(a, "x").shared().ttl(4*hour).gets(done),
			renew(a, "x").shared().ttl(hour).gets(done), take(b, "x").gets(busy("readers", 4*hour)),
		)
		s.holds("x", 4*hour, a)
	},
	"a renewal prolongs the permit": func(s *subject) {
		s.run(take(a, "x").permit(1, 2).ttl(time.Second/4).gets(granted(soon)), renew(a, "x").permit(1, 2).ttl(4*hour).gets(done))
		time.Sleep(time.Second / 3)
		s.run(take(b, "x").permit(1, 2).gets(busy(a, 4*hour).offered(0)))
	},
	"only the owner releases": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), release(b, "x").gets(gone), release(b, "x").ttl(hour).gets(gone))
		s.holds("x", 2*hour, a)
		s.run(release(a, "x").gets(done), release(a, "x").gets(gone))
		s.free("x")
	},
	"a release of several names frees what is left": func(s *subject) {
		s.run(take(a, "y").gets(granted(soon)), release(a, "x", "y").gets(gone))
		s.free("y")
	},
	"a minimum hold leaves the lock for exactly that long": func(s *subject) {
		s.run(
			take(a, "x").gets(granted(soon)), release(a, "x").ttl(hour).gets(done), take(b, "x").gets(busy(a, hour)),
			take(a, "y").gets(granted(soon)), release(a, "y").ttl(3*hour).gets(done), take(b, "y").gets(busy(a, 3*hour)),
		)
	},
	"nothing that comes late prolongs a minimum hold": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), release(a, "x").ttl(hour).gets(done))
		s.run(renew(a, "x").gets(gone), restore(a, "x").gets(gone), take(a, "x").gets(gone), release(a, "x").ttl(5*hour).gets(done))
		s.holds("x", hour, a)
	},
	"a reader's minimum hold does not cut the others short": func(s *subject) {
		s.run(take(a, "x").shared().gets(granted(soon)), take(b, "x").shared().gets(granted(soon)), release(a, "x").shared().ttl(hour).gets(done))
		s.holds("x", 2*hour, a, b)
		s.run(release(b, "x").shared().gets(done), take(c, "x").gets(busy("readers", hour)))
	},
	"a minimum hold keeps the permit": func(s *subject) {
		s.run(
			take(a, "x").permit(0, 2).gets(granted(soon)), release(a, "x").permit(0, 2).ttl(hour).gets(done),
			take(b, "x").permit(0, 2).gets(busy(a, hour).offered(1)),
		)
	},
	"a handover passes the entry on once, past the waiters": func(s *subject) {
		s.held(take(b, "x").waits())
		s.run(release(a, "x").ttl(hour).byTicket().gets(done), release(a, "x").ttl(5*hour).byTicket().gets(done))
		s.holds("x", hour, heir)
		s.run(take(d, "x").byTicket().gets(granted(soon+1)), take(e, "x").byTicket().gets(gone), release(a, "x").ttl(hour).byTicket().gets(gone))
		s.holds("x", 2*hour, d)
		s.told()
	},
	"a later lease is restored over a ticket that this node missed the end of, and an earlier one is not": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), release(a, "x").byTicket().ttl(hour).gets(done))
		s.run(restore(b, "x").token(soon-1).gets(busy(heir, hour)), restore(c, "x").token(soon+1).gets(granted(soon+1)))
		s.holds("x", 2*hour, c)
	},
	"a handover keeps the permit": func(s *subject) {
		s.run(
			take(a, "x").permit(1, 2).gets(granted(soon)), release(a, "x").permit(1, 2).ttl(hour).byTicket().gets(done),
			take(b, "x").permit(1, 2).gets(busy(heir, hour).offered(0)), take(c, "x").permit(1, 2).byTicket().gets(granted(soon+1)),
			release(c, "x").permit(1, 2).byTicket().gets(done), take(b, "x").permit(1, 2).gets(granted(soon+2)),
		)
	},
	"a tombstone lasts the guard and its drift": func(s *subject) {
		for key, ttl := range map[string]time.Duration{"x": hour, "y": 500 * hour} {
			s.run(take(a, key).ttl(ttl).gets(granted(soon)))
			s.NoError(s.revoke(key))
			s.run(renew(a, key).gets(gone), take(a, key).gets(busy("revoked", guard+hour)), release(a, key).gets(gone))
			s.holds(key, guard+hour, "revoked")
		}
	},
	"a tombstone replaces all holders and blocks every mode": func(s *subject) {
		s.run(take(a, "x").permit(0, 3).gets(granted(soon)), take(b, "x").permit(1, 3).gets(granted(soon+1)))
		s.NoError(s.revoke("x"))
		s.NoError(s.revoke("x"))
		revoked := busy("revoked", guard+hour)
		s.run(renew(a, "x").permit(0, 3).gets(gone), take(c, "x").permit(2, 3).gets(revoked), take(c, "x").shared().gets(revoked))
		s.holds("x", guard+hour, "revoked")
		s.free("__redlock__:permit:0:x")
		s.free("__redlock__:permit:1:x")
	},
	"a node that lacks the lock gets a tombstone too": func(s *subject) {
		s.NoError(s.revoke("x"))
		s.holds("x", guard+hour, "revoked")
	},
}
