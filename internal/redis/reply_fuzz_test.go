package redis

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/internal/node"
)

// parseValue makes a list of any text, so that no fuzzed input is wasted. Words are
// separated by |, and are brackets, numbers, nil or strings.
func parseValue(text string) Value {
	words := strings.Split(text, "|")
	var list func() Value
	list = func() Value {
		v := Value{Type: List}
		for len(words) > 0 {
			word := words[0]
			words = words[1:]
			next := Value{Type: Text, Text: word}
			switch number, err := strconv.ParseInt(word, 10, 54); { // as much as Lua can count
			case word == "]":
				return v
			case word == "[":
				next = list()
			case word == "nil":
				next = Value{}
			case err == nil:
				next = Value{Type: Number, Number: number}
			}
			v.List = append(v.List, next)
		}
		return v
	}
	return list()
}

// A canned wire gives one reply to everything.
type canned Value

func (c canned) Eval(*Script, []string) (Value, error) { return Value(c), nil }
func (canned) Close()                                  {}

const someStanding = "[|v|id|server|empty|01 5 {\"seats\":[{\"id\":\"id\"}]}\n|30000|7|0|0|0|]"

// FuzzReplies requires that a take counts only if the reply is whole, and that no reply panics.
func FuzzReplies(f *testing.F) {
	for _, seed := range []string{
		"9|" + someStanding + "|12|1", "9|0|12|1", "9|" + someStanding + "|12", "9|" + someStanding + "|12|1|1",
		"9|" + someStanding + "|1|[|busy|who|label|5|2|1|1|0|]", "9|" + someStanding + "|1|[|failed|OOM x|]",
		"9|" + someStanding + "|[|[|[|key||5|[|o:1.1|holds=1 h0=2 at=3|]|]|]|[|]|]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		reply := parseValue(text)
		endpoint := NewEndpoint(Policy{Guard: time.Second}, time.Second)
		conn, claim := endpoint.Open(canned(reply), Dialect{}), &node.Claim{Owner: "o", Keys: []string{"k"}}
		answers := make([]node.Answer, 2)
		ops := []*node.Op{{Kind: node.Take, Mode: node.Exclusive, Claim: claim}, {Kind: node.Release, Claim: claim}}
		if stamp, err := conn.Run(ops, answers, time.Time{}); err == nil {
			require.Len(t, reply.List, 4)
			require.Equal(t, stamp.Now != 0, stamp.Standing != nil)
			require.Equal(t, answers[0].Refused(), answers[0].Obstacle != nil)
			require.Equal(t, answers[0].Status == node.Done, answers[0].Token > 0)
		}
		_, _ = conn.Inspect("k")
		_, _, _ = conn.Scan("", "")
		_, _ = conn.Check("")
		endpoint.Message(Dialect{}, strings.ReplaceAll(text, "|", "\n"))
	})
}
