package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// A row is one kind of work, and who competes at it.
type row struct {
	id, title string
	layout    layout
	work      workload
	peerWork  workload // if the peers cannot do the same
	span      time.Duration
	rounds    int // 1 if zero
	// heats are the lengths of the trial's runs, if the usual shares of span would not do.
	heats   []time.Duration
	ours    contender
	peers   []contender
	figures []figure
	note    string
}

const (
	coreRounds      = 3
	cyclingRounds   = 5 // These rows are bound by CPU, whose speed wanders most.
	shortSpan       = time.Second
	cyclingSpan     = 700 * time.Millisecond
	waitSpan        = 1200 * time.Millisecond // A percentile needs more samples than a rate.
	nearby, faraway = 4 * time.Millisecond, 20 * time.Millisecond
	// defaultTTL is Quorumlock's.
	defaultTTL = 30 * time.Second
)

var (
	us    = quorumlock("quorumlock")
	plain = []contender{quorumlock("plain lock")}

	// Retry delays matter only where locks are contended.
	uncontendedPeers = redsyncs(stock, failFast)
	contendedPeers   = redsyncs(stock, failFast, eager, eagerFailFast)
	// The default delay is at least 50 ms, which cannot win a race to a free lock.
	handoffPeers = redsyncs(eager, eagerFailFast)

	oneName = hotName(8, 4)
)

func hotName(clients, goroutines int) traffic {
	return traffic{clients: clients, goroutines: goroutines, names: sharedNames(1), hold: time.Millisecond, rest: 5 * time.Millisecond, holders: 1}
}

// allRows begins with what users have: a network, and many processes. The rows named
// core/ are the bar for a release.
func allRows() []row {
	return slices.Concat(networkRows(), fleetRows(), loopbackRows(), moreRows(), contextRows(), kindRows())
}

func (r row) on(l layout) row {
	r.layout = l
	return r
}

func (r row) repeated(rounds int) row {
	r.rounds = rounds
	return r
}

// cycling is a row of locks that nobody else wants.
func cycling(id, title string, goroutines int, f figure) row {
	return row{id: id, title: title, work: uncontended(goroutines).measure, span: cyclingSpan, ours: us, peers: uncontendedPeers, figures: []figure{f}}
}

// waiting is a row of locks that have to be waited for.
func waiting(id, title string, t traffic, figures ...figure) row {
	return row{id: id, title: title, work: t.measure, span: waitSpan, ours: us, peers: contendedPeers, figures: figures}
}

func passing(id, title string, span time.Duration, f figure) row {
	return row{id: id, title: title, work: handoff, span: span, rounds: coreRounds, ours: us, peers: handoffPeers, figures: []figure{f}}
}

const thirtyTwoClients = "One name, 32 clients of one goroutine, hold 1 ms, rest 5 ms"

func networkRows() []row {
	outOfThree := func(id, title string, l layout, f figure) row {
		l.nodes = 3
		return row{id: id, title: "One name, 8 clients, " + title, layout: l, work: hotName(8, 1).measure, span: waitSpan, ours: us, figures: []figure{f}}
	}
	return []row{
		passing("core/handoff-20ms", "Unlock to another client's grant, nodes 20 ms away", 1500*time.Millisecond, better(medianPass, 1.8)).
			on(layout{roundTrip: faraway}),
		waiting("core/clients-4ms", thirtyTwoClients+", nodes 4 ms away", hotName(32, 1), better(rate, 2.5), shown(p99Wait)).
			on(layout{roundTrip: nearby}).repeated(coreRounds),
		cycling("net/1ms", "Distinct names, 16 goroutines, nodes 1 ms away", 16, shown(rate)).on(layout{roundTrip: time.Millisecond}),
		cycling("net/20ms", "Distinct names, 16 goroutines, nodes 20 ms away", 16, shown(rate)).on(layout{roundTrip: faraway}),
		outOfThree("net/dead-node", "one node of three dead", layout{oneDead: true}, shown(rate)),
		outOfThree("net/slow-node", "one node of three 200 ms away", layout{oneSlow: 200 * time.Millisecond}, shareOf("net/dead-node", rate, 0.9)),
		{
			id: "net/permit-each", title: "50 clients with 50 permits, or 50 readers, nodes 20 ms away", layout: layout{roundTrip: faraway},
			work: hotName(50, 1).heldBy(50).measure, span: waitSpan, figures: []figure{better(rate, 0.9)},
			ours: quorumlock("quorumlock", redlock.WithPermits(50)), peers: []contender{quorumlock("read lock", redlock.WithShared())},
		},
	}
}

