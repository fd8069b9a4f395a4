//go:build unix

package scripts_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestTheSourceArchiveHasTheLibraryAndTheCommands(t *testing.T) {
	if _, err := os.Stat("../.git"); err != nil {
		t.Skip("needs a git checkout")
	}
	const name = "quorumlock_v1.2.3_source"
	out := filepath.Join(t.TempDir(), "dist")
	sums := run(t, "..", "scripts/dist.sh", "v1.2.3", out)
	archive, err := os.ReadFile(filepath.Join(out, name+".tar.gz"))
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name), sums)

	run(t, out, "tar", "-xzf", name+".tar.gz")
	packages := run(t, filepath.Join(out, name), "go", "list", "-deps", "./cmd/...")
	for _, path := range []string{"redlock", "cmd/redlock", "cmd/redlock-chaos"} {
		require.Contains(t, packages, "/quorumlock/"+path+"\n")
	}
}
