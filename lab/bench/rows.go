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
	rounds    int // defaultRounds if zero
	ours      contender
	peers     []contender
	figures   []figure
	note      string
}

const (
	defaultRounds = 3
	cyclingRounds = 7 // these rows are bound by CPU, whose speed wanders most
	shortSpan     = time.Second
	waitSpan      = 2 * time.Second // a percentile needs more samples than a rate
	// defaultTTL is Quorumlock's.
	defaultTTL = 30 * time.Second
)

var (
	us    = quorumlock("quorumlock")
	plain = []contender{quorumlock("plain lock")}

	// Retry delays matter only where locks are contended.
	uncontendedPeers = redsyncs(stock, failFast)
	contendedPeers   = redsyncs(stock, failFast, eager, eagerFailFast)

	oneName = traffic{clients: 8, goroutines: 4, names: sharedNames(1), hold: time.Millisecond, rest: 5 * time.Millisecond, holders: 1}
)

func allRows() []row {
	return slices.Concat(coreRows(), moreRows(), contextRows(), kindRows())
}

// cycling is a row of locks that nobody else wants.
func cycling(id, title string, goroutines int, l layout, f figure) row {
	return row{
		id: id, title: title, layout: l, work: uncontended(goroutines).measure, span: shortSpan, rounds: cyclingRounds,
		ours: us, peers: uncontendedPeers, figures: []figure{f},
	}
}

// waiting is a row of locks that have to be waited for.
func waiting(id, title string, t traffic, peers []contender) row {
	return row{
		id: id, title: title, work: t.measure, span: waitSpan,
		ours: us, peers: peers, figures: []figure{shown(rate), shown(p99Wait), shown(longestWait)},
	}
}

// coreRows are those that have targets.
func coreRows() []row {
	contended := waiting("core/contended", "One name, 8 clients x 4 goroutines, hold 1 ms, rest 5 ms", oneName, contendedPeers)
	contended.figures = []figure{times(rate, 1.4), times(p99Wait, 0.25), shown(longestWait)}
	return []row{
		cycling("core/serial", "Distinct names, 1 goroutine", 1, layout{}, times(rate, 1)),
		cycling("core/16", "Distinct names, 16 goroutines", 16, layout{}, times(rate, 2.5)),
		cycling("core/256", "Distinct names, 256 goroutines", 256, layout{}, times(rate, 4)),
		contended,
		{
			id: "core/handoff", title: "Unlock to another client's grant",
			work: handoff, span: shortSpan, ours: us, peers: contendedPeers,
			figures: []figure{times(medianPass, 0.2)},
		},
		{
			id: "core/keep", title: "Keeping 10,000 locks, 6 s TTL, for 8 s",
			work: keeping{10_000, 6 * time.Second}.idle, span: 8 * time.Second, rounds: 2, ours: us,
			// Fail-fast changes when an Extend returns, not what it costs.
			peers:   redsyncs(stock),
			figures: []figure{times(clientCPU, 0.1), shown(renewalCPU), within(lockSize, 1000), within(lost, 0)},
		},
		{
			id: "core/flood", title: "Keeping 100,000 locks, 30 s TTL, beside 256 goroutines for 31 s",
			work: keeping{100_000, defaultTTL}.flooded, span: defaultTTL + time.Second, rounds: 1, ours: us,
			figures: []figure{within(lost, 0), shown(rate), shown(renewalCPU), within(lockSize, 1000)},
			note:    "The cost of keeping 100,000 locks is linear if a renewal and a lock cost what they do among 10,000.",
		},
		{
			id: "core/frozen", title: "Two of five nodes frozen, 16 goroutines",
			work: uncontended(16).whileFrozen, span: 2400 * time.Millisecond, ours: us,
			// Without fail-fast, every call waits for a timeout.
			peers:   redsyncs(failFast),
			figures: []figure{shown(rate), within(ofHealthy, 100), shown(growth)},
		},
	}
}

func moreRows() []row {
	skewed := traffic{clients: 4, goroutines: 16, names: skewedNames(1000), hold: time.Millisecond, holders: 1}
	fair := waiting("more/fair", "Fair lock, one name, 8 clients x 4 goroutines", oneName, plain)
	fair.ours = quorumlock("quorumlock", redlock.WithFair())
	return []row{
		cycling("more/3-nodes", "3 nodes, 16 goroutines", 16, layout{nodes: 3}, shown(rate)),
		cycling("more/7-nodes", "7 nodes, 16 goroutines", 16, layout{nodes: 7}, shown(rate)),
		cycling("more/1ms", "1 ms link, 16 goroutines", 16, layout{roundTrip: time.Millisecond}, shown(rate)),
		cycling("more/20ms", "20 ms link, 16 goroutines", 16, layout{roundTrip: 20 * time.Millisecond}, shown(rate)),
		waiting("more/skewed", "1,000 names by Zipf's law, 4 clients x 16 goroutines, hold 1 ms", skewed, contendedPeers),
		fair,
		{
			id: "more/list", title: "List of 100,000 locks",
			work: keeping{100_000, defaultTTL}.listed, rounds: 1, ours: us, figures: []figure{shown(listTime)},
		},
	}
}

// contextRows are against locks that give other guarantees.
func contextRows() []row {
	against := func(id, title string, l layout, note string, peers ...contender) []row {
		rows := []row{
			cycling("context/"+id, title+", distinct names, 16 goroutines", 16, l, shown(rate)),
			waiting("context/"+id+"-contended", title+", one name, 8 clients x 4 goroutines", oneName, peers),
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
	readers := func(n int) row {
		return kind(fmt.Sprint("readers-", n), fmt.Sprintf("%d readers of one name, or as many plain locks", n),
			quorumlock("quorumlock", redlock.WithShared()), traffic{clients: 1, goroutines: n, names: sharedNames(1)}, uncontended(n))
	}
	permits := func(k int) row {
		semaphore := traffic{clients: 2, goroutines: k, names: sharedNames(1), hold: time.Millisecond, holders: int32(k)}
		locks := semaphore
		locks.names, locks.holders = sharedNames(k), 1
		return kind(fmt.Sprint("permits-", k), fmt.Sprintf("%d permits, or as many plain locks, 2 clients x %[1]d goroutines, hold 1 ms", k),
			quorumlock("quorumlock", redlock.WithPermits(k)), semaphore, locks)
	}
	names := func(n int) row {
		return kind(fmt.Sprint("names-", n), fmt.Sprintf("%d names a call, or one, 16 goroutines", n),
			quorumlockAll(n), uncontended(16), uncontended(16))
	}
	return []row{readers(16), readers(1000), permits(4), permits(100), names(2), names(100)}
}
