package node

import (
	"encoding/json"
	"hash/crc32"
	"strconv"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/drift"
)

const (
	// auditEvery is how stale the check of a node's mode and memory policy may be.
	auditEvery = 100 * time.Millisecond
	// recentTerms is how many encoded Terms a connection remembers.
	recentTerms = 8
)

// buckets names the fields of the fence. Their number and the hash in bucket are
// part of the stored format: changing either would let tokens go back.
var buckets = sync.OnceValue(func() (names *[4096]string) {
	names = new([4096]string)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
})

func bucket(key string) string {
	names := buckets()
	return names[crc32.ChecksumIEEE([]byte(key))%uint32(len(names))]
}

// guardArgs are the guard in milliseconds and the voting age in microseconds.
func (p Policy) guardArgs() (guard, votingAge string) {
	return strconv.FormatInt(drift.Milliseconds(p.Guard), 10), strconv.FormatInt(drift.Outlast(p.Guard).Microseconds()+1, 10)
}

// An encoder writes the arguments of batch.lua for one connection.
type encoder struct {
	mu       sync.Mutex
	serial   int64
	identity string // from the last reply; it lets the script skip its audit
	audited  time.Time
	recent   [recentTerms]encodedTerms
	oldest   int
}

type encodedTerms struct {
	sizedTerms
	text string
}

type sizedTerms struct {
	Keys int `json:"keys"`
	Terms
}

var argsPool = sync.Pool{New: func() any { return new([]string) }}

// Run implements Conn.
func (c *conn) Run(ops []*Op, answers []Answer) (Stamp, error) {
	buffer := argsPool.Get().(*[]string)
	args := c.encoder.encode((*buffer)[:0], c.policy, ops)
	serial := args[0]
	reply, err := c.eval(batchScript, args)
	clear(args)
	*buffer = args
	argsPool.Put(buffer)
	if err != nil {
		c.encoder.learn("")
		return Stamp{}, err
	}
	return c.decode(reply, serial, ops, answers)
}

func (e *encoder) encode(args []string, policy Policy, ops []*Op) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.serial++
	guard, votingAge := policy.guardArgs()
	if e.identity == "" || time.Since(e.audited) >= auditEvery {
		e.identity, e.audited = "", time.Now()
	}
	args = append(args, strconv.FormatInt(e.serial, 10), e.identity, guard, votingAge, policy.flags(), "")
	header := len(args)
	for _, op := range ops {
		if op.Kind == Take {
			args = append(args, op.Claim.Keys...)
		}
	}
	args[header-1] = strconv.Itoa(len(args) - header)
	for _, key := range args[header:] {
		args = append(args, bucket(key))
	}
	for _, op := range ops {
		args = append(args, e.terms(op), op.Claim.Owner)
		if op.Kind == Take {
			args = append(args, strconv.FormatInt(op.Token, 10))
		} else {
			args = append(args, op.Claim.Keys...)
		}
	}
	return args
}

func (e *encoder) learn(identity string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.identity = identity
}

func (p Policy) flags() (flags string) {
	if p.AllowEviction {
		flags += "e"
	}
	if p.NoGuard {
		flags += "u"
	}
	return flags
}

func (e *encoder) terms(op *Op) string {
	for i := range e.recent {
		if known := &e.recent[i]; known.Kind == op.Kind && known.Keys == len(op.Claim.Keys) && known.Terms == op.Terms {
			return known.text
		}
	}
	terms := sizedTerms{Keys: len(op.Claim.Keys), Terms: op.Terms}
	text, _ := json.Marshal(terms) // strings, numbers and booleans cannot fail
	encoded := encodedTerms{terms, string(text)}
	e.recent[e.oldest], e.oldest = encoded, (e.oldest+1)%recentTerms
	return encoded.text
}
