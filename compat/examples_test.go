//go:build unix

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

// The first release's examples become a module of a user's, which has that release's
// requirements and upgrades to this checkout. No step of the changelog applies to them.
func TestTheFirstReleasesExamplesStillWork(t *testing.T) {
	needHistory(t)
	chaostest.Need(t, chaostest.Redis)
	t.Parallel()
	dir := t.TempDir()
	_, err := shell(`
		git archive "$1" go.mod go.sum README.md docs examples chaos/example \
			redlock/example_test.go redlock/redlockcron/example_test.go | tar -xC "$2"
		cat go.sum >>"$2/go.sum"
		module=$(go list -m)
		go mod edit -module example.com/user -require "$module@v0.0.0" -replace "$module=$PWD" "$2/go.mod"`, firstRelease, dir)
	require.NoError(t, err)
	writeSnippets(t, dir)

	output, err := shell(`go test -C "$1" -mod=mod -buildvcs=false -vet=off -count=1 ./...`, dir)
	require.NoError(t, err)
	for _, pkg := range []string{"redlock", "redlock/redlockcron", "chaos/example", "examples/stock", "examples/fencing"} {
		require.Regexp(t, `(?m)^ok\s+example.com/user/`+pkg+`\s+\S+$`, output)
	}
	require.Contains(t, output, "example.com/user/docs")
}

// snippetScope declares what the manual's fragments take for granted.
const snippetScope = `package docs

import (
	"context"
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlockotel"
)

var (
	t           *testing.T
	ctx         context.Context
	client      *redlock.Client
	err         error
	nodes       []string
	order       string
	build, sell func(context.Context) error
	store       interface{ Write(context.Context, int64, string) error }
)
`

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

// writeSnippets makes a function of each fragment in the manual, so that it is compiled.
// Whole functions are left out, since they are excerpts of the examples.
func writeSnippets(t *testing.T, dir string) {
	t.Helper()
	pages, err := filepath.Glob(filepath.Join(dir, "docs", "*.md"))
	require.NoError(t, err)
	source := []byte(snippetScope)
	for _, page := range append(pages, filepath.Join(dir, "README.md")) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, block := range goBlock.FindAllStringSubmatch(string(text), -1) {
			if code := block[1]; !strings.HasPrefix(code, "func ") && !strings.HasPrefix(code, "// redsync") {
				source = fmt.Appendf(source, "\nfunc _() error {\n%s_, _ = client, err\nreturn nil\n}\n", code)
			}
		}
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "docs", "snippets.go"), source, 0o600))
}
