package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_COMMAND") != "" {
		main()
		return
	}
	audit.Serve()
	goleak.VerifyTestMain(m)
}

// The drivers must be sound, or the table would blame a peer for our mistake.
func TestEachPeerHoldsWithoutFaultsAndNotThroughARestart(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	settings := audit.Audit{Only: []string{"restart"}}
	for name := range peers {
		lock, err := audit.Exec(t.Context(), "BE_THE_COMMAND=1 "+audit.Quote(os.Args[0])+" "+name)
		require.NoError(t, err)
		settings.Locks = append(settings.Locks, lock)
	}
	table, err := settings.Run(t.Context())
	require.NoError(t, err)
	for _, column := range table.Columns {
		require.Equal(t, audit.Held, column.Cells[0].Outcome, "%s: %s", column.Lock.Name, column.Cells[0].Why)
		require.Equal(t, audit.TwoHolders, column.Cells[1].Outcome, "%s: %s", column.Lock.Name, column.Cells[1].Why)
	}
}
