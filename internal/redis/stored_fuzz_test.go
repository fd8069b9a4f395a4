package redis

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/internal/node"
)

var fuzzNow = time.UnixMilli(1798918560000)

// FuzzParseEntry reads text as an entry, and as the label of one.
func FuzzParseEntry(f *testing.F) {
	for _, seed := range []string{
		"", "1", "holds=1 h0=1798918552206826 at=1798918552207", "holds=0 h0=0 at=999999999999999",
		"holds=2 h0=1 at=1 until=1798918582207 label=a\nb", "holds=1 h0=1 at=1 until=1798918560000",
		"holds=1 h0=1 at=1 until=1798918582207 permit=3/10 label=x until=1", "holds=1 h0=1 at=1 permit=1/2",
		"holds=99999999999999999999 h0=1 at=1", " until=1 permit=1/2", "\xff",
	} {
		f.Add(seed, uint16(1), uint16(2))
	}
	f.Fuzz(func(t *testing.T, text string, a, b uint16) {
		if entry, ok := parseEntry("owner", text, fuzzNow, time.Hour); ok {
			fields, label, _ := strings.Cut(text, " label=")
			require.True(t, strings.HasPrefix(fields, "holds="))
			require.Equal(t, label, entry.Label)
			require.Equal(t, strings.Contains(fields, " until="), entry.Mode != node.Exclusive)
			require.Equal(t, entry.Permits > 0, entry.Mode == node.Permit)
			require.Positive(t, entry.TTL)
			require.GreaterOrEqual(t, min(int64(entry.Age), int64(entry.Holds), int64(entry.Permit)), int64(0))
		}

		want := node.Entry{Owner: "owner", Label: text, Holds: int(a), Age: time.Duration(b) * time.Millisecond, TTL: time.Hour}
		value := fmt.Sprintf("holds=%d h0=7 at=%d", a, fuzzNow.UnixMilli()-int64(b))
		for _, want.Mode = range []node.Mode{node.Exclusive, node.Shared, node.Permit} {
			switch want.Mode {
			case node.Shared:
				want.TTL = time.Duration(int(a)+1) * time.Millisecond
				value += fmt.Sprint(" until=", fuzzNow.Add(want.TTL).UnixMilli())
			case node.Permit:
				want.Permit, want.Permits = int(b), int(b)+1
				value += fmt.Sprintf(" permit=%d/%d", want.Permit, want.Permits)
			}
			got, ok := parseEntry("owner", value+" label="+text, fuzzNow, time.Hour)
			require.True(t, ok)
			require.Equal(t, want, got)
		}
	})
}

// FuzzParsePlace reads any record, and one that is well made.
func FuzzParsePlace(f *testing.F) {
	for _, seed := range []string{
		"", "null", "[]", "{}", `{"mode":"shared","ticket":"1798918552206826","expires":1798918564500,"fair":true}`,
		`{"ticket":"-9223372036854775808","expires":1e300}`, `{"ticket":5,"expires":1.7989185645e+12}`, `{"expires":1798918560000}`,
	} {
		f.Add("host:1:abc:2", seed, int32(1))
		f.Add("host", seed, int32(0))
	}
	f.Fuzz(func(t *testing.T, owner, record string, offset int32) {
		if place, ok := parsePlace(owner, record, fuzzNow); ok {
			require.True(t, json.Valid([]byte(record)))
			serial, found := strings.CutPrefix(owner, place.Client+":")
			require.True(t, found)
			require.NotContains(t, serial, ":")
			require.GreaterOrEqual(t, place.Waited, time.Duration(0))
		}

		record = fmt.Sprintf(`{"mode":"permit","ticket":"%d","expires":%d,"turn":40,"fair":true}`,
			fuzzNow.UnixMicro()-int64(offset), fuzzNow.UnixMilli()+int64(offset))
		place, ok := parsePlace(owner+":1", record, fuzzNow)
		require.Equal(t, offset > 0, ok)
		if ok {
			require.Equal(t, node.Place{Client: owner, Mode: node.Permit, Fair: true, Waited: time.Duration(offset) * time.Microsecond}, place)
		}
	})
}
