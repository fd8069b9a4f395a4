package browser_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

func TestReportZoomsFiltersAndFindsAViolation(t *testing.T) {
	const s = time.Second
	h := history.History{Length: 30 * s, Clients: []string{"A", "B"}, Leases: []history.Lease{
		{Client: "A", Names: []string{"a"}, Granted: s, End: 2 * s},
		{Client: "A", Names: []string{"b"}, Requested: 27 * s, Granted: 27 * s, End: 29 * s},
		{Client: "B", Names: []string{"b"}, Requested: 28 * s, Granted: 28 * s, End: 30 * s},
	}}
	result := check.History(h, check.Minimum{})
	var page bytes.Buffer
	require.NoError(t, report.HTML(&page, []scenario.Outcome{{Scenario: "soak", Runs: []scenario.Run{{History: &h, Result: &result}}}}))
	path := filepath.Join(t.TempDir(), "report.html")
	require.NoError(t, os.WriteFile(path, page.Bytes(), 0o600))
	b := open(t, "file://"+path)
	b.fits("report")

	require.Less(t, b.box(".why").Y, b.box(".timeline").Y)
	fills := evaluate[[]string](b, `[...document.querySelectorAll(".timeline .valid")].map(e => getComputedStyle(e).fill)`)
	require.NotEqual(t, fills[0], fills[1], "each name has a colour")
	require.Equal(t, fills[1], fills[2])
	b.click(`.filter label:has([value="0"])`)
	require.Equal(t, 2, b.count(".timeline .valid"))

	before := b.box(".violation").Width
	b.click(`.zoom label:has([value="16"])`)
	require.InEpsilon(t, 16*before, b.box(".violation").Width, 0.05)
	require.Greater(t, b.box(".violation").X, 1920.0)
	b.click("ol a")
	place := b.box(".violation:target")
	require.Less(t, place.X, 1920.0)
	require.Positive(t, place.X+place.Width)
}
