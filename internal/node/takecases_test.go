package node_test

import (
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// twin is a key in the same fence bucket as "x".
const twin = "x1024"

var takeCases = cases{
	"a free lock is granted": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)))
		s.holds("x", 2*hour, "a")
		s.Zero(s.stamp.VotesIn)
	},
	"a held lock is busy": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), take("b", "x").ttl(9*hour).gets(busy("a", 2*hour)))
		s.holds("x", 2*hour, "a")
	},
	"an expired lock is free": func(s *subject) {
		s.run(take("a", "x").ttl(instant).gets(granted(fresh)))
		lapse()
		s.run(take("b", "x").gets(granted(soon)))
		s.holds("x", 2*hour, "b")
	},
	"a repeated take has the same answer and one release undoes it": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), take("a", "x").gets(granted(fresh)), release("a", "x").gets(done))
		s.free("x")
	},
	"a repeated take prolongs but never shortens": func(s *subject) {
		s.run(
			take("a", "x").gets(granted(fresh)),
			take("a", "x").ttl(4*hour).gets(granted(fresh)),
			take("a", "x").ttl(hour).gets(granted(fresh)),
		)
		s.holds("x", 4*hour, "a")
	},
	"another library's lock is left alone": func(s *subject) {
		s.plant("x", 3*hour)
		foreign := node.Answer{Status: node.Foreign, Left: 3 * hour}
		s.run(take("a", "x").gets(foreign), renew("a", "x").ttl(9*hour).gets(gone), release("a", "x").gets(gone))
		s.ErrorContains(s.revoke("x"), "left alone")
		s.run(take("a", "x").shared().gets(foreign), take("a", "y").gets(granted(fresh)))
	},
	"data is left alone": func(s *subject) {
		s.plant("x", 0)
		data := node.Answer{Status: node.Data, Blocker: "x"}
		s.run(take("a", "x").gets(data), renew("a", "x").gets(gone), release("a", "x").ttl(hour).gets(gone))
		s.ErrorContains(s.revoke("x"), "left alone")
		s.run(take("a", "y", "x").gets(data))
		s.free("y")
	},
	"several names are taken all or none": func(s *subject) {
		s.run(take("a", "y").gets(granted(fresh)), take("b", "x", "y", "z").token(soon+1).gets(busy("a", 2*hour)))
		s.free("x")
		s.free("z")
		s.run(release("a", "y").gets(done), take("b", "x", "y", "z").gets(granted(soon)))
		for _, key := range []string{"x", "y", "z"} {
			s.holds(key, 2*hour, "b")
		}
	},
	"a take restores the names that its owner lacks": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), take("a", "x", "y").ttl(3*hour).gets(granted(fresh)))
		s.holds("x", 3*hour, "a")
		s.holds("y", 3*hour, "a")
	},
	"a full batch may have no two terms alike": func(s *subject) {
		var takes []step
		for i := range 256 {
			name := strconv.Itoa(i)
			takes = append(takes, take("o"+name, "k"+name).ttl(time.Duration(i+1)*hour).token(-tokenHour).gets(granted(fresh)))
		}
		s.batch(takes...)
		for i, step := range takes {
			s.holds(step.Claim.Keys[0], time.Duration(i+1)*hour, step.Claim.Owner)
		}
	},
	"terms may come back after many others": func(s *subject) {
		var takes []step
		for i := range 60 {
			name := strconv.Itoa(i)
			takes = append(takes, take("a", "k"+name).ttl(time.Duration(i%20+1)*hour).token(-tokenHour).gets(granted(fresh)))
		}
		s.run(takes...)
		for i, step := range takes {
			s.holds(step.Claim.Keys[0], time.Duration(i%20+1)*hour, "a")
		}
	},
}

