package link_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/link"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

// wire is a link with both of its ends in the test's hands.
type wire struct {
	link.Group
	t        *testing.T
	listener net.Listener
}

func newWire(t *testing.T) wire {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return wire{chaostest.Links(t, []string{listener.Addr().String()}), t, listener}
}

func (w wire) keep(conn net.Conn, err error) net.Conn {
	require.NoError(w.t, err)
	w.t.Cleanup(func() { conn.Close() })
	return conn
}

func (w wire) connect() (client, node net.Conn) {
	return w.keep(net.Dial("tcp", w.Addrs()[0])), w.keep(w.listener.Accept())
}

func (w wire) send(conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	require.NoError(w.t, err)
}

func (w wire) expect(conn net.Conn, text string) {
	require.NoError(w.t, conn.SetReadDeadline(time.Now().Add(patience)))
	got := make([]byte, len(text))
	_, err := io.ReadFull(conn, got)
	require.NoError(w.t, err)
	require.Equal(w.t, text, string(got))
}

func (w wire) readError(conn net.Conn, wait time.Duration) error {
	require.NoError(w.t, conn.SetReadDeadline(time.Now().Add(wait)))
	_, err := conn.Read(make([]byte, 1))
	require.Error(w.t, err)
	return err
}

func (w wire) expectSilence(conn net.Conn) {
	require.ErrorIs(w.t, w.readError(conn, 100*time.Millisecond), os.ErrDeadlineExceeded)
}

func (w wire) expectBroken(conn net.Conn) {
	require.NotErrorIs(w.t, w.readError(conn, patience), os.ErrDeadlineExceeded)
}

func TestLingerDeliversFromAClosedConnection(t *testing.T) {
	w := newWire(t)
	old, oldNode := w.connect()
	w.Group[0].Linger()
	w.send(old, "take")
	require.NoError(t, old.Close())
	client, node := w.connect()
	w.send(client, "release")
	w.expect(node, "release")
	w.expectSilence(oldNode)
	w.Heal()
	w.expect(oldNode, "take")
}

func TestRedirectLeadsToAnotherNode(t *testing.T) {
	w, other := newWire(t), newWire(t)
	old, _ := w.connect()
	w.Group[0].Redirect(other.listener.Addr().String())
	w.expectBroken(old)
	w.send(w.keep(net.Dial("tcp", w.Addrs()[0])), "hello")
	w.expect(w.keep(other.listener.Accept()), "hello")
}

func TestDistanceOutlastsAHeal(t *testing.T) {
	w := newWire(t)
	client, node := w.connect()
	w.Group[0].Distance(time.Hour)
	w.Heal()
	w.send(client, "hello")
	w.expectSilence(node)
}

func TestCutHoldsEverythingUntilHealed(t *testing.T) {
	w := newWire(t)
	client, node := w.connect()
	w.Cut()
	w.send(node, "reply")
	w.expectSilence(client)
	w.send(client, "request")
	client.Close()
	w.expectSilence(node)
	w.Heal()
	w.expect(node, "request")
	w.expectBroken(node)
	node.Close()
	require.Eventually(t, func() bool { return w.Group[0].Stats().Open == 0 }, patience, time.Millisecond)
	require.EqualValues(t, len("request"), w.Group[0].Stats().RequestBytes)
}

func TestResetLosesWhatACutHeld(t *testing.T) {
	w := newWire(t)
	client, node := w.connect()
	w.Cut()
	w.send(client, "lost")
	w.Reset()
	w.Heal()
	w.expectBroken(client)
	w.expectBroken(node)
}

func TestRefuseLastsUntilHealed(t *testing.T) {
	w := newWire(t)
	client, _ := w.connect()
	w.Refuse()
	w.expectBroken(client)
	if late, err := net.Dial("tcp", w.Addrs()[0]); err == nil { // the reset may beat the dial
		w.expectBroken(w.keep(late, nil))
	}
	w.Heal()
	client, node := w.connect()
	w.send(client, "again")
	w.expect(node, "again")
}

func TestDroppedRepliesNeverLeaveAGap(t *testing.T) {
	w := newWire(t)
	client, node := w.connect()
	w.DropReplies()
	w.send(client, "request")
	w.expect(node, "request")
	w.send(node, "reply")
	node.Close()
	require.ErrorIs(t, w.readError(client, patience), io.EOF)

	client, node = w.connect()
	w.send(node, string(make([]byte, 64<<20))) // more than buffers hold, so some was dropped
	w.Heal()
	w.expectBroken(client)
}

func TestDelaysOverlap(t *testing.T) {
	const delay, messages = 200 * time.Millisecond, 100
	w := newWire(t)
	client, node := w.connect()
	w.Delay(delay, 2*delay)
	start := time.Now()
	w.send(node, "reply")
	w.expect(client, "reply")
	require.GreaterOrEqual(t, time.Since(start), 2*delay)

	for range messages {
		time.Sleep(time.Millisecond)
		start = time.Now()
		w.send(client, "x")
	}
	for range messages {
		w.expect(node, "x")
	}
	require.GreaterOrEqual(t, time.Since(start), delay)
	require.Less(t, time.Since(start), messages*delay/4)
}

func TestJitterDelaysRequestsAndKeepsTheirOrder(t *testing.T) {
	const limit, letters = 200 * time.Millisecond, "abcdefghijklmnopqrstuvwxyz"
	w := newWire(t)
	client, node := w.connect()
	w.Jitter(limit)
	start := time.Now()
	for _, letter := range letters {
		w.send(client, string(letter))
		time.Sleep(time.Millisecond)
	}
	w.expect(node, letters)
	for _, letter := range letters[:10] {
		w.send(client, string(letter))
		w.expect(node, string(letter))
	}
	require.Greater(t, time.Since(start), limit, "eleven draws add up to more than one limit")
}
