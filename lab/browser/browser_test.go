// Package browser_test drives the playground and the reports in a real Chromium.
package browser_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this `folder`")

func TestMain(m *testing.M) {
	chaos.Serve(scenario.Drivers())
	goleak.VerifyTestMain(m)
}

const patience = time.Minute

// tab is a page in a browser that can resolve no name, and so reaches only loopback.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chaostest.Need(t, chaostest.Chromium)), chromedp.NoSandbox,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1920, 1080), chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err, expression)
	return value
}

// count returns how many elements match, and take up room on the page.
func (b tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.getClientRects().length).length", selector))
}

func (b tab) await(selector string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); b.count(selector) == 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("no %s in:\n%s", selector, b.text("body"))
		}
	}
}

func (b tab) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

type box struct{ X, Y, Width, Height float64 }

func (b tab) box(selector string) box {
	b.t.Helper()
	b.await(selector)
	return evaluate[box](b, fmt.Sprintf("(r => ({X: r.x, Y: r.y, Width: r.width, Height: r.height}))(document.querySelector(%q).getBoundingClientRect())", selector))
}

func (b tab) point(selector string) {
	b.t.Helper()
	r := b.box(selector)
	b.do(chromedp.MouseEvent("mouseMoved", r.X+r.Width/2, r.Y+r.Height/2))
}

func (b tab) click(selector string) {
	b.t.Helper()
	r := b.box(selector)
	b.do(chromedp.MouseClickXY(r.X+r.Width/2, r.Y+r.Height/2))
}

func (b tab) press(key string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(key))
}

// fits checks that the page needs no sideways scrolling on a projector or a phone,
// and saves its pictures if they were asked for.
func (b tab) fits(name string) {
	b.t.Helper()
	for _, width := range []int64{420, 1920} {
		b.do(chromedp.EmulateViewport(width, 1080))
		require.LessOrEqual(b.t, evaluate[int64](b, "document.documentElement.scrollWidth"), width)
		if *screenshots == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			require.NoError(b.t, err)
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o644))
		}
	}
}
