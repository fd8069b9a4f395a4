// Package telemetry_test gives the set-up in docs/telemetry.md to a real Prometheus.
package telemetry_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlockotel"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A monitor is a Prometheus server that is set up as the manual says.
type monitor struct {
	t      *testing.T
	addr   string
	manual string
	app    http.Handler
}

func startMonitor(t *testing.T) (*monitor, redlock.Observer) {
	t.Helper()
	program := chaostest.Need(t, chaostest.Prometheus)
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	require.NoError(t, err)
	observer, err := redlockotel.New(redlockotel.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
	require.NoError(t, err)
	app := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.Cleanup(app.Close)

	manual, err := os.ReadFile("../../docs/telemetry.md")
	require.NoError(t, err)
	m, dir := &monitor{t, chaostest.Port(t).Addr(), string(manual), app.Config.Handler}, t.TempDir()
	hurry := strings.NewReplacer("15s", "250ms", "for: 5m", "for: 0s", "app:8080", app.Listener.Addr().String())
	for _, file := range regexp.MustCompile("(?s)```yaml\n# (\\S+)\n(.*?)```").FindAllStringSubmatch(m.manual, -1) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file[1]), []byte(hurry.Replace(file[2])), 0o600))
	}
	server := exec.CommandContext(t.Context(), program, "--config.file=prometheus.yml", "--storage.tsdb.path=data",
		"--web.listen-address="+m.addr, "--log.level=error")
	server.Dir, server.Stderr = dir, t.Output()
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	return m, observer
}

// expect waits until query returns n series.
func (m *monitor) expect(n int, query string) {
	m.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	require.EventuallyWithT(m.t, func(c *assert.CollectT) {
		response, err := client.PostForm("http://"+m.addr+"/api/v1/query", url.Values{"query": {query}})
		require.NoError(c, err)
		defer response.Body.Close()
		require.Equal(c, http.StatusOK, response.StatusCode)
		var answer struct {
			Data struct {
				Result []struct{ Metric map[string]string }
			}
		}
		require.NoError(c, json.NewDecoder(response.Body).Decode(&answer))
		require.Len(c, answer.Data.Result, n)
	}, patience, 50*time.Millisecond, query)
}

// expectAlerts checks which alerts fire once the rules have seen the present state.
func (m *monitor) expectAlerts(names ...string) {
	m.t.Helper()
	for _, name := range names {
		m.expect(1, `ALERTS{alertstate="firing",alertname="`+name+`"}`)
	}
	twoRoundsOn := strconv.FormatInt(time.Now().UnixMilli()+600, 10) + "/1000"
	m.expect(1, `min(timestamp(up)) > `+twoRoundsOn)
	m.expect(len(names), `last_over_time(ALERTS[1h])`)
}

func TestEveryMetricHasAUnit(t *testing.T) {
	reader := metric.NewManualReader()
	observer, err := redlockotel.New(redlockotel.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
	require.NoError(t, err)
	for _, kind := range []redlock.EventKind{redlock.EventWaiting, redlock.EventGranted, redlock.EventReleased, redlock.EventNodeChanged} {
		observer.Observe(redlock.Event{Kind: kind})
	}
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	require.Len(t, collected.ScopeMetrics[0].Metrics, 8)
	for _, m := range collected.ScopeMetrics[0].Metrics {
		require.Regexp(t, `^(s|\{[a-z]+\})$`, m.Unit, m.Name)
	}
}

func TestTheManualAgainstARealScrape(t *testing.T) {
	m, observer := startMonitor(t)
	nodes, ctx := chaostest.Start(t, 5), t.Context()
	connect := func(longHold time.Duration) *redlock.Client {
		client, err := redlock.New(redlock.Config{Nodes: nodes.Addrs(), Observer: observer, LongHold: longHold, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	client := connect(time.Hour)
	require.NoError(t, client.Init(ctx))
	lease, err := client.Lock(ctx, "secret-name")
	require.NoError(t, err)
	_, err = client.Lock(ctx, "secret-name", redlock.WithWait(100*time.Millisecond))
	require.ErrorIs(t, err, redlock.ErrLocked)
	_, err = client.Lock(ctx, "brief", redlock.WithMaxHold(time.Millisecond))
	require.NoError(t, err)
	observer.Observe(redlock.Event{Dropped: 3})
	require.NoError(t, nodes.Nodes[0].Kill())

	m.expect(1, `redlock_wait_duration_seconds_count{mode="exclusive",outcome="granted",error_type=""} == 2`)
	m.expect(1, `redlock_wait_duration_seconds_sum{outcome="busy"} >= 0.1 < 30`)
	m.expect(1, `redlock_hold_duration_seconds_count{outcome="max_hold",error_type="max_hold"} == 1`)
	m.expect(1, `redlock_held == 1`)
	m.expect(1, `redlock_contended_total == 1`)
	m.expect(1, `redlock_events_dropped_total == 3`)
	m.expect(4, `redlock_node_state{state="voting"} == 1`)
	m.expect(1, `redlock_node_state{state="down"} == 1`)
	documented := regexp.MustCompile("(?m)^\\| `(redlock_\\w+)`").FindAllStringSubmatch(m.manual, -1)
	for _, name := range documented {
		m.expect(1, `count({__name__=~"`+name[1]+`(_count)?"})`)
	}
	m.expect(len(documented), `count by (__name__) ({__name__=~"redlock_.*",__name__!~".*_(sum|bucket)"})`)
	require.HTTPBodyContains(t, m.app.ServeHTTP, http.MethodGet, "/", nil, "redlock_held")
	require.HTTPBodyNotContains(t, m.app.ServeHTTP, http.MethodGet, "/", nil, "secret-name")
	m.expectAlerts()

	require.NoError(t, client.Revoke(ctx, "secret-name"))
	require.ErrorIs(t, lease.Verify(ctx), redlock.ErrLost)
	m.expectAlerts("RedlockLeaseLost")

	_, err = connect(time.Millisecond).Lock(ctx, "stuck")
	require.NoError(t, err)
	m.expectAlerts("RedlockLeaseLost", "RedlockLongHold")

	require.NoError(t, nodes.Nodes[1].Kill())
	m.expectAlerts("RedlockLeaseLost", "RedlockLongHold", "RedlockNoSpareNode")
}
