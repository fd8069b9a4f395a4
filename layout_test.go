package quorumlock_test

import (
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
		backoff  = "github.com/cenkalti/backoff/v4"
		errgroup = "golang.org/x/sync/errgroup"
		rueidis  = "github.com/redis/rueidis"
	)
	for pkg, allowed := range map[string][]string{
		"drift":         nil,
		"quorum":        nil,
		"renewal":       {"drift", backoff},
		"internal/node": {"drift", backoff, rueidis},
		"redlock":       {"drift", "quorum", "renewal", "internal/node", backoff, errgroup},
		"chaos/history": nil,
		"chaos/check":   {"chaos/history"},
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
