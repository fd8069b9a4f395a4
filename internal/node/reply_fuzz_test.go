package node

import (
	"encoding/binary"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
)

// An item is part of a reply. Its kind is its first byte in the Redis protocol.
type item struct {
	kind   byte
	text   string
	number int64
	items  []item
}

// parseItems makes an array of any text, so that no fuzzed input is wasted. Words
// are separated by |, and are brackets, numbers, nil, errors (!text) or strings ('7).
func parseItems(text string) item {
	words := strings.Split(text, "|")
	var array func() item
	array = func() item {
		list := item{kind: '*'}
		for len(words) > 0 {
			word := words[0]
			words = words[1:]
			next := item{kind: '$', text: strings.TrimPrefix(word, "'")}
			switch number, err := strconv.ParseInt(word, 10, 54); { // as much as Lua can count
			case word == "]":
				return list
			case word == "[":
				next = array()
			case word == "nil":
				next = item{kind: '_'}
			case err == nil:
				next = item{kind: ':', number: number}
			case strings.HasPrefix(word, "!"):
				next.kind = '-'
			}
			list.items = append(list.items, next)
		}
		return list
	}
	return array()
}

// shape spells the types in an array, with i for an integer and s for a string.
func (it item) shape() string {
	var shape strings.Builder
	for _, inner := range it.items {
		shape.WriteString(map[byte]string{':': "i", '$': "s", '_': "?", '-': "?", '*': "(" + inner.shape() + ")"}[inner.kind])
	}
	return shape.String()
}

// message goes through the cache format, which is the one way to make a RedisMessage.
func (it item) message(t *testing.T) (message rueidis.RedisMessage) {
	t.Helper()
	const expiry = 7
	require.NoError(t, message.CacheUnmarshalView(it.appendTo(make([]byte, expiry))))
	return message
}

func (it item) appendTo(buffer []byte) []byte {
	buffer = binary.BigEndian.AppendUint64(append(buffer, it.kind), uint64(it.number)+uint64(len(it.text)+len(it.items)))
	buffer = append(buffer, it.text...)
	for _, inner := range it.items {
		buffer = inner.appendTo(buffer)
	}
	return buffer
}

// FuzzDecode requires above all that only a number, in the reply to this very
// request, is ever taken for a yes (P7).
func FuzzDecode(f *testing.F) {
	const header = "'7|run:repl|1798918552206826|0|"
	for _, answers := range []string{
		"5|0", "-5|1", "[|busy|owner|30|]|[|busy|permit holders|5|'01|]", "[|queued|c:1|40|]|[|foreign||9|]",
		"[|permits||3|]|[|data|key|]", "[|failed|OOM no room|]|[|new|x|]", "1", "1|1|1", "nil|1", "!ERR|1", "'1|1", "[|]|1", "[|busy|1|]|1",
	} {
		f.Add(header+answers, uint8(2))
	}
	f.Add("'6|run:repl|1|0|1", uint8(1))
	f.Add("'7|run:repl|1|30302001", uint8(0))
	wellFormed := regexp.MustCompile(`^ssii(i|\(ssis?\))*$`)
	f.Fuzz(func(t *testing.T, text string, count uint8) {
		reply, answers := parseItems(text), make([]Answer, count)
		c := &conn{Redis: &Redis{}, encoder: &encoder{}}
		stamp, err := c.decode(reply.message(t), "7", make([]*Op, count), answers)
		fits := strings.HasPrefix(reply.shape(), "ssii") && reply.items[0].text == "7" && len(reply.items) == 4+len(answers)
		if err != nil {
			require.True(t, broken(err), "a connection that is out of step must be dropped")
			require.False(t, fits && wellFormed.MatchString(reply.shape()), "a good reply was refused")
			return
		}
		require.True(t, fits)
		require.Equal(t, time.Duration(reply.items[3].number)*time.Microsecond, stamp.VotesIn)
		for i, answer := range answers {
			switch it := reply.items[4+i]; {
			case it.kind != ':':
				require.Regexp(t, `^ss`, it.shape())
				require.True(t, answer.Refused() || (answer.Status == Failed && answer.Err != nil))
			case it.number == 0:
				require.Equal(t, Answer{Status: Gone}, answer)
			case it.number < 0:
				require.Equal(t, Answer{Status: Done, Floor: -it.number, Capped: true}, answer)
			default:
				require.Equal(t, Answer{Status: Done, Floor: it.number}, answer)
			}
		}
	})
}

// FuzzReadKeys requires that a listing is read whole or refused.
func FuzzReadKeys(f *testing.F) {
	for _, keys := range []string{
		"]", "[|x||30000|[|a|holds=1 h0=1 at=1|]|]|[|y|data|-1|[|]|]", "[|x||5|[|a|holds=1 h0=1 at=1 until=2|b|'1|]|]",
		"[|x||5|[|a|]|]", "[|x|]", "x", "[|x||nil|[|]|]", "[|x||5|[|]|more|]", "]|1",
	} {
		f.Add("run:repl|1798918552206826|[|" + keys)
	}
	wellFormed := regexp.MustCompile(`^si\((\(ssi\((ss)*\)\))*\)$`)
	f.Fuzz(func(t *testing.T, text string) {
		var view View
		reply := parseItems(text)
		in := newReader(reply.message(t))
		now := view.readKeys(&in)
		if in.err() != nil {
			require.NotRegexp(t, wellFormed, reply.shape(), "a good reply was refused")
			return
		}
		require.Regexp(t, `^si\(.*\)$`, reply.shape())
		require.Len(t, view.Keys, len(reply.items[2].items))
		for i, key := range reply.items[2].items {
			stored := view.Keys[i]
			require.Regexp(t, `^ssi\((ss)*\)`, key.shape())
			require.Equal(t, key.items[0].text, stored.Key)
			require.Equal(t, key.items[1].text, stored.Other)
			var want []Entry
			for fields := key.items[3].items; len(fields) > 0; fields = fields[2:] {
				if entry, ok := parseEntry(fields[0].text, fields[1].text, now, stored.TTL); ok {
					want = append(want, entry)
				}
			}
			require.Equal(t, want, stored.Entries)
		}
	})
}
