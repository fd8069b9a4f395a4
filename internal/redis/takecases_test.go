package redis_test

import (
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// twin is a key in the same fence bucket as "x".
const twin = "x1024"

var takeCases = cases{
	"a free lock is granted": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)))
		s.holds("x", 2*hour, a)
	},
	"a held lock is busy": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), take(b, "x").gets(busy(a, 2*hour)))
		s.holds("x", 2*hour, a)
	},
	"an expired lock is free": func(s *subject) {
		s.run(take(a, "x").ttl(instant).gets(granted(soon)))
		lapse()
		s.run(take(b, "x").gets(granted(soon + 1)))
		s.holds("x", 2*hour, b)
	},
	"a repeated take has the same answer and one release undoes it": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), take(a, "x").token(soon+9).gets(granted(soon)), release(a, "x").gets(done))
		s.free("x")
	},
	"a repeated take prolongs but never shortens": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), take(a, "x").ttl(4*hour).gets(granted(soon)), take(a, "x").ttl(hour).gets(granted(soon)))
		s.holds("x", 4*hour, a)
	},
	"another library's lock is left alone": func(s *subject) {
		s.plant("x", 3*hour)
		foreign := outcome{status: node.Foreign, blocker: "x", left: 3 * hour, behind: true}
		s.run(take(a, "x").waits().gets(foreign), renew(a, "x").ttl(9*hour).gets(gone), release(a, "x").gets(gone))
		s.ErrorContains(s.revoke("x"), "left alone")
		s.run(take(a, "x").shared().gets(foreign), take(a, "y").gets(granted(soon)))
	},
	"data is left alone": func(s *subject) {
		s.plant("x", 0)
		data := outcome{status: node.Data, blocker: "x", behind: true}
		s.run(take(a, "x").gets(data), renew(a, "x").gets(gone), release(a, "x").ttl(hour).gets(gone))
		s.ErrorContains(s.revoke("x"), "left alone")
		s.run(take(a, "y", "x").gets(data))
		s.free("y")
	},
	"several names are taken all or none": func(s *subject) {
		s.run(take(a, "y").gets(granted(soon)), take(b, "x", "y", "z").gets(busy(a, 2*hour)))
		s.free("x")
		s.free("z")
		s.run(release(a, "y").gets(done), take(b, "x", "y", "z").gets(granted(soon+1)))
		for _, key := range []string{"x", "y", "z"} {
			s.holds(key, 2*hour, b)
		}
	},
	"a restore adds the names that its owner lacks, with its own token": func(s *subject) {
		s.run(take(b, "y").token(soon+9).gets(granted(soon+9)), release(b, "y").gets(done))
		s.run(take(a, "x").gets(granted(soon)), restore(a, "x", "y").ttl(3*hour).gets(granted(soon)))
		s.holds("x", 3*hour, a)
		s.holds("y", 3*hour, a)
		s.run(release(a, "x", "y").gets(done), take(c, "y").gets(granted(soon+10)))
	},
	"a full batch may have no two terms alike": func(s *subject) {
		var takes []step
		for i := range int64(256) {
			takes = append(takes, take(a, "k"+strconv.FormatInt(i, 10)).ttl(time.Duration(i+1)*hour).token(soon+i).gets(granted(soon+i)))
		}
		s.batch(takes...)
		for i, step := range takes {
			s.holds(step.Claim.Keys[0], time.Duration(i+1)*hour, a)
		}
	},
	"a take that the node finds late is sent again while its client still wants it": func(s *subject) {
		op, answers := take(a, "x").token(s.epoch).Op, make([]node.Answer, 1)
		_, err := s.conn.Run([]*node.Op{&op}, answers, time.Now().Add(-hour))
		s.NoError(err)
		s.Equal(node.Done, answers[0].Status)
	},
}

