package browser_test

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/live"
	"github.com/quorumlock/quorumlock/redlock"
)

func openPlayground(t *testing.T) tab {
	t.Helper()
	t.Parallel()
	chaostest.Need(t, chaostest.Redis)
	chaostest.Need(t, chaostest.Chromium)
	config := live.Config{TTL: 3 * time.Second}
	if *screenshots != "" {
		config = live.Config{}
	}
	playground, err := live.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { playground.Close() })
	server := httptest.NewServer(playground.Handler())
	t.Cleanup(server.Close)
	return open(t, server.URL)
}

func (b tab) awaitStep(step int) {
	b.t.Helper()
	b.await(fmt.Sprintf(`.story[data-status="waiting"][data-step="%d"]`, step))
	if *screenshots != "" { // A presenter would talk for a moment.
		time.Sleep(2 * time.Second)
	}
}

func TestFailoverTourShowsTwoHoldersBesideOne(t *testing.T) {
	b := openPlayground(t)
	b.click(`nav [data-keys="1"]`)
	b.awaitStep(1)
	require.Zero(t, b.count(".client.holding"), "nothing happens before the presenter says so")
	b.click("#next")
	b.awaitStep(2)
	b.await(`#left [data-name="master"] .key`)
	b.await(`#left [data-name="replica"].faulty .empty`)
	b.press(" ")
	b.awaitStep(3)

	require.Equal(t, "TWO HOLDERS", b.text("#left .verdict strong"))
	require.Equal(t, 2, b.count("#left .client.holding"))
	require.Contains(t, b.text(`#left .promoted`), "B’s key")
	require.Contains(t, b.text("#left .store"), "2 sold, 1 lost")
	require.Equal(t, "One holder", b.text("#right .verdict strong"))
	require.Equal(t, 1, b.count("#right .client.holding"))
	require.Equal(t, 4, b.count("#right .node.good .key"))
	require.Equal(t, 1, b.count("#right .node.down"))
	require.Positive(t, b.count("#right .timeline .renewal"))
	b.fits("failover")

	b.press(" ")
	b.await(`.story[data-status="over"]`)
	require.NotContains(t, b.text(".story"), "did not go")
	require.Equal(t, 1, b.count("#left.alarm"), "the alarm outlasts the overlap")
	require.Zero(t, b.count("#right.alarm"))
}

func TestClicksAndKeysStrikeAndUndo(t *testing.T) {
	b := openPlayground(t)
	const node, frozen = `#quorum .node[data-name="node 1"]`, `#quorum .node[data-name="node 2"]`
	const link, client = `#quorum .port[data-name="A to node 3"]`, `#plain .client[data-name="B"]`

	b.click(node + ` [data-keys="k"]`)
	b.await(node + ".down .active")
	b.press("u")
	b.await(node + ".guarded")
	b.point(frozen + " h3")
	b.press("F")
	b.await(frozen + ".faulty")
	b.point(link)
	b.click(link + ` [data-keys="c"]`)
	b.await(link + ".broken")
	b.point(client + " h3")
	b.press("p")
	b.await(client + ".paused")
	b.fits("free-play")
	b.press("h")
	b.await("main:not(:has(.paused, .broken, #quorum .faulty))")

	// A label from a service behind the spare links stays text.
	const hostile = `<img src=x onerror="document.body.remove()">`
	nodes := evaluate[[]string](b, `[...document.querySelectorAll("#quorum .spare code")].map(e => e.textContent)`)
	service, err := redlock.New(redlock.Config{Nodes: nodes, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer service.Close()
	_, err = service.Lock(b.ctx, "stock", redlock.WithLabel(hostile))
	require.NoError(t, err)
	b.await("#quorum .key.stranger")
	require.Equal(t, hostile, b.text("#quorum .key.stranger span"))
	require.Zero(t, evaluate[int](b, "document.images.length"))
}
