package quorumlock_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/quorumlock/quorumlock/"

// TestImportsRunOneWay lists all that each package may import beyond the standard library.
func TestImportsRunOneWay(t *testing.T) {
	const (
		backoff = "github.com/cenkalti/backoff/v7"
		rueidis = "github.com/redis/rueidis"
	)
	for pkg, allowed := range map[string][]string{
		"drift":            nil,
		"quorum":           nil,
		"renewal":          {"drift", backoff},
		"internal/waitq":   nil,
		"internal/roster":  {"quorum"},
		"internal/node":    {"quorum", "internal/roster", backoff},
		"internal/nodeset": {"drift", "quorum", "internal/node", "internal/roster", backoff},
		"internal/redis":   {"drift", "quorum", "internal/node", "internal/roster", rueidis},
		"redlock":          {"drift", "quorum", "renewal", "internal/node", "internal/nodeset", "internal/redis", "internal/roster", "internal/waitq", backoff},
		"chaos/history":    nil,
		"chaos/check":      {"chaos/history"},
	} {
		require.Subset(t, allowed, list(t, "Imports", pkg), "imports of %s", pkg)
	}
}

func TestTheCommandCarriesNoHarness(t *testing.T) {
	for _, dependency := range list(t, "Deps", "cmd/redlock") {
		require.NotRegexp(t, `^chaos|dockertest|opentelemetry|miniredis`, dependency)
	}
}

// list returns a package's Imports or Deps, without the standard library.
func list(t *testing.T, field, pkg string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .`+field+` " "}}`, module+pkg).Output()
	require.NoError(t, err)
	paths := slices.DeleteFunc(strings.Fields(string(out)), func(path string) bool {
		host, _, _ := strings.Cut(path, "/")
		return !strings.Contains(host, ".")
	})
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(path, module)
	}
	return paths
}

// TestUsersKeepTheirVersions guards go.mod, since Go raises every module that a user
// shares with it. What only an example or a test needs belongs in lab/.
func TestUsersKeepTheirVersions(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "mod", "edit", "-json").Output()
	require.NoError(t, err)
	var file struct {
		Require []struct {
			Path, Version string
			Indirect      bool
		}
		Replace, Exclude []struct{}
	}
	require.NoError(t, json.Unmarshal(out, &file))
	require.Empty(t, slices.Concat(file.Replace, file.Exclude), "go install refuses a module that has these")

	var direct []string
	for _, required := range file.Require {
		if !required.Indirect {
			direct = append(direct, required.Path+" "+required.Version)
		}
	}
	require.Subset(t, []string{
		// The adapters ask for the oldest versions that pass their tests, since their users have these already.
		"github.com/alicebob/miniredis/v2 v2.40.0", // redlocktest needs its Dial and ClockTTL.
		"github.com/go-co-op/gocron/v2 v2.16.1",
		"go.opentelemetry.io/otel v1.27.0",
		"go.opentelemetry.io/otel/metric v1.27.0",
		"go.opentelemetry.io/otel/sdk v1.27.0",
		"go.opentelemetry.io/otel/trace v1.27.0",
		"github.com/ory/dockertest/v3 v3.12.0", // Its v4 would raise OpenTelemetry.

		"github.com/cenkalti/backoff/v7 v7.1.5",
		"github.com/creack/pty v1.1.25",
		"github.com/mitchellh/go-wordwrap v1.0.1",
		"github.com/redis/rueidis v1.0.80",
		"github.com/spf13/cobra v1.10.2",
		"github.com/spf13/pflag v1.1.0",
		"github.com/stretchr/testify v1.12.1",
		"github.com/yuin/gopher-lua v1.1.2",
		"go.uber.org/goleak v1.3.0",
		"golang.org/x/sync v0.25.0",
		"golang.org/x/sys v0.51.0",
		"golang.org/x/term v0.49.0",
		"golang.org/x/text v0.45.0",
	}, direct, "add or raise a module only if a shipped package needs it")
}
