//go:build unix

package main

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATicketKeepsALockUntilItIsReleased(t *testing.T) {
	s := newSite(t)
	ticket := s.ok("acquire", "--ttl", "1h", "--label", "pipeline", "a b;$(x)")
	require.Regexp(t, `^[\w/.%:-]+\n$`, ticket)
	s.fails(1, `labelled "pipeline"`, "acquire", "-w", "0.1", "a b;$(x)")
	require.Greater(t, decode[[]listed](t, s.ok("list", "--json"))[0].Holders[0].TTL, 3e6)

	require.Equal(t, result{}, s.run("release", " "+strings.TrimSpace(ticket)+"\r\n"))
	next := s.hold("-n", "a b;$(x)")
	s.fails(75, "has been used", "release", ticket)
	require.Zero(t, next.wait().code)
}

func TestAcquireWaitsForATicketToExpire(t *testing.T) {
	s := newSite(t)
	expired := s.ok("acquire", "--ttl", "0.5", "a")
	ticket := s.ok("acquire", "a")
	require.Empty(t, s.fails(75, "expired", "run", "--resume", expired, "echo", "ran").stdout)
	s.ok("release", ticket)
}

func TestOneOfManyRunsResumesATicket(t *testing.T) {
	s := newSite(t)
	s.hold("--permits", "2", "a")
	ticket := s.ok("acquire", "--permits", "2", "a")
	var workers []*process
	for range 8 {
		workers = append(workers, s.start("run", "--resume", ticket, "--", "sh", "-c", "echo $REDLOCK_NAME $REDLOCK_PERMIT"))
	}
	var codes []int
	output := ""
	for _, worker := range workers {
		r := worker.wait()
		codes, output = append(codes, r.code), output+r.stdout
	}
	require.ElementsMatch(t, []int{0, 75, 75, 75, 75, 75, 75, 75}, codes)
	require.Regexp(t, `^a [01]\n$`, output)
	s.ok("run", "-n", "--permits", "2", "a", "true")
}

func TestAMistypedCommandDoesNotSpendTheTicket(t *testing.T) {
	s := newSite(t)
	ticket := s.ok("acquire", "a")
	s.fails(127, "no-such-program", "run", "--resume", ticket, "no-such-program")
	require.Equal(t, "ran\n", s.ok("run", "--verbose", "--resume", ticket, "-c", "echo ran"))
}

func TestATicketThatNobodyReadsIsReleased(t *testing.T) {
	s := newSite(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	acquire := s.command(program, "acquire", "--ttl", "1h", "a")
	acquire.Stdout = writer
	require.EqualError(t, acquire.Run(), "exit status 74")
	s.ok("run", "-n", "a", "true")
}

func TestWatchFollowsHoldersAndTheirTokens(t *testing.T) {
	s := newSite(t)
	text, lines := s.start("inspect", "--watch", "a"), s.start("inspect", "--watch", "--json", "a")
	text.stdout.await(t, `"a" is free.`)
	holder := s.script("echo ready $REDLOCK_TOKEN; cat", "--label", "web\x1b1", "a")
	token := strings.Fields(holder.stdout.String())[1]
	text.stdout.await(t, `labelled "web\x1b1", with token `+token)
	lines.stdout.await(t, `"token":`+token)
	require.Contains(t, s.ok("list"), token)
	require.Contains(t, s.ok("inspect", "a"), token)
	require.Equal(t, token, strconv.FormatInt(decode[struct{ Holders []struct{ Token int64 } }](t, s.ok("inspect", "--json", "a")).Holders[0].Token, 10))

	holder.wait()
	s.hold("--label", "next", "a")
	text.stdout.await(t, `labelled "next"`)
	s.ok("revoke", "a")
	text.stdout.await(t, "is revoked")
	s.killMajority()
	text.stderr.await(t, "no quorum")
	lines.signal(os.Interrupt)
	for line := range strings.Lines(lines.wait().stdout) {
		require.Equal(t, "a", decode[listed](t, line).Name)
	}
}
