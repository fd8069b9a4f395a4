package waitq

import "time"

const (
	// RefreshEvery is how often a place is refreshed, which also finds a grant whose
	// message was lost. It is a third of a place's life.
	RefreshEvery = 1500 * time.Millisecond
	// MaxPoll is the longest pause where no message can be expected.
	MaxPoll = 60 * time.Millisecond
	// Starving is how long a waiter polls before it takes a place too. To take one at
	// once would leave the lock idle between its polls.
	Starving = time.Second

	// minPatience covers the scheduling of the processes at both ends of a round trip.
	minPatience = 2 * time.Millisecond
	// sightings is how many rounds must meet the same blocker before a try takes it for a
	// holder, and not for a rival that is about to give way.
	sightings = 3
	// maxSighted bounds what a waiter remembers. It is more than a semaphore has permits.
	maxSighted = 2048
	// maxTrying bounds a try that no rule has settled.
	maxTrying = 3 * RefreshEvery
)

// An Action is what a waiter does next.
type Action uint8

// The actions.
const (
	// Wait for news, until the time that comes with it.
	Wait Action = iota
	// Refresh repeats the take, which keeps its place and its entries.
	Refresh
	// Retry gives up the entries and takes again with the same time of arrival. The nodes hand
	// each to an earlier waiter if there is one, and otherwise hand it straight back.
	// So the earliest arrival wins a split.
	Retry
	// GiveUp ends a try: others have the lock, or are ahead.
	GiveUp
)

// A Refusal is the state of a round that a majority has answered, and has not granted.
type Refusal struct {
	// Parts is how many nodes keep room for the waiter, too few as they are. Messages
	// is how many of those have said so since their answer.
	Parts, Messages int
	// Hinted means that a node advises asking again, and Moves that a majority has
	// room at another permit.
	Hinted, Moves bool
	// Behind means that no majority is left once those who came earlier are served.
	Behind bool
	// Blocker is who is firmly in the way, if anybody is.
	Blocker string
	// Left is how soon the obstacle may end by itself.
	Left time.Duration
	// Polls means that no message can be expected.
	Polls bool
	// RoundTrip is how long a majority takes to answer.
	RoundTrip time.Duration
	// Straggler is the same for a node whose answer is missing, and could still win the round.
	Straggler time.Duration
}

// A Pace times the rounds of one lock call. Times count from the call's arrival.
type Pace struct {
	// Tries is set for a call that does not wait for a holder.
	Tries bool

	// refused is true once the current round has been refused. since is the time of that
	// refusal, or of the latest of the round's messages.
	refused  bool
	since    time.Duration
	messages int
	// rounds counts the rounds in a row that have brought no news.
	rounds int
	// splits counts the rounds that brought news and still came to nothing. They lengthen the
	// pause too, or a waiter could for ever give way sooner than a slower node can answer.
	splits int
	// sighted counts, by blocker, the rounds that it has ended.
	sighted map[string]int
}

// Begin records that a new round has been sent.
func (p *Pace) Begin() {
	p.refused, p.messages = false, 0
}

// Step returns what follows from r at the time now.
func (p *Pace) Step(now time.Duration, r Refusal) (_ Action, until time.Duration) {
	if !p.refused || r.Messages > p.messages {
		if r.Messages > p.messages {
			p.rounds = p.splits / 2
		}
		p.refused, p.since, p.messages = true, now, r.Messages
	}
	// The waiter moves to another permit at once, unless this blocker has refused it before.
	moves := r.Moves && p.sighted[r.Blocker] == 0
	switch until = p.since + p.pause(r); {
	case p.Tries && r.Behind:
		return GiveUp, 0
	case r.Hinted && r.Parts > 0:
		return Retry, 0
	case r.Hinted:
		return Refresh, 0
	case now < until && !moves:
		return Wait, until
	case !moves:
		p.rounds, p.splits = p.rounds+1, p.splits+min(r.Messages, 1)
	}
	// A blocker on a minority is in the way only if the other nodes have had their time.
	if now-p.since < 2*r.Straggler && !moves {
		r.Blocker = ""
	}
	switch sighted := p.sight(r.Blocker); {
	case p.Tries && (sighted >= sightings || now >= maxTrying):
		return GiveUp, 0
	case r.Parts > 0:
		return Retry, 0
	default:
		return Refresh, 0
	}
}

// pause is how long to wait for news. Where the rest of a grant may be on its way, or
// a split may be about to resolve, that starts at a round trip and doubles.
func (p *Pace) pause(r Refusal) time.Duration {
	patience, limit := r.RoundTrip+minPatience, RefreshEvery
	if r.Polls || p.Tries {
		limit = max(MaxPoll, patience, 2*r.Straggler)
	}
	pause := limit
	if r.Parts > 0 || limit < RefreshEvery {
		pause = min(patience<<min(p.rounds, 10), limit)
	}
	return min(pause, max(r.Left+time.Millisecond, minPatience))
}

func (p *Pace) sight(blocker string) int {
	if blocker == "" {
		return 0
	}
	if p.sighted == nil || len(p.sighted) == maxSighted {
		p.sighted = map[string]int{}
	}
	p.sighted[blocker]++
	return p.sighted[blocker]
}
