package node

import "time"

// A View is what a node stores for some keys.
type View struct {
	Stamp
	Keys []Stored
	// Places is the queue of an inspected key, in order.
	Places []Place
}

// Stored is what is at one key.
type Stored struct {
	Key string
	// Other is "foreign" for another library's lock, and "data" for a key with no TTL.
	Other   string
	TTL     time.Duration
	Entries []Entry
}

// An Entry is one owner's hold on a key.
type Entry struct {
	Owner, Label           string
	Mode                   Mode
	Permit, Permits, Holds int
	// Token is zero if the entry does not record it.
	Token    int64
	Age, TTL time.Duration
}

// A Place is a client that waits for a key.
type Place struct {
	Client string
	Mode   Mode
	Fair   bool
	Waited time.Duration
}

// Memory is what a node knows that no holder would restore.
type Memory struct {
	// Fence has the highest token of each bucket.
	Fence map[string]int64
	Kept  []Stored
}

// A Report is what a server says of itself, as far as it got.
type Report struct {
	Stamp
	Latency, ClockOffset                    time.Duration
	Version, Role, Identity, EvictionPolicy string
	MaxMemory                               int64
	MissingRights                           []string
}
