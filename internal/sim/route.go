package sim

import (
	"math/rand/v2"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// Lost is the delay of a message that never arrives.
const Lost = 1000 * time.Hour

// A Fate is what becomes of one call. Calls do not wait for each other, so
// different delays reorder them.
type Fate struct {
	// Request and Reply are how long each takes.
	Request, Reply time.Duration
	// Reset, if positive, breaks the connection that long after the call began,
	// unless the reply has come. It refuses a dial.
	Reset time.Duration
	// Echo, if positive, is when a copy of the request reaches the node, even if
	// that has restarted.
	Echo time.Duration
}

// A Route decides the fate of each call. Dials, messages and empty calls have no
// ops. A link calls its route from one goroutine at a time.
type Route func(ops []*node.Op) Fate

// Steady is the route on which every message takes delay.
func Steady(delay time.Duration) Route {
	return func([]*node.Op) Fate { return Fate{Request: delay, Reply: delay} }
}

// Weather describes an unreliable link.
type Weather struct {
	// A message usually takes from Delay to twice that.
	Delay time.Duration
	// Trouble is the probability of each mishap: a message is lost, is held up, or
	// comes twice, or the connection is reset.
	Trouble float64
	// Lag is the longest that a message or its copy is held up.
	Lag time.Duration
	// Once means that no message comes twice, as over TCP.
	Once bool
}

// Route returns a route that draws each fate from seed.
func (w Weather) Route(seed uint64) Route {
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(limit time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(limit))) }
	// Short lags are as likely as long ones.
	lag := func() time.Duration { return upTo(w.Lag >> random.IntN(8)) }
	leg := func() time.Duration {
		switch draw := random.Float64(); {
		case draw < w.Trouble/8: // rarer, since it stalls the link until the timeout
			return Lost
		case draw < w.Trouble:
			return lag()
		default:
			return w.Delay + upTo(w.Delay)
		}
	}
	return func([]*node.Op) Fate {
		fate := Fate{Request: leg(), Reply: leg()}
		if random.Float64() < w.Trouble {
			fate.Reset = upTo(4 * w.Delay)
		}
		if random.Float64() < w.Trouble && !w.Once {
			fate.Echo = lag()
		}
		return fate
	}
}
