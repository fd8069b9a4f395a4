//go:build linux

package main

import (
	"io"
	"os"
	"strconv"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// A console is a shell script at a terminal, where $0 is the command.
type console struct {
	t        *testing.T
	keyboard *os.File
	screen   transcript
}

func (s *site) console(script string) *console {
	s.t.Helper()
	cmd := s.command("sh", "-c", script, program)
	keyboard, err := pty.Start(cmd)
	require.NoError(s.t, err)
	c := &console{t: s.t, keyboard: keyboard}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&c.screen, keyboard)
	}()
	s.t.Cleanup(func() {
		_ = cmd.Wait()
		_ = keyboard.Close()
		<-copied
	})
	return c
}

// answer types keys once prompt is on the screen.
func (c *console) answer(prompt, keys string) {
	c.t.Helper()
	c.screen.await(c.t, prompt)
	_, err := c.keyboard.WriteString(keys)
	require.NoError(c.t, err)
}

func TestTheCommandBorrowsTheTerminal(t *testing.T) {
	const ask = `"$0" run a -- sh -c 'echo first?; read x </dev/tty; echo "<$x>"'`
	for name, line := range map[string]string{
		"alone":                ask,
		"in a pipeline":        ask + " | cat",
		"with job control":     "set -m; " + ask,
		"after a failed start": `echo "#!/missing" >bad; chmod +x bad; "$0" run a -- ./bad; ` + ask,
	} {
		t.Run(name, func(t *testing.T) {
			c := newSite(t).console(line + `; echo second?; read y; echo "<$y>"`)
			c.answer("first?", "one\n")
			c.screen.await(t, "<one>")
			c.answer("second?", "two\n")
			c.screen.await(t, "<two>")
		})
	}
}

func TestAPagerKeepsTheTerminal(t *testing.T) {
	c := newSite(t).console(`"$0" run a -- sh -c 'echo page; until test -e done; do sleep 0.02; done' |
		{ read page; echo more?; read x </dev/tty; echo "<$x>"; touch done; }; echo end`)
	c.answer("more?", "q\n")
	c.screen.await(t, "<q>\r\nend")
}

func TestControlCStopsTheCallingScript(t *testing.T) {
	// A key is typed only once the witness has joined the command's group.
	const catching = `trap "echo caught; exit 0" INT; until grep -qs "(sleep) . $PPID " /proc/[0-9]*/stat; do :; done; echo ready; read x`
	for name, line := range map[string]string{
		"a command that dies":           `"$0" run a -c 'echo ready; exec cat'`,
		"a command that catches it":     `"$0" run a -c '` + catching + `'`,
		"a command without a terminal":  `"$0" run a -c 'echo ready; exec sleep 60' </dev/null`,
		"one of those that catches it":  `"$0" run a -c 'trap "exit 0" INT; echo ready; while :; do sleep 0.02; done' </dev/null`,
		"a run that waits for the lock": `"$0" run ready true`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.hold("ready")
			for _, shell := range []string{"sh", "bash"} {
				// The outer shell stands for an interactive one, which gives each job a group.
				c := s.with("LINE=" + line + "; echo went on").console(`set -m; trap : INT; ` + shell + ` -c "$LINE" "$0"; echo "code $?"`)
				c.answer("ready", "\x03")
				c.screen.await(t, "code 130")
				require.NotContains(t, c.screen.String(), "went on", shell)
				s.ok("run", "-w", "10", "a", "true")
			}
		})
	}
}

func TestACommandThatExitsWith130StopsNoScript(t *testing.T) {
	newSite(t).console(`"$0" run a -c 'exit 130'; echo "code $?"`).screen.await(t, "code 130")
}

func TestControlZDoesNotSuspendAHolder(t *testing.T) {
	c := newSite(t).console(`set -m; "$0" run a -- sh -c 'echo ready; read x; echo "<$x>"'; echo "code $?"`)
	c.answer("ready", "\x1a")
	c.answer("^Z", "still here\n")
	c.screen.await(t, "<still here>\r\ncode 0")
}

func TestAWaitAtATerminalNamesTheHolder(t *testing.T) {
	s := newSite(t)
	holder := s.hold("a")
	s.console(`"$0" run -n a true`).screen.await(t, "locked")
	c := s.console(`"$0" run a -- echo my turn`)
	c.screen.await(t, ":"+strconv.Itoa(holder.cmd.Process.Pid)+":")
	holder.wait()
	c.screen.await(t, "my turn")
}