var tokenCases = cases{
	"a token is above all earlier ones": func(s *subject) {
		s.run(
			take(a, "x").token(soon+5).gets(granted(soon+5)), release(a, "x").gets(done),
			take(b, "x").token(soon+1).gets(granted(soon+6)), release(b, "x").gets(done),
			take(c, "x").token(soon+6).gets(granted(soon+7)), release(c, "x").gets(done),
			take(d, "x").token(soon+9).gets(granted(soon+9)),
		)
	},
	"a second round raises the token and never lowers it": func(s *subject) {
		s.run(
			take(a, "x").token(soon+5).gets(granted(soon+5)), impose(a, "x").token(soon+1).gets(granted(soon+5)),
			impose(a, "x").token(soon+8).gets(granted(soon+8)), take(a, "x").gets(granted(soon+8)), release(a, "x").gets(done),
			take(b, "x").gets(granted(soon+9)),
		)
	},
	"a late copy of a take does not lower the fence": func(s *subject) {
		s.run(
			take(a, "x").token(soon+1).gets(granted(soon+1)), take(b, twin).token(soon+9).gets(granted(soon+9)),
			take(a, "x").token(soon+1).gets(granted(soon+1)), release(b, twin).gets(done), take(c, twin).gets(granted(soon+10)),
		)
	},
	"a refused take records no token": func(s *subject) {
		s.run(
			take(a, "x").gets(granted(soon)), take(b, "x").token(soon+9).gets(busy(a, 2*hour)),
			release(a, "x").gets(done), take(c, "x").gets(granted(soon+1)),
		)
	},
	"names share a fence only within a bucket": func(s *subject) {
		s.run(take(a, "x").gets(granted(soon)), take(b, twin).gets(granted(soon+1)), take(c, "y").gets(granted(soon)))
	},
	"several names have one token above the highest of their fences": func(s *subject) {
		s.run(take(a, "x").token(soon+1).gets(granted(soon+1)), take(b, "y").token(soon+3).gets(granted(soon+3)))
		s.run(release(a, "x").gets(done), release(b, "y").gets(done))
		s.run(take(c, "x", "y", "z", twin).gets(granted(soon+4)), release(c, "x", "y", "z", twin).gets(done))
		s.run(take(d, "x").gets(granted(soon+5)), take(e, "z").gets(granted(soon+5)))
	},
	"a proposal more than half the guard ahead is not used": func(s *subject) {
		s.run(
			take(a, "x").token(49*tokenHour).gets(granted(49*tokenHour)), release(a, "x").gets(done),
			take(b, "x").token(51*tokenHour).gets(granted(49*tokenHour+1)), impose(b, "x").token(51*tokenHour).gets(granted(51*tokenHour)),
		)
	},
	"readers need no order among themselves, but a writer is above all of them": func(s *subject) {
		s.run(
			take(a, "x").shared().gets(granted(soon)), take(b, "x").shared().token(soon+9).gets(granted(soon+9)), release(b, "x").gets(done),
			take(c, "x").shared().token(soon+3).gets(granted(soon+3)), release(c, "x").gets(done),
			take(d, "x").shared().token(soon-1).gets(granted(soon)), release(d, "x").gets(done), release(a, "x").gets(done),
			take(e, "x").gets(granted(soon+10)),
		)
	},
}

var sharingCases = cases{
	"readers share and a writer does not": func(s *subject) {
		s.run(
			take(a, "x").shared().gets(granted(soon)), take(b, "x").shared().gets(granted(soon)),
			take(c, "x").gets(busy("readers", 2*hour)), release(a, "x").shared().gets(done),
			take(c, "x").gets(busy("readers", 2*hour)), release(b, "x").shared().gets(done),
			take(c, "x").gets(granted(soon+1)), take(d, "x").shared().gets(busy(c, 2*hour)),
		)
		s.holds("x", 2*hour, c)
	},
	"the key lasts as long as its latest reader": func(s *subject) {
		s.run(
			take(a, "x").shared().gets(granted(soon)), take(b, "x").shared().ttl(4*hour).gets(granted(soon)),
			take(c, "x").shared().ttl(hour).gets(granted(soon)),
		)
		s.holds("x", 4*hour, a, b, c)
	},
	"a reader expires by itself": func(s *subject) {
		s.run(take(a, "x").shared().gets(granted(soon)), take(b, "x").shared().ttl(instant).gets(granted(soon)))
		lapse()
		s.holds("x", 2*hour, a)
		s.run(renew(b, "x").shared().gets(gone), release(a, "x").shared().gets(done), take(c, "x").ttl(hour).gets(granted(soon+1)))
		s.holds("x", hour, c)
	},
}

