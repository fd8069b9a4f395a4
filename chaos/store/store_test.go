package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestOnlyAFencedStoreRefusesAnOldToken(t *testing.T) {
	const item, old, fresh = "a \"b\"\n%s", 1<<53 - 2, 1<<53 - 1
	for _, fenced := range []bool{false, true} {
		t.Run(fmt.Sprint("fenced=", fenced), func(t *testing.T) {
			s, err := store.Open(store.Config{Addr: chaostest.Node(t).Addr(), Fenced: fenced, Initial: 1})
			require.NoError(t, err)
			defer s.Close()
			start := time.Now().Truncate(time.Microsecond)
			want := []history.Access{
				{Client: "A", Item: item, Token: old, Value: 1},
				{Client: "B", Item: item, Token: fresh, Value: 1},
				{Client: "A", Item: item, Token: old, Value: 7, Write: true, Refused: fenced},
				{Client: "B", Item: item, Token: fresh, Value: map[bool]int64{false: 7, true: 1}[fenced]},
				{Client: "B", Item: item, Token: fresh, Value: 0, Write: true},
			}
			for _, access := range want {
				ask := access
				ask.Refused = false
				if !ask.Write {
					ask.Value = -1
				}
				got, err := s.Do(t.Context(), ask)
				require.NoError(t, err)
				require.Equal(t, access, got)
			}
			journal, err := s.Journal(t.Context(), start)
			require.NoError(t, err)
			for i := range journal {
				require.WithinRange(t, start.Add(journal[i].At), start, time.Now())
				journal[i].At = 0
			}
			require.Equal(t, want, journal)
		})
	}
}