var tokenCases = cases{
	"the floor is the highest token so far": func(s *subject) {
		s.run(
			take("a", "x").token(soon+5).gets(granted(fresh)), release("a", "x").gets(done),
			take("b", "x").token(soon+1).gets(granted(soon+5)), release("b", "x").gets(done),
			take("c", "x").token(soon+6).gets(granted(soon+5)), release("c", "x").gets(done),
		)
		s.run(take("d", "x").gets(granted(soon + 6)))
	},
	"a second round keeps its floor and records its token": func(s *subject) {
		s.run(
			take("a", "x").token(soon+5).gets(granted(fresh)), release("a", "x").gets(done),
			take("b", "x").token(soon+1).proposed().gets(granted(soon+5)),
			take("b", "x").token(soon+6).gets(granted(soon+5)),
			take("b", "x").token(soon+6).gets(granted(soon+5)), release("b", "x").gets(done),
		)
		s.run(take("c", "x").gets(granted(soon + 6)))
	},
	"a late copy of a take does not lower the fence": func(s *subject) {
		s.run(
			take("a", "x").token(soon+1).gets(granted(fresh)),
			take("b", twin).token(soon+9).gets(granted(soon+1)),
			take("a", "x").token(soon+1).gets(granted(fresh)), release("b", twin).gets(done),
		)
		s.run(take("c", twin).gets(granted(soon + 9)))
	},
	"a refused take records no token": func(s *subject) {
		s.run(
			take("a", "x").gets(granted(fresh)), take("b", "x").token(soon+9).gets(busy("a", 2*hour)),
			release("a", "x").gets(done), take("c", "x").gets(granted(soon)),
		)
	},
	"names share a floor only within a bucket": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), take("b", twin).gets(granted(soon)), take("c", "y").gets(granted(fresh)))
	},
	"two names of one take may share a bucket": func(s *subject) {
		s.run(take("a", "x", twin).gets(granted(fresh)), release("a", "x", twin).gets(done))
		s.run(take("b", twin).gets(granted(soon)))
	},
	"several names have the highest of their floors and all get the token": func(s *subject) {
		s.run(
			take("a", "x").token(soon+1).gets(granted(fresh)), release("a", "x").gets(done),
			take("b", "y").token(soon+3).gets(granted(fresh)), release("b", "y").gets(done),
			take("c", "z").token(soon+2).gets(granted(fresh)), release("c", "z").gets(done),
		)
		s.run(take("d", "x", "y", "z").token(soon+4).gets(granted(soon+3)), release("d", "x", "y", "z").gets(done))
		s.run(take("e", "x").gets(granted(soon+4)), take("f", "y").gets(granted(soon+4)), take("g", "z").gets(granted(soon+4)))
	},
	"a proposal more than half the guard ahead is capped": func(s *subject) {
		s.run(
			take("a", "x").token(51*tokenHour).proposed().gets(capped(fresh)),
			take("b", "x").gets(busy("a", 2*hour)), release("a", "x").gets(done),
			take("c", "x").token(49*tokenHour).proposed().gets(granted(fresh)), release("c", "x").gets(done),
		)
		s.run(take("d", "x").gets(granted(49 * tokenHour)))
	},
	"only a proposal is capped": func(s *subject) {
		s.run(take("a", "x").token(51*tokenHour).gets(granted(fresh)), release("a", "x").gets(done))
		s.run(take("b", "x").gets(granted(51 * tokenHour)))
	},
}

var sharingCases = cases{
	"readers share and a writer does not": func(s *subject) {
		s.run(
			take("a", "x").shared().gets(granted(fresh)), take("b", "x").shared().gets(granted(soon)),
			take("w", "x").gets(busy("readers", 2*hour)), release("a", "x").shared().gets(done),
			take("w", "x").gets(busy("readers", 2*hour)), release("b", "x").shared().gets(done),
			take("w", "x").gets(granted(soon)), take("c", "x").shared().gets(busy("w", 2*hour)),
		)
		s.holds("x", 2*hour, "w")
	},
	"the key lasts as long as its latest reader": func(s *subject) {
		s.run(
			take("a", "x").shared().gets(granted(fresh)),
			take("b", "x").shared().ttl(4*hour).gets(granted(soon)),
			take("c", "x").shared().ttl(hour).gets(granted(soon)),
		)
		s.holds("x", 4*hour, "a", "b", "c")
	},
	"a reader expires by itself": func(s *subject) {
		s.run(take("a", "x").shared().gets(granted(fresh)), take("b", "x").shared().ttl(instant).gets(granted(soon)))
		lapse()
		s.holds("x", 2*hour, "a")
		s.run(renew("b", "x").shared().gets(gone), release("a", "x").shared().gets(done), take("w", "x").ttl(hour).gets(granted(soon)))
		s.holds("x", hour, "w")
	},
	"each permit is a lock": func(s *subject) {
		s.run(
			take("a", "x").permit(0, 3).ttl(3*hour).gets(granted(fresh)), take("b", "x").permit(2, 3).gets(granted(soon)),
			take("c", "x").permit(0, 3).gets(permitsBusy("010", 2*hour)),
			take("a", "x").permit(0, 3).gets(granted(fresh)),
			release("c", "x").permit(0, 3).gets(gone), take("c", "x").permit(0, 3).gets(permitsBusy("010", 2*hour)),
			release("a", "x").permit(0, 3).gets(done), take("c", "x").permit(0, 3).gets(granted(soon)),
		)
		s.holds("x", 3*hour, "b", "c")
	},
	"a permit expires by itself": func(s *subject) {
		s.run(take("a", "x").permit(0, 2).gets(granted(fresh)), take("b", "x").permit(1, 2).ttl(instant).gets(granted(soon)))
		lapse()
		s.run(renew("b", "x").permit(1, 2).gets(gone), take("c", "x").permit(1, 2).gets(granted(soon)))
	},
	"an entry under the name is not a permit": func(s *subject) {
		s.run(
			take("a", "x").permit(0, 2).gets(granted(fresh)), take("b", "x").permit(1, 2).gets(granted(soon)),
			take("a", "x").permit(1, 2).gets(permitsBusy("00", 2*hour)), renew("a", "x").permit(1, 2).gets(gone),
			release("a", "x").permit(1, 2).ttl(hour).gets(done), release("a", "x").permit(0, 2).gets(done),
			take("c", "x").permit(1, 2).gets(permitsBusy("10", 2*hour)),
		)
	},
	"holders must agree on the number of permits": func(s *subject) {
		s.run(
			take("a", "x").permit(0, 3).gets(granted(fresh)), take("b", "x").permit(1, 2).gets(mismatch(3)),
			take("b", "x").gets(mismatch(3)), take("b", "x").shared().gets(mismatch(3)),
			take("a", "y").gets(granted(fresh)), take("b", "y").permit(0, 2).gets(mismatch(1)),
			take("a", "z").shared().gets(granted(fresh)), take("b", "z").permit(0, 2).gets(mismatch(1)),
		)
	},
}
