package redis

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

// TestScriptsPassLuacheck lints the joined text, in which a misspelt name is a global.
// Each script leaves some shared functions unused (211), a file that is included twice
// defines its names again (4xx), and a policy makes some branches unreachable (511).
func TestScriptsPassLuacheck(t *testing.T) {
	luacheck, pair := chaostest.Need(t, "luacheck"), scriptsFor(Policy{Guard: time.Second}, Dialect{})
	for _, script := range []*Script{pair.batch, pair.admin} {
		cmd := exec.CommandContext(t.Context(), luacheck, "-", "--std", "lua51", "--no-color", "--max-line-length", "160",
			"--read-globals", "redis", "cjson", "ARGV", "--ignore", "211", "4..", "511")
		cmd.Stdin = strings.NewReader(script.Source)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
}
