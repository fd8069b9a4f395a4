package node

import (
	"encoding/json"
	"hash/crc32"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/drift"
)

const (
	// auditEvery is how stale the check of a node's mode and memory policy may be.
	auditEvery = 100 * time.Millisecond
	// recentTerms is how many encoded Terms a connection remembers.
	recentTerms = 8
	// maxDigits is the length of a token.
	maxDigits = 16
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

func bucket(key []byte) string {
	names := buckets()
	return names[crc32.ChecksumIEEE(key)%uint32(len(names))]
}

// guardArgs are the guard in milliseconds and the voting age in microseconds.
func (p Policy) guardArgs() (guard, votingAge string) {
	return strconv.FormatInt(drift.Milliseconds(p.Guard), 10), strconv.FormatInt(drift.Outlast(p.Guard).Microseconds()+1, 10)
}

// An encoder writes the arguments of batch.lua for one connection.
type encoder struct {
	guard, votingAge, flags string

	mu       sync.Mutex
	serial   int64
	identity string // from the last reply; it lets the script skip its audit
	audited  time.Time
	recent   [recentTerms]encodedTerms
	oldest   int
	scratch  []byte
}

type encodedTerms struct {
	sizedTerms
	text string
	// number stands for the terms in the batch with this serial.
	serial int64
	number byte
}

type sizedTerms struct {
	Keys int `json:"keys"`
	Terms
}

func newEncoder(policy Policy) *encoder {
	e := &encoder{}
	e.guard, e.votingAge = policy.guardArgs()
	if policy.AllowEviction {
		e.flags += "e"
	}
	if policy.NoGuard {
		e.flags += "u"
	}
	return e
}

var argsPool = sync.Pool{New: func() any { return new([]string) }}

// Run implements Conn.
func (c *conn) Run(ops []*Op, answers []Answer) (Stamp, error) {
	buffer := argsPool.Get().(*[]string)
	args := c.encoder.encode((*buffer)[:0], ops)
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

// encode takes at most maxBatchKeys operations, so that a byte can number their terms.
func (e *encoder) encode(args []string, ops []*Op) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.serial++
	if e.identity == "" || time.Since(e.audited) >= auditEvery {
		e.identity, e.audited = "", time.Now()
	}
	var numbers strings.Builder // one allocation for all of them
	numbers.Grow(maxDigits * (len(ops) + 2))
	digits := func(n int64) string {
		start := numbers.Len()
		e.scratch = strconv.AppendInt(e.scratch[:0], n, 10)
		numbers.Write(e.scratch)
		return numbers.String()[start:]
	}

	args = append(args, digits(e.serial), e.identity, e.guard, e.votingAge, e.flags, "", "")
	header := len(args)
	for _, op := range ops {
		if op.Kind == Take {
			args = append(args, op.Claim.Keys...)
		}
	}
	args[header-1] = digits(int64(len(args) - header))
	for _, key := range args[header:] {
		e.scratch = append(e.scratch[:0], key...)
		args = append(args, bucket(e.scratch))
	}

	plan, defined := make([]byte, 0, maxBatchKeys), byte(0)
	for _, op := range ops {
		terms := e.terms(op)
		if terms.serial != e.serial {
			terms.serial, terms.number = e.serial, defined
			args, defined = append(args, terms.text), defined+1
		}
		plan = append(plan, terms.number)
		if op.Permits > 0 {
			args = append(args, digits(int64(op.Claim.Permit)))
		}
		if args = append(args, op.Claim.Owner); op.Kind == Take {
			args = append(args, digits(op.Token))
		} else {
			args = append(args, op.Claim.Keys...)
		}
	}
	args[header-2] = string(plan)
	return args
}

func (e *encoder) learn(identity string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.identity = identity
}

func (e *encoder) terms(op *Op) *encodedTerms {
	for i := range e.recent {
		if known := &e.recent[i]; known.Kind == op.Kind && known.Keys == len(op.Claim.Keys) && known.Terms == op.Terms {
			return known
		}
	}
	terms := sizedTerms{Keys: len(op.Claim.Keys), Terms: op.Terms}
	text, _ := json.Marshal(terms) // strings, numbers and booleans cannot fail
	known := &e.recent[e.oldest]
	*known, e.oldest = encodedTerms{sizedTerms: terms, text: string(text)}, (e.oldest+1)%recentTerms
	return known
}
