package chaos

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/store"
)

// The stage and a client process exchange JSON: orders on standard input, and
// events on file descriptor 3, which leaves the driver free to print.

// setupVariable holds a client's setup. Its presence makes a process a client.
const setupVariable = "REDLOCK_CHAOS_CLIENT"

type setup struct {
	Name   string
	Driver string
	Target Target
	Store  store.Config
	Timely bool
}

type verb string

const (
	verbLock     verb = "lock"
	verbCheck    verb = "check"
	verbRead     verb = "read"
	verbWrite    verb = "write"
	verbExtend   verb = "extend"
	verbUnlock   verb = "unlock"
	verbHandOver verb = "hand over"

	// These are for the process itself, and have no answer.
	verbStarve verb = "starve"
	verbFeed   verb = "feed"
)

// order is one step of a job. Each is answered by one event with Reply set.
type order struct {
	Job     int
	Verb    verb
	Request Request       `json:",omitzero"`
	For     time.Duration `json:",omitzero"`
}

// event is news of a job. Job 0 is the process itself, saying that it is ready or has lagged.
type event struct {
	Job      int
	Grant    *grant         `json:",omitzero"`
	Sighting *sighting      `json:",omitzero"`
	GaveUp   bool           `json:",omitzero"`
	Why      string         `json:",omitzero"` // it gave up
	Excuse   history.Excuse `json:",omitzero"` // likewise
	Handover *handover      `json:",omitzero"`
	Lag      *lag           `json:",omitzero"`
	Reply    bool           `json:",omitzero"`
	OK       bool           `json:",omitzero"`
}

type grant struct {
	Requested, Granted instant
	Token              int64
	Permit             int
}

type handover struct {
	Ticket       string
	Token        int64
	Permit       int
	Start, Until instant
}

type lag struct{ From, To instant }

// sighting is what the holder believed of its lease at one instant.
type sighting struct {
	At, Until instant
	Valid     bool
	Last      bool // the holder is about to unlock
}

// instant is a reading of the machine's monotonic clock. Unlike the one in a
// time.Time, it means the same in every process.
type instant int64

// clock turns times of this process into instants.
type clock struct {
	local   time.Time
	machine instant
}

// newClock pairs the two readings. It errs by less than the quickest try took.
func newClock() (clock, error) {
	var best clock
	quickest := time.Hour
	for range 100 {
		var machine unix.Timespec
		before := time.Now()
		if err := unix.ClockGettime(runtimeClock, &machine); err != nil {
			return clock{}, err
		}
		if took := time.Since(before); took < quickest {
			quickest, best = took, clock{before, instant(machine.Nano())}
		}
	}
	return best, nil
}

// instant keeps the zero time, and one in the far future, from overflowing.
func (c clock) instant(t time.Time) instant {
	const century = 100 * 365 * 24 * time.Hour
	return max(0, c.machine+instant(min(t.Sub(c.local), century)))
}

func (c clock) now() instant { return c.instant(time.Now()) }

// offset returns how long after the making of the clock i was.
func (c clock) offset(i instant) time.Duration { return time.Duration(i - c.machine) }
