package integration_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// holderNodes, in the environment, makes the test binary a process that holds a lock.
const holderNodes = "QUORUMLOCK_TEST_HOLDER_NODES"

// holderMinHold is the minimum hold of that process's lock.
const holderMinHold = "QUORUMLOCK_TEST_HOLDER_MIN_HOLD"

// holderMain takes the lock, and answers each line of input with the lease's state.
func holderMain(nodes string) error {
	minHold, err := time.ParseDuration(os.Getenv(holderMinHold))
	if err != nil {
		return err
	}
	client, err := redlock.New(redlock.Config{Nodes: []string{nodes}, TTL: brief, RestartGuard: brief})
	if err != nil {
		return err
	}
	lease, err := client.Lock(context.Background(), name, redlock.WithMinHold(minHold))
	if err != nil {
		return err
	}
	ctx := lease.Context()
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		if input.Text() == "context" {
			fmt.Println(ctx.Err())
		} else {
			fmt.Println(lease.Err())
		}
	}
	return client.Close()
}

type holderProcess struct {
	*exec.Cmd
	t      *testing.T
	input  io.WriteCloser
	output *bufio.Scanner
}

// startHolder returns a process that holds the lock. The bed's timing must be brief.
func startHolder(t *testing.T, b *bed, minHold time.Duration) *holderProcess {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	p := &holderProcess{Cmd: exec.CommandContext(bounded(t), self), t: t}
	p.Env = append(os.Environ(), holderNodes+"="+strings.Join(b.Addrs(), ","), holderMinHold+"="+minHold.String())
	p.input, err = p.StdinPipe()
	require.NoError(t, err)
	output, err := p.StdoutPipe()
	require.NoError(t, err)
	p.output = bufio.NewScanner(output)
	require.NoError(t, p.Start())
	t.Cleanup(func() { _ = p.Wait() })
	p.ask("lease")
	require.Equal(t, "<nil>", p.answer())
	return p
}

func (p *holderProcess) ask(question string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.input, question)
	require.NoError(p.t, err)
}

func (p *holderProcess) answer() string {
	p.t.Helper()
	require.True(p.t, p.output.Scan(), "the holder has exited")
	return p.output.Text()
}

func TestProcessStoppedPastItsTTLSeesTheLossAtFirstLook(t *testing.T) {
	t.Parallel()
	for question, want := range map[string]error{"lease": redlock.ErrLost, "context": context.Canceled} {
		t.Run(question, func(t *testing.T) {
			t.Parallel()
			b := start(t, 3, timing(brief))
			holder := startHolder(t, b, 0)
			require.NoError(t, holder.Process.Signal(syscall.SIGSTOP))
			rival := lock(t, b.client(), name)

			holder.ask(question)
			require.NoError(t, holder.Process.Signal(syscall.SIGCONT))
			require.Contains(t, holder.answer(), want.Error())

			require.NoError(t, holder.input.Close())
			require.NoError(t, holder.Wait())
			require.NoError(t, rival.Verify(bounded(t)))
		})
	}
}

func TestKilledHoldersLockPassesOnByItself(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	holder := startHolder(t, b, 0)
	next := await(t, b.client(), name)
	next.requirePending()
	require.NoError(t, holder.Process.Kill())
	require.NoError(t, next.granted().Err())
}

func TestMinHoldOutlastsAKilledProcess(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	began := time.Now()
	require.NoError(t, startHolder(t, b, 2*brief).Process.Kill())
	lock(t, b.client(), name)
	require.GreaterOrEqual(t, time.Since(began), 2*brief)
}
