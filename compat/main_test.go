//go:build unix

package compat

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

const (
	firstRelease = "6c3cee5"
	// patience bounds every process and every wait. Only a failing test reaches it.
	patience = time.Minute
)

// A version names the folder under scratch that has one release's programs.
type version string

const (
	released version = "released"
	today    version = "today"
)

var scratch string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the tests mostly wait
	var err error
	if scratch, err = os.MkdirTemp("", "compat"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(scratch)
		os.Exit(code)
	}))
}

// shell runs a script at the top of the checkout, with args as $1 and so on.
func shell(script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute) // The build cache may be empty.
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.WaitDelay = "..", time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return string(output), nil
}

// needHistory skips the test in a source archive or a shallow clone.
func needHistory(t *testing.T) {
	t.Helper()
	if _, err := shell(`git cat-file -e "$1"`, firstRelease); err != nil {
		t.Skipf("the first release is built from a full git clone: %v", err)
	}
}

var buildBoth = sync.OnceValues(func() (string, error) {
	return shell(`
		mkdir "$2/source"
		git archive "$1" | tar -xC "$2/source"
		cp -R compat/testdata/worker "$2/source"
		go build -C "$2/source" -buildvcs=false -o "$2/released/" ./cmd/redlock ./worker
		go build -buildvcs=false -o "$2/today/" ./cmd/redlock ./compat/testdata/worker`, firstRelease, scratch)
})

// A site is three nodes, and the environment that leads both releases to them.
type site struct {
	*testing.T
	nodes []*cluster.Node
	env   []string
}

// newSite has founder initialise the nodes.
func newSite(t *testing.T, founder version, guard time.Duration) *site {
	t.Helper()
	needHistory(t)
	t.Parallel()
	nodes := chaostest.Start(t, 3)
	_, err := buildBoth()
	require.NoError(t, err)
	s := &site{t, nodes.Nodes, []string{
		"PATH=" + os.Getenv("PATH"), "REDLOCK_NODES=" + strings.Join(nodes.Addrs(), ","), "REDLOCK_RESTART_GUARD=" + guard.String(),
	}}
	s.ok(founder, "init")
	return s
}

// A process runs until its input is closed.
type process struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
}

func (s *site) start(v version, program string, args ...string) *process {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	cmd := exec.CommandContext(ctx, filepath.Join(scratch, string(v), program), args...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = s.env, s.Output(), time.Second
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	s.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	require.NoError(s, cmd.Start())
	return &process{cmd, stdin, bufio.NewReader(stdout)}
}

// finish returns the rest of the output, and the exit code.
func (p *process) finish() (string, int) {
	_ = p.stdin.Close()
	output, _ := io.ReadAll(p.stdout)
	_ = p.cmd.Wait()
	return string(output), p.cmd.ProcessState.ExitCode()
}

func (s *site) exits(want int, v version, args ...string) string {
	s.Helper()
	output, code := s.start(v, "redlock", args...).finish()
	require.Equal(s, want, code, "%s %q: %s", v, args, output)
	return output
}

func (s *site) ok(v version, args ...string) string {
	s.Helper()
	return s.exits(0, v, args...)
}

// A holder is `redlock run`, which prints its token and keeps the lock until it is stopped.
type holder struct {
	*process
	site *site
}

func (s *site) queue(v version, flagsAndName ...string) holder {
	s.Helper()
	return holder{s.start(v, "redlock", slices.Concat([]string{"run"}, flagsAndName, []string{"--", "sh", "-c", "echo $REDLOCK_TOKEN; cat"})...), s}
}

func (s *site) hold(v version, flagsAndName ...string) (holder, int64) {
	s.Helper()
	h := s.queue(v, flagsAndName...)
	return h, h.awaitToken()
}

func (h holder) awaitToken() int64 {
	h.site.Helper()
	line, err := h.stdout.ReadString('\n')
	require.NoError(h.site, err)
	token, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
	require.NoError(h.site, err)
	return token
}

// stop requires that the lease was valid to the end.
func (h holder) stop() {
	h.site.Helper()
	_, code := h.finish()
	require.Zero(h.site, code)
}

// token takes and frees the lock "a". It gives up long before a long guard has passed.
func (s *site) token(v version) int64 {
	s.Helper()
	h, token := s.hold(v, "-w", "5", "a")
	h.stop()
	return token
}

func (s *site) requireBusy(v version, flagsAndName ...string) {
	s.Helper()
	s.exits(1, v, slices.Concat([]string{"run", "-n"}, flagsAndName, []string{"--", "true"})...)
}

func (s *site) eventually(check func(*assert.CollectT)) {
	s.Helper()
	require.EventuallyWithT(s, check, patience, 20*time.Millisecond)
}

func decode[T any](t require.TestingT, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
