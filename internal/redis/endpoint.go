package redis

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// A Wire runs scripts on one connection. Its methods are as those of a node.Conn, and
// an error that is the server's own comes back as a ServerError.
type Wire interface {
	Eval(script *Script, args []string) (Value, error)
	Close()
}

// A ServerError is the text with which a server refused a command.
type ServerError string

func (e ServerError) Error() string { return string(e) }

// An Endpoint is what a client remembers of one node from connection to connection.
type Endpoint struct {
	policy  Policy
	timeout time.Duration

	mu       sync.Mutex
	standing *node.Standing // the latest that a batch has brought
	votedAs  string         // the ID under which the node was last seen to vote
	lost     []lostSession  // oldest first
}

// A lostSession was closed with a take unanswered, which may yet arrive.
type lostSession struct {
	key  string
	when time.Time
}

// NewEndpoint returns the memory of a node whose calls are given up after timeout.
func NewEndpoint(policy Policy, timeout time.Duration) *Endpoint {
	return &Endpoint{policy: policy, timeout: timeout}
}

// rejectFor is how long the node must reject the takes of a lost session. After that their
// deadlines, which are only roughly known, reject them.
func (e *Endpoint) rejectFor() time.Duration {
	return 3 * e.timeout
}

func (e *Endpoint) lose(key string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.ContainsFunc(e.lost, func(l lostSession) bool { return l.key == key }) {
		e.lost = append(e.lost, lostSession{key, time.Now()})
	}
}

// recall returns what the next batch must tell the node.
func (e *Endpoint) recall() (votedAs string, lost []lostSession) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.lost) > 0 && time.Since(e.lost[0].when) > e.rejectFor() {
		e.lost = e.lost[1:]
	}
	return e.votedAs, slices.Clone(e.lost)
}

// learn records a batch's stamp, and that the node now knows of the rejected sessions.
func (e *Endpoint) learn(stamp node.Stamp, rejected []lostSession) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.standing = stamp.Standing; stamp.Now >= stamp.VotesFrom {
		e.votedAs = stamp.ID
	}
	if len(rejected) > 0 {
		e.lost = slices.DeleteFunc(e.lost, func(l lostSession) bool { return slices.Contains(rejected, l) })
	}
}

// hasVoted reports whether the node was ever seen to vote.
func (e *Endpoint) hasVoted() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.votedAs != ""
}

// Message reads what the scripts publish: lines that start with an owner and a verb.
func (e *Endpoint) Message(d Dialect, text string) node.Message {
	if key, ok := strings.CutPrefix(text, "\nchange\n"); ok {
		return node.Message{Changed: strings.TrimPrefix(key, d.namespace())}
	}
	lines := strings.Split(text, "\n")
	hint, valid := node.Message{Owner: lines[0]}, true
	number := func(line int) int64 {
		n, err := strconv.ParseInt(lines[line], 10, 64)
		valid = valid && err == nil && n >= 0
		return n
	}
	message := hint
	switch {
	case len(lines) == 4 && lines[1] == "offer":
		message.Serial = int32(number(2))
		message.Answer = node.Answer{Status: node.Busy, Obstacle: &node.Obstacle{Offered: true, Offer: int(number(3)), Placed: true}}
	case len(lines) == 6 && lines[1] == "grant":
		e.mu.Lock()
		standing := e.standing
		e.mu.Unlock()
		// A grant can be counted only if it is known how the node stood when it made it.
		valid = standing != nil && standing.Version == lines[5]
		message.Serial = int32(number(2))
		message.Answer = node.Answer{Status: node.Done, Token: number(3), Standing: standing, Now: number(4)}
	}
	if !valid {
		return hint
	}
	return message
}
