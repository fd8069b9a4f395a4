package timeline

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/history"
)

const s = time.Second

func TestOnlyADeathThatNoFaultCausedIsFromOutside(t *testing.T) {
	fault := func(kind string, start, end time.Duration) history.Fault {
		return history.Fault{Kind: kind, Nodes: []string{"n"}, Start: start, End: end}
	}
	down := history.State{Node: "n", Role: history.Down, Start: 2 * s, End: 6 * s}
	for name, c := range map[string]struct {
		faults      []history.Fault
		fromOutside bool
	}{
		"no fault":          {nil, true},
		"killed":            {[]history.Fault{fault("kill", 2*s, 6*s)}, false},
		"killed twice":      {[]history.Fault{fault("kill", 2*s, 4*s), fault("kill", 4*s, 6*s)}, false},
		"restarted by hand": {[]history.Fault{fault("restart empty", 6*s, 6*s)}, true},
		"while it lagged":   {[]history.Fault{fault("replication lags", 0, 9*s)}, true},
	} {
		require.Equal(t, c.fromOutside, Unexplained(&history.History{Faults: c.faults}, down), name)
	}
}

func TestABriefSilenceDoesNotSplitAState(t *testing.T) {
	names := history.Standing{Role: history.Sentinel, Follows: "master"}
	h := history.History{Length: 4 * s, States: []history.State{
		{Node: "sentinel", Standing: names, End: 2 * s},
		{Node: "sentinel", Role: history.Silent, Start: 2 * s, End: 2*s + probeLag/2},
		{Node: "sentinel", Standing: names, Start: 2*s + probeLag/2, End: 4 * s},
	}}
	var text strings.Builder
	New(&h, nil, 0, h.Length).Text(&text)
	require.Equal(t, 1, strings.Count(text.String(), "names master"), text.String())
}

func TestShortenedTokensKeepTheirOrder(t *testing.T) {
	for want, tokens := range map[string][]int64{
		"…4999999 …5000001":  {1798918554999999, 1798918555000001},
		"…206826 …206827":    {1798918552206826, 1798918552206827},
		"33 34":              {33, 34},
		"99999999 999999990": {99999999, 999999990},
	} {
		h := history.History{Leases: []history.Lease{{Token: tokens[0]}, {Token: tokens[1]}}}
		drawn := New(&h, nil, 0, s)
		require.Equal(t, want, drawn.token(tokens[0])+" "+drawn.token(tokens[1]))
	}
}
