package report_test

import (
	"bytes"
	"context"
	"encoding/json"
	"image"
	"image/color"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

func TestMain(m *testing.M) {
	chaos.Serve(scenario.Drivers())
	goleak.VerifyTestMain(m)
}

const hostile = "</title><script>document.body.remove()</script>\x1b[2J"

// outcome is four seconds, of which A holds the first three and B the last three.
func outcome() scenario.Outcome {
	const s = time.Second
	h := history.History{
		Length: 4 * s, Clients: []string{"A", "B"}, Nodes: []string{"node 0", "node 1", "node 2"},
		Leases: []history.Lease{
			{Client: "A", Names: []string{hostile}, End: 3 * s, Ending: history.Lost, Done: 3*s + s/2},
			{Client: "B", Names: []string{hostile}, Requested: s / 2, Granted: s, End: 4 * s},
		},
		Accesses: []history.Access{
			{At: s, Client: "B", Item: hostile, Write: true},
			{At: 2 * s, Client: "A", Item: hostile, Write: true},
			{At: 3 * s, Client: "A", Item: hostile, Write: true, Refused: true},
		},
		States: []history.State{
			{Node: "node 0", Role: history.Down, Start: s / 2, End: s},
			{Node: "node 0", Role: history.Master, Guarded: true, Start: s, End: 5 * s / 2},
		},
		Keys: []history.Key{
			{Node: "node 0", Name: hostile, Client: "A", End: s / 2},
			{Node: "node 1", Name: hostile, Client: "A", End: 3 * s, Renewals: []time.Duration{s, 2 * s}},
			{Node: "node 2", Name: hostile, Client: "A", End: 3 * s, Renewals: []time.Duration{s, 2 * s}},
		},
		Faults: []history.Fault{
			{Kind: "kill", Nodes: []string{"node 0"}, Start: s / 2, End: s},
			{Kind: "cut", Client: "A", Nodes: []string{"node 0"}, Start: 2 * s, End: 3 * s},
		},
	}
	result := check.History(h, check.Minimum{})
	return scenario.Outcome{Scenario: "example", Runs: []scenario.Run{
		{Name: "first", Status: scenario.AsPredicted, History: &h, Result: &result},
		{Name: "second", Status: scenario.NotRun, Error: "install something"},
	}}
}

func TestText(t *testing.T) {
	var text strings.Builder
	report.Text(&text, outcome())
	require.Contains(t, text.String(), `
          |0s     |0.5s    |1s     |1.5s    |2s      |2.5s   |3s      |3.5s
        A █████████████████XXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXX░░░░░░░░░
                                            ~cut node 0~~~~~~~
        B         ·········XXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXX█████████████████
    store                  w                !                r
   node 0 =A======~kill~~~~~restart guard: no vote####
 node 1-2 =A===============+================+=================
`)
	require.Contains(t, text.String(), "(1) VIOLATED, as predicted: A and B both held")
	require.Contains(t, text.String(), "NOT RUN: install something")
	require.NotContains(t, text.String(), "\x1b")
}

func TestVerdictsFitATerminal(t *testing.T) {
	long := outcome()
	long.Runs[0].Finding = strings.Repeat("unbreakable ", 30)
	var text strings.Builder
	report.Text(&text, long)
	for line := range strings.Lines(text.String()) {
		require.LessOrEqual(t, utf8.RuneCountInString(line), 80, line)
	}
	require.Equal(t, 30, strings.Count(text.String(), "unbreakable"))
	require.Less(t, strings.Count(text.String(), "\n"), 24)
}

func TestJSONKeepsTheHistory(t *testing.T) {
	var encoded bytes.Buffer
	require.NoError(t, report.JSON(&encoded, []scenario.Outcome{outcome()}))
	var decoded struct {
		report.Tally
		Scenarios []scenario.Outcome
	}
	require.NoError(t, json.Unmarshal(encoded.Bytes(), &decoded))
	require.Equal(t, report.Tally{AsPredicted: 1, NotRun: 1}, decoded.Tally)
	require.Equal(t, []scenario.Outcome{outcome()}, decoded.Scenarios)
}

func TestPageIsSelfContained(t *testing.T) {
	var page strings.Builder
	require.NoError(t, report.HTML(&page, []scenario.Outcome{outcome()}))
	require.NotRegexp(t, `<script|src=|url\(|@import|https?:|ZgotmplZ`, page.String())
	require.Contains(t, page.String(), "install something")
}

func TestARunWithNoPredictionHasNotFailed(t *testing.T) {
	free := outcome()
	free.Runs = free.Runs[:1]
	free.Runs[0].Status = ""
	var page strings.Builder
	require.NoError(t, report.HTML(&page, []scenario.Outcome{free, free}))
	require.NotContains(t, page.String(), "badge failed")
	require.Zero(t, report.Count([]scenario.Outcome{free}))
}

func screenshot(t *testing.T, outcome scenario.Outcome) image.Image {
	t.Helper()
	browser, dir := chaostest.Need(t, chaostest.Chromium), t.TempDir()
	var page bytes.Buffer
	require.NoError(t, report.HTML(&page, []scenario.Outcome{outcome}))
	source, picture := filepath.Join(dir, "page.html"), filepath.Join(dir, "page.png")
	require.NoError(t, os.WriteFile(source, page.Bytes(), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, browser, "--headless", "--no-sandbox", "--disable-gpu",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--force-color-profile=srgb",
		"--user-data-dir="+filepath.Join(dir, "profile"), "--window-size=1200,700", "--screenshot="+picture, "file://"+source).CombinedOutput()
	require.NoError(t, err, "%s", output)
	encoded, err := os.ReadFile(picture)
	require.NoError(t, err)
	decoded, err := png.Decode(bytes.NewReader(encoded))
	require.NoError(t, err)
	return decoded
}

// bars finds the rectangles of a colour that are wider than a legend's, from the top.
func bars(picture image.Image, want color.RGBA) (found []image.Rectangle) {
	for y := range picture.Bounds().Dy() {
		start := 0
		for x := range picture.Bounds().Dx() {
			if color.RGBAModel.Convert(picture.At(x, y)) == want {
				continue
			}
			if line, last := image.Rect(start, y, x, y+1), len(found)-1; line.Dx() > 100 {
				if last >= 0 && found[last].Max.Y >= y {
					found[last] = found[last].Union(line)
				} else {
					found = append(found, line)
				}
			}
			start = x + 1
		}
	}
	return found
}

func TestBrowserDrawsTheOverlapInRed(t *testing.T) {
	picture := screenshot(t, outcome())
	red := bars(picture, color.RGBA{0xe0, 0x1b, 0x1b, 0xff})
	blue, teal := bars(picture, color.RGBA{0x2f, 0x6f, 0xde, 0xff}), bars(picture, color.RGBA{0x0b, 0x8a, 0x80, 0xff})
	require.Len(t, red, 2, "one in the lane of each holder")
	require.Len(t, blue, 1)
	require.Len(t, teal, 1)
	aAlone, bAlone := blue[0], teal[0]
	for _, together := range red {
		require.InDelta(t, aAlone.Max.X, together.Min.X, 2)
		require.InDelta(t, bAlone.Min.X, together.Max.X, 2)
		require.InDelta(t, 2*aAlone.Dx(), together.Dx(), 6)
	}
	require.InDelta(t, aAlone.Min.Y, red[0].Min.Y, 2)
	require.InDelta(t, bAlone.Min.Y, red[1].Min.Y, 2)
}
