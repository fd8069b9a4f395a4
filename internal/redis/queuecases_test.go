package redis_test

import (
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// held has a take x, and the others wait for it.
func (s *subject) held(waiters ...step) {
	s.t.Helper()
	s.run(take(a, "x").gets(granted(soon)))
	for _, waiter := range waiters {
		s.run(waiter.gets(busy(a, 2*hour).andWaits()))
	}
}

// ago returns an owner that has waited for some hours.
func (s *subject) ago(hours int64) string {
	return node.NewOwner(listener, s.epoch-hours*tokenHour, 1)
}

// full has a and b take both permits of x, first wait for a's, and second wait for b's.
func (s *subject) full(first, second step) {
	s.t.Helper()
	s.run(take(a, "x").permit(0, 2).gets(granted(soon)), take(b, "x").permit(1, 2).gets(granted(soon+1)))
	s.run(first.permit(0, 2).waits().gets(busy(a, 2*hour).andWaits()), second.permit(1, 2).waits().gets(busy(b, 2*hour).andWaits()))
}

// deaf is an owner whose client has no subscription, with the earliest arrival.
var deaf = node.NewOwner("deaf", 3e15, 1)

var queueCases = cases{
	"a release grants to the earliest arrival, with the token that it proposes": func(s *subject) {
		s.held(take(c, "x").waits(), take(b, "x").waits())
		s.run(release(d, "x").gets(gone))
		s.told()
		s.run(release(a, "x").token(soon + 7).gets(done))
		s.told(grant(b, soon+7))
		s.holds("x", 0, b) // It lasts no longer than its place would have.
		s.run(take(b, "x").waits().gets(granted(soon + 7)))
		s.holds("x", 2*hour, b)
	},
	"a release gives up a place": func(s *subject) {
		s.held(take(b, "x").waits(), take(c, "x").waits())
		s.run(release(b, "x").gets(gone), release(a, "x").gets(done))
		s.told(grant(c, soon+1))
	},
	"a take in the batch of the release has its turn by its arrival": func(s *subject) {
		s.held(take(c, "x").waits())
		s.batch(release(a, "x").gets(done), take(b, "x").waits().gets(granted(soon+1)))
		s.told()
		s.batch(release(b, "x").gets(done), take(d, "x").waits().gets(busy(c, 0).andWaits()))
		s.told(grant(c, soon+2))
	},
	"a lock that has expired goes to its first waiter, whoever asks": func(s *subject) {
		s.held(take(b, "x").waits())
		s.run(release(a, "x").ttl(time.Second / 10).gets(done))
		time.Sleep(time.Second / 5)
		s.run(take(c, "x").gets(busy(b, 0)))
		s.told(grant(b, soon+1))
	},
	"the readers at the front are granted together": func(s *subject) {
		s.held(take(b, "x").shared().waits(), take(c, "x").shared().waits(), take(d, "x").waits(), take(e, "x").shared().waits())
		s.run(release(a, "x").gets(done))
		s.told(grant(b, soon+1), grant(c, soon+1))
		s.run(take(owner(9), "x").shared().gets(queued(d)), release(d, "x").gets(gone))
		s.told(grant(e, soon+1))
	},
	"a waiter that has stopped listening is passed over, unless it is fair": func(s *subject) {
		s.held(take(deaf, "x").waits(), take(b, "x").waits())
		s.run(release(a, "x").gets(done))
		s.told(grant(b, soon+2))
		s.run(take(deaf, "x").waits().fair().gets(busy(b, 0).andWaits()), release(b, "x").gets(done))
		s.holds("x", 0, deaf)
	},
	"a waiter that polls finds its grant": func(s *subject) {
		s.held(take(deaf, "x").polls())
		s.run(release(a, "x").gets(done), take(deaf, "x").polls().gets(granted(soon+1)))
	},
	"only the earliest of several tries is not behind": func(s *subject) {
		s.run(
			take(c, "x").tries().gets(granted(soon)), take(d, "x").tries().gets(busy(c, 2*hour).andIsBehind()),
			take(a, "x").tries().gets(busy(c, 2*hour).andWaits()), take(b, "x").tries().gets(busy(c, 2*hour).andIsBehind()),
		)
	},
	"a try at a full semaphore is behind only if every holder came before it, whatever the tries before it found": func(s *subject) {
		s.run(take(a, "x").permit(0, 2).gets(granted(soon)), take(c, "x").permit(1, 2).gets(granted(soon+1)))
		try := func(owner string) step { return take(owner, "x").permit(0, 2).tries() }
		refused := busy(a, 2*hour)
		s.run(try(d).gets(refused.andIsBehind()), try(e).gets(refused.andIsBehind()), try(b).gets(refused.andWaits()))
	},
	"a holder that restores its entry goes before every waiter": func(s *subject) {
		s.held(take(b, "x").waits(), restore(e, "x").token(soon-5).polls())
		s.told(a)
		s.run(release(a, "x").gets(done), restore(e, "x").token(soon-5).gets(granted(soon-5)))
	},
	"a waiter for several names is summoned, and has one turn": func(s *subject) {
		s.held(take(b, "x", "y").waits().turn(time.Second / 4))
		s.run(release(a, "x").gets(done), take(c, "x").gets(queued(b)))
		s.told(b)
		time.Sleep(time.Second / 3)
		s.run(take(c, "x").gets(granted(soon + 1)))
	},
	"a waiter for several names keeps none from a holder that came before it": func(s *subject) {
		s.held(take(b, "x", "y").waits())
		s.run(take(c, "y").gets(granted(soon)))
	},
	"it keeps the free ones against a holder that came after it": func(s *subject) {
		patient := s.ago(1)
		s.held(take(patient, "x", "y").waits())
		s.run(take(c, "y").gets(queued(patient)))
	},
	"it is not summoned for a name that it has just found free": func(s *subject) {
		s.held(take(s.ago(1), "x", "y").waits())
		s.run(take(c, "y").gets(queued(s.ago(1))))
		s.told()
		s.run(release(a, "x").gets(done))
		s.told(s.ago(1))
	},
	"a free permit goes to a waiter that asks for it, if that has waited half as long as the first": func(s *subject) {
		s.full(take(s.ago(4), "x"), take(s.ago(3), "x"))
		s.run(release(b, "x").permit(1, 2).gets(done))
		s.told(grant(s.ago(3), soon+2))
	},
	"a free permit is offered to the first waiter if the other has not waited half as long": func(s *subject) {
		s.full(take(s.ago(4), "x").turn(4*hour), take(s.ago(1), "x"))
		s.run(release(b, "x").permit(1, 2).gets(done))
		s.told(offer(s.ago(4), 1))
	},
	"a free permit is offered to the first waiter if the other came more than a turn later": func(s *subject) {
		s.full(take(s.ago(8), "x"), take(s.ago(6), "x"))
		s.run(release(b, "x").permit(1, 2).gets(done))
		s.told(offer(s.ago(8), 1))
	},
	"a free permit goes to a waiter that asks for it, if that came within a sixteenth of a long wait": func(s *subject) {
		s.full(take(s.ago(40), "x"), take(s.ago(38), "x"))
		s.run(release(b, "x").permit(1, 2).gets(done))
		s.told(grant(s.ago(38), soon+2))
	},
	"a flexible take does without a place only while many permits are free": func(s *subject) {
		s.run(
			take(a, "x").permit(0, 2).gets(granted(soon)),
			take(b, "x").permit(0, 2).waits().flexible().gets(busy(a, 2*hour).offered(1)),
			take(c, "x").permit(0, 2).waits().gets(busy(a, 2*hour).offered(1).andWaits()),
			take(d, "x").permit(0, 2).waits().flexible().gets(busy(a, 2*hour).lasting(0).andWaits()),
		)
	},
	"a take far back in the queue passes on a permit that has expired": func(s *subject) {
		s.full(take(c, "x"), take(d, "x"))
		for i := range int64(30) {
			s.run(take(owner(10+i), "x").permit(0, 2).waits().gets(busy(a, 2*hour).andWaits()))
		}
		s.run(release(a, "x").permit(0, 2).ttl(time.Second / 10).gets(done))
		time.Sleep(time.Second / 5)
		s.run(take(owner(99), "x").permit(1, 2).waits().gets(busy(b, 2*hour).andWaits()))
		s.told(grant(c, soon+2))
	},
	"nobody passes a fair waiter for a permit": func(s *subject) {
		s.full(take(s.ago(4), "x").fair(), take(s.ago(3), "x"))
		s.run(release(b, "x").permit(1, 2).gets(done))
		s.told(offer(s.ago(4), 1))
	},
	"a watcher hears of each change, and keeps nobody waiting": func(s *subject) {
		_, err := s.conn.Watch("x", listener, hour)
		s.NoError(err)
		for _, change := range []step{take(a, "x").tries().gets(granted(soon)), impose(a, "x").token(soon + 1).gets(granted(soon + 1)), release(a, "x").gets(done)} {
			s.run(change)
			s.told("x")
		}
		s.run(take(a, "y").gets(granted(soon)), renew(a, "y").gets(done))
		s.told()
	},
}
