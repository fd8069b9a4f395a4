package node_test

import (
	"strconv"
	"time"
)

// Wake-ups are sent at the end of a call, so these cases use batch where that matters.
var queueCases = cases{
	"a release wakes the earliest ticket only": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), queue("c:1", 20, "x").gets(done), queue("c:2", 10, "x").gets(done))
		s.woke()
		s.run(release("b", "x").gets(gone))
		s.woke()
		s.run(release("a", "x").gets(done))
		s.woke("c:2")
	},
	"only a fair reader looks for a writer behind a crowd of readers": func(s *subject) {
		s.run(queue("c:writer", 100, "x").gets(done))
		for i := range int64(16) {
			s.run(queue("c:"+strconv.FormatInt(i, 10), 1+i, "x").shared().gets(done))
		}
		reader := take("a", "x").shared().yields(0)
		s.run(reader.gets(queued("c:writer", hour)), queue("c:last", 50, "x").shared().gets(done))
		s.run(reader.fair().gets(queued("c:writer", hour)), reader.gets(granted(fresh)))
	},
	"a writer is told when the reader that stays is about to expire": func(s *subject) {
		s.run(take("a", "x").shared().gets(granted(fresh)), take("b", "x").shared().gets(granted(soon)), queue("c:1", 10, "x").gets(done))
		s.run(release("b", "x").shared().gets(done))
		s.woke()
		s.batch(take("d", "x").shared().ttl(time.Second).gets(granted(soon)), release("a", "x").shared().gets(done))
		s.woke("c:1")
	},
	"tickets of full length are told apart": func(s *subject) {
		const ticket = 1798918552206826
		s.run(queue("c:1", ticket+2, "x").gets(done), queue("c:2", ticket+1, "x").gets(done))
		s.run(take("a", "x").yields(ticket+2).gets(queued("c:2", hour)), take("a", "x").yields(ticket).gets(granted(fresh)))
	},
	"a free lock is kept for an earlier place for one turn": func(s *subject) {
		s.run(queue("c:1", 10, "x").gets(done), take("a", "x").yields(0).gets(queued("c:1", hour)))
		s.woke("c:1")
		s.free("x")
		s.run(take("b", "x").yields(10).from("c:1").gets(granted(fresh)))
	},
	"a take that does not yield ignores the queue": func(s *subject) {
		s.run(queue("c:1", 10, "x").fair().gets(done), take("a", "x").gets(granted(fresh)))
		s.run(take("a", "x").yields(0).gets(granted(fresh))) // and a holder has no need to
		s.woke()
	},
	"a place that misses its turn is dropped": func(s *subject) {
		s.run(queue("c:1", 10, "x").turn(instant).gets(done))
		s.run(take("a", "x").yields(0).gets(queued("c:1", 0)))
		lapse()
		s.run(take("a", "x").yields(0).gets(granted(fresh)))
	},
	"a place expires": func(s *subject) {
		s.run(queue("c:1", 10, "x").fair().ttl(instant).gets(done), queue("c:2", 20, "x").gets(done))
		lapse()
		s.run(take("a", "x").yields(0).gets(queued("c:2", hour)))
	},
	"a refreshed place is still one place": func(s *subject) {
		s.run(queue("c:1", 10, "x").gets(done), queue("c:1", 10, "x").gets(done), leave("c:1", "x").gets(done))
		s.run(leave("c:1", "x").gets(done), take("a", "x").yields(0).gets(granted(fresh)))
	},
	"a place that nobody hears is dropped unless it is fair": func(s *subject) {
		s.run(queue("dead:1", 10, "x").gets(done), queue("dead:2", 20, "x").fair().gets(done))
		s.run(take("a", "x").yields(0).gets(queued("dead:2", 5*hour)))
	},
	"a place that polls is kept only if it has a turn": func(s *subject) {
		s.run(queue("c:1", 10, "x").polls().turn(0).gets(done), queue("c:2", 20, "x").polls().gets(done))
		s.run(take("a", "x").yields(0).gets(queued("c:2", hour)))
		s.woke()
	},
	"leaving passes a free lock on but not a held one": func(s *subject) {
		s.run(queue("c:1", 10, "x").gets(done), queue("c:2", 20, "x").gets(done), queue("c:3", 30, "x").gets(done))
		s.run(leave("c:1", "x").gets(done))
		s.woke("c:2")
		s.run(take("a", "x").yields(20).from("c:2").gets(granted(fresh)), leave("c:2", "x").gets(done))
		s.woke()
	},
	"a failed attempt wakes nobody behind its own place": func(s *subject) {
		s.run(queue("c:1", 10, "x").gets(done), queue("c:2", 20, "x").gets(done), take("a", "x").gets(granted(fresh)))
		s.run(release("a", "x").from("c:1").gets(done))
		s.woke()
	},
	"a handover wakes nobody": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), take("a", "y").permit(0, 2).gets(granted(fresh)))
		s.run(queue("c:1", 10, "x").gets(done), queue("c:2", 10, "y").permit(0, 2).gets(done))
		s.batch(release("a", "x").gets(done), take("b", "x").gets(granted(soon)))
		s.batch(release("a", "y").permit(0, 2).gets(done), take("b", "y").permit(0, 2).gets(granted(soon)))
		s.woke()
	},
	"a free permit wakes a waiter while others are held": func(s *subject) {
		s.run(take("a", "x").permit(0, 2).gets(granted(fresh)), take("b", "x").permit(1, 2).gets(granted(soon)))
		s.run(queue("c:1", 10, "x").permit(0, 2).gets(done), release("b", "x").permit(1, 2).gets(done))
		s.woke("c:1")
	},
	"a minimum hold wakes the first place to tell it when to come": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), take("a", "y").permit(0, 2).gets(granted(fresh)))
		s.run(queue("c:1", 10, "x").gets(done), queue("c:2", 10, "y").permit(0, 2).gets(done))
		s.run(
			release("a", "x").ttl(hour).gets(done), release("a", "y").permit(0, 2).ttl(hour).gets(done),
			take("b", "y").permit(1, 2).gets(granted(soon)),
		)
		s.woke("c:1", "c:2")
	},
	"a writer's release wakes the readers at the front": func(s *subject) {
		s.run(
			take("w", "x").gets(granted(fresh)), queue("c:1", 10, "x").shared().gets(done), queue("c:2", 20, "x").shared().gets(done),
			queue("c:3", 30, "x").gets(done), queue("c:4", 40, "x").shared().gets(done), release("w", "x").gets(done),
		)
		s.woke("c:1", "c:2")
	},
	"a waiting writer holds up new readers and is woken by the last old one": func(s *subject) {
		s.run(
			take("a", "x").shared().gets(granted(fresh)), queue("c:1", 10, "x").shared().gets(done),
			take("b", "x").shared().yields(0).gets(granted(soon)), queue("c:2", 20, "x").gets(done),
			take("d", "x").shared().yields(0).gets(queued("c:2", 5*hour)), release("a", "x").shared().gets(done),
		)
		s.woke()
		s.run(release("b", "x").shared().gets(done))
		s.woke("c:2")
	},
	"a waiter for several names reserves the free ones for one turn": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), queue("c:2", 20, "y").gets(done), queue("c:1", 10, "x", "y").turn(3*hour).gets(done))
		s.woke("c:2")
		s.run(take("b", "y").yields(0).gets(queued("c:1", 3*hour)))
		s.woke()
	},
	"a fair waiter for several names keeps its place on all": func(s *subject) {
		s.run(take("a", "x").gets(granted(fresh)), queue("c:1", 10, "x", "y").fair().gets(done))
		s.run(take("b", "y").yields(0).gets(queued("c:1", 5*hour)))
	},
}
