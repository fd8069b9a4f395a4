// Package roster decides which nodes vote. The nodes record their own set, so that
// clients with different lists, or on different sides of a failover, cannot both
// find a quorum. These are the rules R1 to R12 of docs/protocol.md, with no I/O.
//
// Times are microseconds on the clock of the node that they come from.
package roster

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/quorum"
)

// A Seat is one vote in a roster.
type Seat struct {
	// ID is that of the member, or empty if the seat is vacant.
	ID string `json:"id,omitzero"`
	// Addrs are the ways in which clients have spelled the member's address. There
	// are at most MaxAddrs.
	Addrs []string `json:"addrs"`
	// Failover means that a member had been a replica, so that an earlier master may
	// still be running behind the same address.
	Failover bool `json:"failover,omitzero"`
}

// MaxAddrs bounds a seat's addresses. A full seat learns no more, since clients
// would otherwise push each other's out for ever.
const MaxAddrs = 16

// A Number orders rosters, as text: by counter, then by size, then by chance.
type Number string

func newNumber(counter, seats int, chance uint32) Number {
	return Number(fmt.Sprintf("%010d.%02d.%08x", counter, seats, chance))
}

// Counter is how many changes led to the roster. It is 0 for the empty Number.
func (n Number) Counter() (counter int) {
	_, _ = fmt.Sscanf(string(n), "%d.", &counter)
	return counter
}

// A Roster is a set of nodes, as one node holds it.
type Roster struct {
	Number Number        `json:"-"`
	Guard  time.Duration `json:"guard_ns"`
	Seats  []Seat        `json:"seats"`
	// Settles is when the roster hides all lower ones. It is zero until the commit.
	Settles int64 `json:"-"`
}

// Has reports whether the node with id is a member.
func (r *Roster) Has(id string) bool {
	return r.seatOf(id) >= 0
}

func (r *Roster) seatOf(id string) int {
	return slices.IndexFunc(r.Seats, func(s Seat) bool { return s.ID == id && id != "" })
}

func (r *Roster) committed() bool        { return r.Settles != 0 }
func (r *Roster) settled(now int64) bool { return r.committed() && r.Settles <= now }

// A Record is what a node stores about itself. It never changes once it is shared.
type Record struct {
	// ID is new whenever the node may have forgotten (R1).
	ID       string
	Promoted bool
	// VotesFrom is when the restart guard ends (P1).
	VotesFrom int64
	// Rosters is in ascending order.
	Rosters []Roster
}

// An Answer is a node's record at one moment. The zero Answer is silence.
type Answer struct {
	*Record
	Now int64
}

// Young reports whether the restart guard still runs.
func (a Answer) Young() bool {
	return a.Now < a.VotesFrom
}

// Held returns the rosters that count: the highest settled one, and all above it.
func (a Answer) Held() []Roster {
	for i := len(a.Rosters) - 1; i > 0; i-- {
		if a.Rosters[i].settled(a.Now) {
			return a.Rosters[i:]
		}
	}
	return a.Rosters
}

// Newest is the number of the node's highest roster, or empty if it has none.
func (a Answer) Newest() Number {
	if len(a.Rosters) == 0 {
		return ""
	}
	return a.Rosters[len(a.Rosters)-1].Number
}

// Settled is when the node's roster settled (R4), or zero if it has none that has.
func (a Answer) Settled() int64 {
	if held := a.Held(); len(held) > 0 && held[0].settled(a.Now) {
		return held[0].Settles
	}
	return 0
}

// VotesIn is how long it is until the node is a full member. It reports false if
// that is waiting for a change of roster.
func (a Answer) VotesIn() (_ time.Duration, seated bool) {
	from := a.VotesFrom
	for _, r := range a.Held() {
		if !r.Has(a.ID) {
			seated = false
		} else if r.committed() && !seated {
			from, seated = max(a.VotesFrom, r.Settles), true
		}
	}
	return time.Duration(max(from-a.Now, 0)) * time.Microsecond, seated
}