// fleetRows show how each kind of lock bears more clients. They have no peer: redsync has
// only the plain kind, and a trial of its set-ups at this size would take minutes.
func fleetRows() (rows []row) {
	const permits, ring = 10, 10
	for _, link := range []struct {
		id, title string
		layout
	}{
		{"jitter", "nodes 4 to 8 ms away", layout{roundTrip: nearby, jitter: nearby}},
		{"loopback", "on loopback", layout{}},
	} {
		for _, kind := range []struct {
			id, title      string
			lock           contender
			names, holders int
		}{
			{"plain", "One name", us, 1, 1},
			{"fair", "One fair lock", quorumlock("quorumlock", redlock.WithFair()), 1, 1},
			{"shared", "One read lock", quorumlock("quorumlock", redlock.WithShared()), 1, 0},
			{"permits", "Ten permits", quorumlock("quorumlock", redlock.WithPermits(permits)), 1, permits},
			{"lockall", "Two neighbours in a ring of ten names", quorumlockNeighbours(ring), ring, 1},
		} {
			id := func(clients int) string { return fmt.Sprintf("fleet/%s/%s/%d", link.id, kind.id, clients) }
			for _, clients := range []int{10, 100, 1000} {
				work, f := hotName(clients, 1).heldBy(kind.holders), shown(rate)
				work.names, work.leadIn = sharedNames(kind.names), time.Duration(clients)*6*time.Millisecond
				if clients > 10 {
					f = shareOf(id(10), rate, 0.5)
				}
				rows = append(rows, row{
					id: id(clients), title: fmt.Sprintf("%s, %s clients, %s", kind.title, rounded(float64(clients)), link.title),
					layout: link.layout, work: work.measure, span: shortSpan, ours: kind.lock, figures: []figure{f},
					note: "Where a row gives only a number of clients, each has one goroutine, which holds for 1 ms and rests for 5 ms.",
				})
			}
		}
	}
	return rows
}

func loopbackRows() []row {
	const keptTTL = 6 * time.Second
	return []row{
		passing("core/handoff", "Unlock to another client's grant", shortSpan, better(medianPass, 4)),
		waiting("core/clients", thirtyTwoClients, hotName(32, 1), better(rate, 1.25), shown(p99Wait)).repeated(coreRounds),
		waiting("core/contended", "One name, 8 clients x 4 goroutines, hold 1 ms, rest 5 ms", oneName, shown(rate), better(p99Wait, 4)).
			repeated(coreRounds),
		cycling("core/serial", "Distinct names, 1 goroutine", 1, better(rate, 0.85)).repeated(cyclingRounds),
		cycling("core/16", "Distinct names, 16 goroutines", 16, better(rate, 2.5)).repeated(cyclingRounds),
		cycling("core/256", "Distinct names, 256 goroutines", 256, better(rate, 2.3)).repeated(cyclingRounds),
		{
			id: "core/keep", title: "Keeping 10,000 locks, 6 s TTL, for 4 s", work: keeping{10_000, keptTTL}.idle, ours: us,
			// Each run is a whole number of renewals.
			span: 2 * keptTTL / 3, heats: []time.Duration{keptTTL / 3}, rounds: 2,
			// Fail-fast changes when an Extend returns, not what it costs.
			peers:   redsyncs(stock),
			figures: []figure{better(clientCPU, 10), shown(renewalCPU), within(lockSize, 1000), within(lost, 0)},
		},
	}
}

