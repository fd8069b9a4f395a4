package chaostest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorumlock/quorumlock/chaos/cluster"
)

// Tool is something outside Go that a test may need.
type Tool string

// The tools that [Need] can find, and the path that it returns for each.
const (
	Redis      Tool = "redis"      // redis-server, valkey-server or REDIS_SERVER
	Docker     Tool = "docker"     // the docker command, if its daemon has cluster.Image
	Faketime   Tool = "faketime"   // libfaketime.so.1, if the server runs under it
	Chromium   Tool = "chromium"   // the browser
	Postgres   Tool = "postgres"   // the server; initdb is in the same folder
	Prometheus Tool = "prometheus" // the server
	RedisPy    Tool = "redis-py"   // a Python that has the package redis
)

// Need returns the path of a tool. If it is missing the test is skipped with
// the reason, or fails if QUORUMLOCK_REQUIRE names the tool, as in
// QUORUMLOCK_REQUIRE=redis,docker.
func Need(tb testing.TB, tool Tool) string {
	tb.Helper()
	path, err := find(tb.Context(), tool)
	if err != nil {
		if strings.Contains(strings.ToLower(os.Getenv("QUORUMLOCK_REQUIRE")), string(tool)) {
			tb.Fatalf("QUORUMLOCK_REQUIRE demands %s: %v", tool, err)
		}
		tb.Skipf("needs %s: %v", tool, err)
	}
	return path
}

func find(ctx context.Context, tool Tool) (string, error) {
	switch tool {
	case Redis:
		return cluster.FindServer()
	case Faketime:
		return cluster.FindFaketime(ctx)
	case Docker:
		// A test never downloads anything, so the image must be there already.
		if output, err := exec.Command("docker", "image", "inspect", "--format", "{{.Id}}", cluster.Image()).CombinedOutput(); err != nil {
			return "", fmt.Errorf("no daemon with the image %s (pull it, or run `make image` and set REDIS_IMAGE): %w: %s",
				cluster.Image(), err, strings.TrimSpace(string(output)))
		}
	case Chromium:
		return firstProgram("chromium", "chromium-browser", "google-chrome")
	case RedisPy:
		for _, python := range []string{"python3", "/usr/bin/python3"} { // Debian installs it for its own.
			if exec.CommandContext(ctx, python, "-c", "import redis").Run() == nil {
				return exec.LookPath(python)
			}
		}
		return "", errors.New("no python3 can import redis; install python3-redis")
	case Postgres:
		offPath, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // where Debian puts it
		return firstProgram(append([]string{"postgres"}, offPath...)...)
	}
	return firstProgram(string(tool))
}

func firstProgram(names ...string) (string, error) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH", names[0])
}