// Retired reports whether the node knows of a roster that has no seat for it.
func (a Answer) Retired() bool {
	return a.committed() && !a.Rosters[len(a.Rosters)-1].Has(a.ID)
}

func (a Answer) committed() bool {
	return slices.ContainsFunc(a.Rosters, func(r Roster) bool { return r.committed() })
}

// AnyGuard is the Guard of a View that does not mind which guard a roster has.
const AnyGuard = 0

// A View is what one client has heard from its list.
type View struct {
	// Guard is the client's. A roster with another is never covered (R11).
	Guard time.Duration
	// Addrs and Answers are by node. No two answers come from one server.
	Addrs   []string
	Answers []Answer
}

// Answered returns the nodes that are not silent.
func (v View) Answered() quorum.Set {
	return v.those(quorum.All(len(v.Answers)), func(a Answer) bool { return a.Record != nil })
}

// Young returns the nodes whose restart guard still runs.
func (v View) Young() quorum.Set {
	return v.those(v.Answered(), Answer.Young)
}

func (v View) those(nodes quorum.Set, are func(Answer) bool) (some quorum.Set) {
	for node := range nodes.Nodes() {
		if are(v.Answers[node]) {
			some |= quorum.Only(node)
		}
	}
	return some
}

// Quorum reports whether nodes, none of which is young, may grant a lock (R3).
func (v View) Quorum(nodes quorum.Set) bool {
	return nodes.Len() >= quorum.Majority(len(v.Answers)) &&
		v.those(v.core(nodes, false), func(a Answer) bool { return a.Settled() != 0 }) != 0
}

// Consent returns those of nodes that carry a change, or none if they do not (R7).
func (v View) Consent(nodes quorum.Set) quorum.Set {
	core := v.core(nodes, true)
	refounds := v.those(core, Answer.committed) == 0 && v.those(v.Answered(), Answer.committed) != 0
	if refounds || core.Len() < quorum.Majority(len(v.Answers)) {
		return 0
	}
	return core
}

// core drops nodes until the rest cover every roster that any of them holds (R2).
func (v View) core(nodes quorum.Set, standIns bool) quorum.Set {
	var covered Number // Nearly always, all nodes hold this one roster.
	for node := range nodes.Nodes() {
		held := v.Answers[node].Held()
		for i := range held {
			r := &held[i]
			if r.Number != covered && ((r.Guard != v.Guard && v.Guard != AnyGuard) || !v.cover(nodes, r, standIns)) {
				return v.core(nodes&^quorum.Only(node), standIns)
			}
			covered = r.Number
		}
	}
	return nodes
}

// cover reports whether nodes answer for a majority of the seats of r.
func (v View) cover(nodes quorum.Set, r *Roster, standIns bool) bool {
	var members, taken quorum.Set // by node, and by seat
	for node := range nodes.Nodes() {
		if seat := r.seatOf(v.Answers[node].ID); seat >= 0 {
			members, taken = members|quorum.Only(node), taken|quorum.Only(seat)
		}
	}
	sure, doubtful := taken.Len(), 0
	if standIns {
		for node := range (nodes &^ members).Nodes() {
			seat := v.seatAt(node, r, quorum.All(len(r.Seats))&^taken)
			if seat < 0 {
				continue
			}
			// A restarted member has stopped, but a master that was replaced may not have.
			if taken |= quorum.Only(seat); v.Answers[node].Promoted || r.Seats[seat].Failover {
				doubtful++
			} else {
				sure++
			}
		}
	}
	return sure >= quorum.Majority(len(r.Seats)) || sure+doubtful == len(r.Seats)
}

// seatAt returns the one of seats that has the node's address, or -1.
func (v View) seatAt(node int, r *Roster, seats quorum.Set) int {
	for seat := range seats.Nodes() {
		if slices.Contains(r.Seats[seat].Addrs, v.Addrs[node]) {
			return seat
		}
	}
	return -1
}