func moreRows() []row {
	skewed := traffic{clients: 4, goroutines: 16, names: skewedNames(1000), hold: time.Millisecond, holders: 1}
	return []row{
		cycling("more/3-nodes", "3 nodes, 16 goroutines", 16, shown(rate)).on(layout{nodes: 3}),
		cycling("more/7-nodes", "7 nodes, 16 goroutines", 16, shown(rate)).on(layout{nodes: 7}),
		waiting("more/skewed", "1,000 names by Zipf's law, 4 clients x 16 goroutines, hold 1 ms", skewed, shown(rate), shown(p99Wait)),
		{
			id: "more/flood", title: "Keeping 100,000 locks, 30 s TTL, beside 256 goroutines for 31 s",
			work: keeping{100_000, defaultTTL}.flooded, span: defaultTTL + time.Second, ours: us,
			figures: []figure{within(lost, 0), shown(rate), shown(renewalCPU), within(lockSize, 1000)},
			note:    "The cost of keeping 100,000 locks is linear if a renewal and a lock cost what they do among 10,000.",
		},
		{
			id: "more/frozen", title: "Two of five nodes frozen, 16 goroutines",
			work: uncontended(16).whileFrozen, span: 2 * time.Second, ours: us,
			// Without fail-fast, every call waits for a timeout.
			peers:   redsyncs(failFast),
			figures: []figure{shown(rate), within(ofHealthy, 100), shown(growth)},
		},
		{
			id: "more/list", title: "List of 100,000 locks",
			work: keeping{100_000, defaultTTL}.listed, ours: us, figures: []figure{shown(listTime)},
		},
	}
}

// contextRows are against locks that give other guarantees.
func contextRows() []row {
	against := func(id, title string, l layout, note string, peers ...contender) []row {
		rows := []row{
			cycling("context/"+id, title+", distinct names, 16 goroutines", 16, shown(rate)),
			waiting("context/"+id+"-contended", title+", one name, 8 clients x 4 goroutines", oneName, shown(rate), shown(p99Wait)),
		}
		for i := range rows {
			rows[i].layout, rows[i].peers, rows[i].span, rows[i].note = l, peers, shortSpan, note
		}
		return rows
	}
	return slices.Concat(
		against("rueidislock", "1 node", layout{nodes: 1}, rueidislockNote, rueidislocks()...),
		against("etcd", "3 nodes or members", layout{nodes: etcdMembers, etcd: true}, etcdNote, etcdMutex),
	)
}

// kindRows set each further kind of lock against the plain one.
func kindRows() []row {
	kind := func(id, title string, ours contender, work, plainWork traffic) row {
		return row{
			id: "kinds/" + id, title: title, work: work.measure, peerWork: plainWork.measure, span: shortSpan,
			ours: ours, peers: plain, figures: []figure{shown(rate)},
		}
	}
	const readers, permits, names = 1000, 100, 100
	semaphore := traffic{clients: 2, goroutines: permits, names: sharedNames(1), hold: time.Millisecond, holders: permits}
	locks := semaphore.heldBy(1)
	locks.names = sharedNames(permits)
	return []row{
		kind("readers", "1,000 readers of one name in one client, or as many plain locks", quorumlock("quorumlock", redlock.WithShared()),
			traffic{clients: 1, goroutines: readers, names: sharedNames(1)}, uncontended(readers)),
		kind("permits", "100 permits, or as many plain locks, 2 clients x 100 goroutines, hold 1 ms",
			quorumlock("quorumlock", redlock.WithPermits(permits)), semaphore, locks),
		kind("names", "100 names a call, or one, 16 goroutines", quorumlockAll(names), uncontended(16), uncontended(16)),
	}
}
