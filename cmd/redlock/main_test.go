//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

// patience bounds every wait. Only a failing test reaches it.
const patience = 20 * time.Second

// program is the built command.
var program string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	for _, s := range relayedSignals {
		if signal.Ignored(s) { // Under nohup the command would inherit that, but not a handler.
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	dir, err := os.MkdirTemp("", "redlock")
	if err != nil {
		panic(err)
	}
	program = filepath.Join(dir, "redlock")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-X main.version=v1.2.3", "-o", program).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(dir)
		os.Exit(code)
	}))
}

// A site is some nodes, and the environment that leads the command to them.
type site struct {
	t     *testing.T
	nodes []*cluster.Node
	addrs []string
	dir   string
	env   []string
}

func newSite(t *testing.T, env ...string) *site {
	t.Helper()
	s := newBareSite(t, cluster.Config{}, env...)
	s.ok("init")
	return s
}

// newBareSite leaves the nodes uninitialised.
func newBareSite(t *testing.T, config cluster.Config, env ...string) *site {
	t.Helper()
	return newSiteOf(t, 3, config, env...)
}

func newSiteOf(t *testing.T, n int, config cluster.Config, env ...string) *site {
	t.Helper()
	t.Parallel()
	nodes := chaostest.StartWith(t, n, config)
	return &site{t: t, nodes: nodes.Nodes, addrs: nodes.Addrs(), dir: t.TempDir(),
		env: append([]string{"PATH=" + os.Getenv("PATH"), "REDLOCK_NODES=" + strings.Join(nodes.Addrs(), ",")}, env...)}
}

func (s *site) with(env ...string) *site {
	other := *s
	other.env = slices.Concat(s.env, env)
	return &other
}

// list returns the addresses of some nodes, which are lettered from A.
func (s *site) list(letters string) string {
	var addrs []string
	for _, letter := range letters {
		addrs = append(addrs, s.addrs[letter-'A'])
	}
	return strings.Join(addrs, ",")
}

func (s *site) listing(letters string) *site { return s.with("REDLOCK_NODES=" + s.list(letters)) }

func (s *site) restart(nodes ...int) {
	s.t.Helper()
	for _, i := range nodes {
		require.NoError(s.t, s.nodes[i].Start(s.t.Context()))
	}
}

func (s *site) client(config redlock.Config) *redlock.Client {
	s.t.Helper()
	config.Nodes, config.Logger = s.addrs, slog.New(slog.DiscardHandler)
	client, err := redlock.New(config)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *site) onAll(command ...string) {
	s.t.Helper()
	for _, node := range s.nodes {
		chaostest.Do(s.t, node, command...)
	}
}

func (s *site) killMajority() {
	s.t.Helper()
	require.NoError(s.t, s.nodes[0].Kill())
	require.NoError(s.t, s.nodes[1].Kill())
}

func (s *site) write(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (s *site) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), name, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = s.env, s.dir, patience
	return cmd
}

// A process is the command while it runs.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr transcript
}

func (s *site) start(args ...string) *process {
	s.t.Helper()
	return s.launch(s.command(program, args...))
}

func (s *site) launch(cmd *exec.Cmd) *process {
	s.t.Helper()
	p := &process{t: s.t, cmd: cmd}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.stdin, _ = p.cmd.StdinPipe()
	require.NoError(s.t, p.cmd.Start())
	s.t.Cleanup(func() { _ = p.cmd.Wait() })
	return p
}

// script starts `run` on a shell script, and waits for that to print "ready".
func (s *site) script(script string, flagsAndName ...string) *process {
	s.t.Helper()
	p := s.start(slices.Concat([]string{"run"}, flagsAndName, []string{"--", "sh", "-c", script})...)
	p.stdout.await(s.t, "ready")
	return p
}

// hold holds a lock until the process is waited for.
func (s *site) hold(flagsAndName ...string) *process {
	s.t.Helper()
	return s.script("echo ready $REDLOCK_PERMIT; cat", flagsAndName...)
}

type result struct {
	code           int
	stdout, stderr string
}

// wait closes the standard input, and waits for the end.
func (p *process) wait() result {
	_ = p.stdin.Close()
	defer time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	_ = p.cmd.Wait()
	return result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(s))
}

func (s *site) run(args ...string) result {
	s.t.Helper()
	return s.start(args...).wait()
}

func (s *site) ok(args ...string) string {
	s.t.Helper()
	r := s.run(args...)
	require.Zero(s.t, r.code, "%q: %+v", args, r)
	return r.stdout
}

func (s *site) fails(code int, message string, args ...string) result {
	s.t.Helper()
	r := s.run(args...)
	require.Equal(s.t, code, r.code, "%q: %+v", args, r)
	require.Contains(s.t, r.stdout+r.stderr, message, "%q", args)
	return r
}

// awaitWaiters waits until each node has n waiters for the lock "a".
func (s *site) awaitWaiters(n int) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		found := decode[struct {
			Nodes []struct{ Waiters []struct{} }
		}](c, s.run("inspect", "--json", "a").stdout)
		for _, node := range found.Nodes {
			require.Len(c, node.Waiters, n)
		}
	})
}

func decode[T any](t require.TestingT, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 10*time.Millisecond)
}

// A transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *transcript) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { require.Contains(c, o.String(), text) })
}

func TestVersionHelpAndCompletion(t *testing.T) {
	s := &site{t: t, env: []string{"REDLOCK_NODES=redis://:hunter2@127.0.0.1:1"}}
	require.Equal(t, "redlock version v1.2.3\n", s.ok("--version"))
	require.Contains(t, s.ok("completion", "bash"), "__start_redlock")
	for _, command := range []string{"run", "acquire", "release", "init", "doctor", "nodes", "list", "inspect", "revoke"} {
		help := s.ok(command, "--help")
		require.Contains(t, help, "Examples:")
		require.NotContains(t, help, "hunter2")
	}
}
