package integration_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

// serve has handle take each connection to the address that it returns.
func serve(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

// imitate puts a proxy before node, to imitate another product. The proxy sends on what
// change makes of each command, and hangs up if that is nothing.
func imitate(t *testing.T, node *cluster.Node, change func(command []string) []string) []string {
	t.Helper()
	return []string{serve(t, func(client net.Conn) {
		server, err := net.Dial("tcp", node.Addr())
		if err != nil {
			return
		}
		var replies sync.WaitGroup
		defer replies.Wait()
		defer server.Close()
		replies.Go(func() {
			_, _ = io.Copy(client, server)
			client.Close()
		})
		in := bufio.NewReader(client)
		for command := readCommand(in); command != nil; command = readCommand(in) {
			if command = change(command); command == nil {
				return
			}
			text := fmt.Appendf(nil, "*%d\r\n", len(command))
			for _, word := range command {
				text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(word), word)
			}
			_, _ = server.Write(text)
		}
	})}
}

// readCommand returns nil at the end of in.
func readCommand(in *bufio.Reader) (command []string) {
	var words, size int
	if _, err := fmt.Fscanf(in, "*%d\n", &words); err != nil {
		return nil
	}
	for range words {
		if _, err := fmt.Fscanf(in, "$%d\n", &size); err != nil {
			return nil
		}
		word := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(in, word); err != nil {
			return nil
		}
		command = append(command, string(word[:size]))
	}
	return command
}

func TestProxyThatDoesNotTakeHelloWorks(t *testing.T) {
	t.Parallel()
	for manner, change := range map[string]func([]string) []string{
		"answers NOPROTO": func(command []string) []string {
			if command[0] == "HELLO" {
				return []string{"HELLO", "9"}
			}
			return command
		},
		"hangs up on all but scripts": func(command []string) []string {
			if !slices.Contains([]string{"AUTH", "PING", "EVAL", "EVALSHA"}, command[0]) {
				return nil
			}
			return command
		},
	} {
		t.Run(manner, func(t *testing.T) {
			t.Parallel()
			nodes := imitate(t, chaostest.Node(t, "--requirepass", password), change)
			requireHandover(t, initialised(t, nodes, login("", password)), connect(t, nodes, login("", password)))
			requireMentions(t, incurable(t, connect(t, nodes, login("", "wrong")), name), "password")
		})
	}
}

// withoutInfoFields changes scripts so that INFO seems to lack the given fields. Their
// hashes then differ, so that each call comes with its source.
func withoutInfoFields(fields ...string) func([]string) []string {
	prelude := `local real = redis
		local function filtered(run) return function(name, ...)
			local reply = run(name, ...)
			for _, field in ipairs(name == 'INFO' and { '` + strings.Join(fields, "', '") + `' } or {}) do
				reply = string.gsub(reply, '\n' .. field .. ':[^\n]*', '')
			end
			return reply
		end end
		local redis = { call = filtered(real.call), pcall = filtered(real.pcall), sha1hex = real.sha1hex }
	`
	return func(command []string) []string {
		if command[0] == "EVAL" {
			command[1] = prelude + command[1]
		}
		return command
	}
}

func TestEitherIDInInfoShowsARestart(t *testing.T) {
	t.Parallel()
	for _, missing := range []string{"run_id", "master_replid"} {
		t.Run("without "+missing, func(t *testing.T) {
			t.Parallel()
			node := chaostest.Node(t)
			nodes := imitate(t, node, withoutInfoFields(missing))
			client := initialised(t, nodes, timing(lasting))
			requireHandover(t, client, connect(t, nodes, timing(lasting)))
			snapshot, err := node.Snapshot(bounded(t))
			require.NoError(t, err)
			require.NoError(t, node.StartFrom(bounded(t), snapshot))
			require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, connect(t, nodes, timing(lasting)), name), "restart guard")
		})
	}
}

func TestServerThatCanNeverWorkSaysSoAtOnce(t *testing.T) {
	t.Parallel()
	evicting := chaostest.Node(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	web := serve(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		_, _ = conn.Read(make([]byte, 1024))
	})
	for cause, nodes := range map[string][]string{
		"neither run_id nor master_replid":  imitate(t, evicting, withoutInfoFields("run_id", "master_replid")),
		"does not count evictions":          imitate(t, evicting, withoutInfoFields("evicted_keys")),
		"cannot call INFO":                  {miniredis.RunT(t).Addr()},
		"does not run scripts":              {chaostest.Node(t, "--rename-command", "EVALSHA", "").Addr()},
		"does not speak the Redis protocol": {web},
	} {
		client := connect(t, nodes)
		requireMentions(t, incurable(t, client, name), nodes[0], cause)
		require.Equal(t, redlock.NodeUnfit, status(t, client).Nodes[0].State)
	}
}
