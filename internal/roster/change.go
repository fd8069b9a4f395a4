package roster

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/quorum"
)

// maxHeld is how many rosters may be settling before a client that has a quorum waits.
const maxHeld = 8

// A Change is a roster to propose.
type Change struct {
	Roster
	// Newcomers get a seat that they did not have, and Members keep theirs. The
	// newcomers must first be told what the members remember.
	Newcomers, Members quorum.Set
	// Needed is false if the nodes hold these seats already.
	Needed bool
}

// Highest returns the highest roster that any of nodes holds, and whether it has
// settled on one of them. Its Number is empty if they hold none.
func (v View) Highest(nodes quorum.Set) (highest Roster, settled bool) {
	for node := range nodes.Nodes() {
		a := v.Answers[node]
		for _, r := range a.Held() {
			if r.Number > highest.Number {
				highest, settled = r, false
			}
			if r.Number == highest.Number && r.committed() {
				highest.Settles, settled = r.Settles, settled || r.settled(a.Now)
			}
		}
	}
	return highest, settled
}

// Plan seats the client's nodes in a copy of the highest roster that core holds
// (R5). core is the result of Consent. An operator may give none, and so start afresh.
func (v View) Plan(core quorum.Set, chance uint32) Change {
	base, settled := v.Highest(core)
	next := Roster{Guard: v.Guard, Seats: slices.Clone(base.Seats)}
	if base.Number == "" {
		for _, addr := range v.Addrs {
			next.Seats = append(next.Seats, Seat{Addrs: []string{addr}})
		}
	}
	// While two lists are in use, a seat would otherwise change hands without pause.
	answered := v.Answered()
	eligible := answered
	if core != 0 && !settled && v.Quorum(answered&^v.Young()) {
		eligible &^= v.those(answered, Answer.committed)
	}
	free := quorum.All(len(next.Seats))
	for node := range answered.Nodes() {
		if seat := next.seatOf(v.Answers[node].ID); seat >= 0 {
			next.Seats[seat] = v.seated(node, next.Seats[seat])
			free, eligible = free&^quorum.Only(seat), eligible&^quorum.Only(node)
		}
	}
	for node := range eligible.Nodes() {
		if seat := v.seatAt(node, &next, free); seat >= 0 {
			next.Seats[seat] = v.seated(node, next.Seats[seat])
			free, eligible = free&^quorum.Only(seat), eligible&^quorum.Only(node)
		}
	}
	if len(next.Seats) == len(v.Addrs) {
		seats := slices.Collect(free.Nodes())
		for node := range eligible.Nodes() {
			next.Seats[seats[0]] = v.seated(node, Seat{Failover: next.Seats[seats[0]].Failover})
			seats = seats[1:]
		}
	}
	change := v.change(next, chance)
	// A node that forgets over and over would otherwise pile up rosters on the others.
	if base.committed() && v.Quorum(answered&^v.Young()) && v.those(core, func(a Answer) bool { return len(a.Held()) >= maxHeld }) != 0 {
		change.Needed = false
	}
	return change
}

// Resize returns the change that leaves exactly the nodes of target seated (R10).
// All of them must have answered.
func (v View) Resize(core, target quorum.Set, chance uint32) Change {
	base, _ := v.Highest(core)
	next := Roster{Guard: v.Guard}
	for node := range target.Nodes() {
		var seat Seat
		if i := base.seatOf(v.Answers[node].ID); i >= 0 {
			seat = base.Seats[i]
		}
		next.Seats = append(next.Seats, v.seated(node, seat))
	}
	return v.change(next, chance)
}

// seated returns seat with node as its member.
func (v View) seated(node int, seat Seat) Seat {
	if addr := v.Addrs[node]; len(seat.Addrs) < MaxAddrs && !slices.Contains(seat.Addrs, addr) {
		seat.Addrs = append(slices.Clip(seat.Addrs), addr)
	}
	seat.ID, seat.Failover = v.Answers[node].ID, seat.Failover || v.Answers[node].Promoted
	return seat
}

// change numbers next (R6), and compares it with what the nodes hold.
func (v View) change(next Roster, chance uint32) Change {
	answered := v.Answered()
	top, _ := v.Highest(answered)
	next.Number = newNumber(top.Number.Counter()+1, len(next.Seats), chance)
	// A node has caught up once a commit has seated it.
	members := v.those(answered, func(a Answer) bool {
		return slices.ContainsFunc(a.Rosters, func(r Roster) bool { return r.committed() && r.Has(a.ID) })
	})
	return Change{
		Roster:    next,
		Members:   members,
		Newcomers: v.those(answered&^members, func(a Answer) bool { return next.Has(a.ID) }),
		Needed:    answered != v.those(answered, func(a Answer) bool { return a.holds(next) }),
	}
}

// holds reports whether the node's highest roster is committed, and is like r.
func (a Answer) holds(r Roster) bool {
	if len(a.Rosters) == 0 {
		return false
	}
	highest := a.Rosters[len(a.Rosters)-1]
	return highest.committed() && highest.Guard == r.Guard && slices.EqualFunc(highest.Seats, r.Seats, func(a, b Seat) bool {
		return a.ID == b.ID && a.Failover == b.Failover && slices.Equal(a.Addrs, b.Addrs)
	})
}

// QuorumIn is how soon the nodes that answered can be a quorum, if they consent to
// the changes that it takes.
func (v View) QuorumIn() time.Duration {
	var moments []int64
	for node := range v.Answered().Nodes() {
		a := v.Answers[node]
		moments = append(moments, max(a.VotesFrom-a.Now, 0))
		for _, r := range a.Held() {
			moments = append(moments, max(r.Settles-a.Now, 0))
		}
	}
	slices.Sort(moments)
	// A first roster settles as it is proposed (R9). Any other change takes a guard.
	later := View{Guard: v.Guard, Addrs: v.Addrs, Answers: slices.Clone(v.Answers)}
	for _, wait := range moments {
		for node := range later.Answers {
			later.Answers[node].Now = v.Answers[node].Now + wait
		}
		voters := later.Answered() &^ later.Young()
		if later.Quorum(voters) || (v.Founding() && voters.Len() >= quorum.Majority(len(v.Answers))) {
			return time.Duration(wait) * time.Microsecond
		}
	}
	return v.Guard
}

// Founding reports whether the nodes that answered hold no roster, or only a first one
// that seats them all.
func (v View) Founding() bool {
	first, _ := v.Highest(v.Answered())
	return first.Number == "" ||
		(first.Number.Counter() == 1 && v.Answered() == v.those(v.Answered(), func(a Answer) bool { return first.Has(a.ID) }))
}
