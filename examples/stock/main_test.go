package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_DEMO") != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

func TestDemoSellsExactlyItsStockAndCleansUp(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "BE_THE_DEMO=1", "TMPDIR="+dir)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Equal(t, 2, strings.Count(string(output), "kill -9"))
	require.Contains(t, string(output), "200 sales from a stock of 200, with 0 left")
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
