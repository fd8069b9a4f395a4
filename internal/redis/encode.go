package redis

import (
	"hash/crc32"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// buckets names the fields of the fence. Their number and the hash in putBucket are
// part of the stored format: changing either would let tokens go back.
var buckets = sync.OnceValue(func() (names *[4096]string) {
	names = new([4096]string)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
})

// A batch collects the arguments of batch.lua.
type batch struct {
	namespace string
	args      []string
	// texts backs the arguments that are made for this batch, so that many share one allocation.
	texts   strings.Builder
	scratch []byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch(namespace string) *batch {
	b := batches.Get().(*batch)
	b.namespace = namespace
	return b
}

func (b *batch) recycle() {
	clear(b.args)
	b.args = b.args[:0]
	batches.Put(b)
}

func (b *batch) put(args ...string) {
	b.args = append(b.args, args...)
}

// text returns the scratch buffer as a string.
func (b *batch) text() string {
	if b.texts.Cap()-b.texts.Len() < len(b.scratch) {
		b.texts.Reset()
		b.texts.Grow(max(len(b.scratch), 4096))
	}
	start := b.texts.Len()
	b.texts.Write(b.scratch)
	return b.texts.String()[start:]
}

func (b *batch) digits(n int64) string {
	b.scratch = strconv.AppendInt(b.scratch[:0], n, 10)
	return b.text()
}

func (b *batch) putBucket(key string) {
	names := buckets()
	b.scratch = append(b.scratch[:0], key...)
	b.put(names[crc32.ChecksumIEEE(b.scratch)%uint32(len(names))])
}

func isPlainRelease(op *node.Op) bool {
	return op.Kind == node.Release && op.TTL == 0 && op.Permits == 0 && op.Heir == ""
}

func isPlainTake(op *node.Op) bool {
	return op.Kind == node.Take && op.Mode == node.Exclusive && op.Heir == "" && len(op.Claim.Keys) == 1
}

// putReleases starts the arguments with the plain releases, and returns their number.
func (b *batch) putReleases(ops []*node.Op) (count int) {
	b.put("")
	for _, op := range ops {
		if isPlainRelease(op) {
			token := b.digits(op.Token)
			for _, key := range op.Claim.Keys {
				b.put(op.Claim.Owner, token, b.namespace+key)
			}
			count++
		}
	}
	b.args[0] = b.digits(int64(len(b.args) - 1))
	return count
}

// putGroups adds all other operations, with one header for each run of equal terms.
func (b *batch) putGroups(ops []*node.Op) {
	var first *node.Op
	var header, count int
	for _, op := range ops {
		if isPlainRelease(op) {
			continue
		}
		if first == nil || width(op) != width(first) || op.Terms != first.Terms {
			b.endGroup(first, header, count)
			first, header, count = op, len(b.args), 0
			b.startGroup(op.Terms, width(op))
		}
		b.putOp(op)
		count += parts(op)
	}
	b.endGroup(first, header, count)
}

// parts is how many operations the script sees in op, and width how many keys each has.
func parts(op *node.Op) int {
	if op.Claim.Owners != nil || isPlainRelease(op) {
		return len(op.Claim.Keys)
	}
	return 1
}

func width(op *node.Op) int { return len(op.Claim.Keys) / parts(op) }

// putRejections adds a group that closes the lost sessions for d.
func (b *batch) putRejections(lost []lostSession, d time.Duration) {
	if len(lost) == 0 {
		return
	}
	rejection, header := &node.Op{Kind: "reject", Mode: node.Exclusive, TTL: d.Milliseconds() + 1}, len(b.args)
	b.startGroup(rejection.Terms, 0)
	for _, l := range lost {
		b.put(l.key, "0")
	}
	b.endGroup(rejection, header, len(lost))
}

// groupHeader is the number of arguments that startGroup adds.
const groupHeader = 5

// startGroup writes what decodeTerms in jobs.lua reads.
func (b *batch) startGroup(t node.Terms, width int) {
	var label string
	if t.Label != "" {
		label = " label=" + t.Label
	}
	b.put("", "", b.digits(t.TTL), label)
	text := append(append(append(b.scratch[:0], t.Kind...), ' '), t.Mode...)
	for _, n := range [...]int64{int64(width), int64(t.Permits), int64(t.Permit), int64(t.Holds), t.Age, t.Turn, int64(t.Serial)} {
		text = strconv.AppendInt(append(text, ' '), n, 10)
	}
	text = append(text, ' ')
	for i, set := range [...]bool{t.Places, t.Tries, t.Listens, t.Fair, t.Keeps, t.Displaces, t.Flexible} {
		if set {
			text = append(text, "ptlfkdx"[i])
		}
	}
	b.scratch = append(append(text, ' '), t.Heir...)
	b.put(b.text())
}

func (b *batch) endGroup(first *node.Op, header, count int) {
	if first == nil {
		return
	}
	if b.args[header] = "plain"; !isPlainTake(first) {
		b.args[header] = b.digits(int64(count))
	}
	b.args[header+1] = b.digits(int64(len(b.args) - header - groupHeader))
}

// putOp writes what readOp in jobs.lua reads.
func (b *batch) putOp(op *node.Op) {
	if op.Claim.Owners != nil {
		for i, owner := range op.Claim.Owners {
			b.put(owner, b.namespace+op.Claim.Keys[i])
		}
		return
	}
	if b.put(op.Claim.Owner); op.Kind != node.Renew {
		b.put(b.digits(op.Token))
	}
	for _, key := range op.Claim.Keys {
		if b.put(b.namespace + key); op.Kind.Takes() {
			b.putBucket(key)
		}
	}
}
