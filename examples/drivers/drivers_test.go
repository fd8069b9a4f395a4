package drivers_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

func TestMain(m *testing.M) {
	audit.Serve()
	goleak.VerifyTestMain(m)
}

func requireOutcomes(t *testing.T, command string, want map[string]audit.Outcome) {
	t.Helper()
	chaostest.Need(t, chaostest.Redis)
	lock, err := audit.Exec(t.Context(), command)
	require.NoError(t, err)
	settings := audit.Audit{Locks: []audit.Lock{lock}}
	for name := range want {
		settings.Only = append(settings.Only, name)
	}
	table, err := settings.Run(t.Context())
	require.NoError(t, err)
	require.Len(t, table.Columns[0].Cells, len(want))
	for _, cell := range table.Columns[0].Cells {
		require.Equal(t, want[cell.Scenario], cell.Outcome, "%s: %s", cell.Scenario, cell.Why)
	}
}

func TestRedisPy(t *testing.T) {
	t.Parallel()
	requireOutcomes(t, audit.Quote(chaostest.Need(t, chaostest.RedisPy))+" redis_py.py", map[string]audit.Outcome{
		audit.DriverCheck: audit.Held, "partition": audit.Held, "failover": audit.TwoHolders,
	})
}

func TestRedlockRun(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", bin, "../../cmd/redlock").CombinedOutput()
	require.NoError(t, err, "%s", output)
	requireOutcomes(t, "PATH="+audit.Quote(bin)+`:"$PATH" ./redlock-run.sh`, map[string]audit.Outcome{
		audit.DriverCheck: audit.Held, "partition": audit.Held, "gc-pause": audit.NeedsFencing,
	})
}
