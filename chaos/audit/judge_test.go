package audit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

func TestOutcomes(t *testing.T) {
	// Times are in milliseconds, with a TTL of 1000.
	lease := func(client string, token int64, first, last int) history.Lease {
		from, to := time.Duration(first)*time.Millisecond, time.Duration(last)*time.Millisecond
		return history.Lease{Client: client, Names: []string{"x"}, Token: token, Requested: from, Granted: from, End: to}
	}
	pause := history.Fault{Kind: history.Pause, Client: "A", Start: 10 * time.Millisecond, End: 1500 * time.Millisecond}
	missed := history.Fault{Kind: "cut", Missed: "nothing was sent"}
	for name, c := range map[string]struct {
		first, second history.Lease
		fault         history.Fault
		failure       string
		want          Outcome
	}{
		"in turn":                      {lease("A", 1, 0, 990), lease("B", 2, 1000, 1100), pause, "", Held},
		"a fault that missed":          {lease("A", 1, 0, 990), lease("B", 2, 1000, 1100), missed, "", Inconclusive},
		"cut short":                    {lease("A", 1, 0, 990), lease("B", 2, 1000, 1100), pause, "timeout", Broken},
		"a token that falls":           {lease("A", 2, 0, 990), lease("B", 1, 1000, 1100), pause, "", BadTokens},
		"a moment after waking":        {lease("A", 1, 0, 1505), lease("B", 2, 1000, 1100), pause, "", NeedsFencing},
		"long after waking":            {lease("A", 1, 0, 2500), lease("B", 2, 1000, 1100), pause, "", TwoHolders},
		"a rival early in the pause":   {lease("A", 1, 0, 1505), lease("B", 2, 50, 100), pause, "", TwoHolders},
		"a rival before a known end":   {lease("A", 1, 0, 990), lease("B", 2, 900, 1100), pause, "", TwoHolders},
		"two holders, then cut short":  {lease("A", 1, 0, 990), lease("B", 2, 900, 1100), pause, "timeout", TwoHolders},
		"two holders, by a wild fault": {lease("A", 1, 0, 990), lease("B", 2, 900, 1100), missed, "", TwoHolders},
	} {
		h := history.History{Leases: []history.Lease{c.first, c.second}, Faults: []history.Fault{c.fault}}
		cell := Cell{Runs: []scenario.Run{{TTL: time.Second, History: &h, Error: c.failure, Minimum: check.Minimum{Grants: 2, Faults: 1}}}}
		cell.rejudge(Lock{Has: []Feature{Tokens}})
		require.Equal(t, c.want, cell.Outcome, "%s: %s", name, cell.Why)
	}
}