var permitCases = cases{
	"each permit is a lock": func(s *subject) {
		s.run(
			take(a, "x").permit(0, 3).ttl(3*hour).gets(granted(soon)), take(b, "x").permit(2, 3).gets(granted(soon+1)),
			take(c, "x").permit(0, 3).gets(busy(a, 2*hour).offered(1)), take(a, "x").permit(0, 3).gets(granted(soon)),
			release(c, "x").permit(0, 3).gets(gone), take(c, "x").permit(0, 3).gets(busy(a, 2*hour).offered(1)),
			release(a, "x").permit(0, 3).gets(done), take(c, "x").permit(0, 3).gets(granted(soon+2)),
		)
		s.holds("x", 3*hour, b, c)
	},
	"a permit expires by itself": func(s *subject) {
		s.run(take(a, "x").permit(0, 2).gets(granted(soon)), take(b, "x").permit(1, 2).ttl(instant).gets(granted(soon+1)))
		lapse()
		s.run(renew(b, "x").permit(1, 2).gets(gone), take(c, "x").permit(1, 2).gets(granted(soon+2)))
	},
	"an entry under the name is not a permit": func(s *subject) {
		s.run(
			take(a, "x").permit(0, 2).gets(granted(soon)), take(b, "x").permit(1, 2).gets(granted(soon+1)),
			take(a, "x").permit(1, 2).gets(busy(b, 2*hour)), renew(a, "x").permit(1, 2).gets(gone),
			release(a, "x").permit(1, 2).ttl(hour).gets(gone),
		)
	},
	"holders must agree on the number of permits": func(s *subject) {
		s.run(
			take(a, "x").permit(0, 3).gets(granted(soon)), take(b, "x").permit(1, 2).gets(mismatch(3)),
			take(b, "x").gets(mismatch(3)), take(b, "x").shared().gets(mismatch(3)),
			take(a, "y").gets(granted(soon)), take(b, "y").permit(0, 2).gets(mismatch(1)),
			take(a, "z").shared().gets(granted(soon)), take(b, "z").permit(0, 2).gets(mismatch(1)),
		)
	},
	"a freed permit is granted to a first waiter that asked for it, and offered to any other": func(s *subject) {
		s.run(take(a, "x").permit(0, 2).gets(granted(soon)), take(b, "x").permit(1, 2).gets(granted(soon+1)))
		s.run(take(c, "x").permit(0, 2).waits().gets(busy(a, 2*hour).andWaits()), take(d, "x").permit(0, 2).waits().gets(busy(a, 2*hour).andWaits()))
		s.run(release(a, "x").permit(0, 2).token(soon + 5).gets(done))
		s.told(grant(c, soon+5))
		s.run(release(b, "x").permit(1, 2).gets(done))
		s.told(offer(d, 1))
		s.run(take(e, "x").permit(1, 2).gets(queued(d)))
		s.batch(release(d, "x").permit(0, 2).gets(gone), take(node.NewOwner(listener, 3e15+4, 2), "x").permit(1, 2).gets(granted(soon+6)))
	},
	"a try for a permit is behind only once enough came before it": func(s *subject) {
		s.run(take(a, "x").permit(0, 2).gets(granted(soon)), take(d, "x").permit(1, 2).gets(granted(soon+1)))
		s.run(take(b, "x").permit(0, 2).tries().gets(busy(a, 2*hour).andWaits()))
		s.run(take(c, "x").permit(0, 2).tries().gets(busy(a, 2*hour).andIsBehind()))
	},
}
