package main

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

func TestLiveEndsWithAReportAndNothingElse(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	program, err := os.Executable()
	require.NoError(t, err)
	scratch := t.TempDir()
	cmd := exec.CommandContext(t.Context(), program, "live", "--listen", "0")
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "BE_THE_COMMAND=1", "TMPDIR="+scratch)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)

	defer http.DefaultClient.CloseIdleConnections()
	url := regexp.MustCompile(`http://\S+`).FindString(line)
	response, err := http.Post(url+"api/faults", "", strings.NewReader(`{"side": "quorum", "kind": "freeze", "node": "2"}`))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.NoError(t, cmd.Wait())
	page, err := os.ReadFile(filepath.Join(cmd.Dir, liveReport))
	require.NoError(t, err)
	require.Contains(t, string(page), "freeze: node 2")
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	require.Empty(t, left)
}
