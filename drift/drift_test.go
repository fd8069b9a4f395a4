package drift

import (
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"
	"time"

	"github.com/stretchr/testify/require"
)

// A span is a duration from 1 ns to 52 days, with every magnitude as likely.
type span struct{ time.Duration }

func (span) Generate(r *rand.Rand, _ int) reflect.Value {
	return reflect.ValueOf(span{time.Duration(1 + r.Int63n(1<<r.Intn(53)))})
}

func check[Property any](t *testing.T, property Property) {
	t.Helper()
	require.NoError(t, quick.Check(property, &quick.Config{MaxCount: 20_000, Rand: rand.New(rand.NewSource(1))}))
}

// onFastestNode is what a node's clock may show for d on a client's: 1% more, and
// the rounding of Redis.
func onFastestNode(d time.Duration) time.Duration {
	return d*101/100 + 2*time.Millisecond
}

func TestDocumentedFigures(t *testing.T) {
	const thirty = 30 * time.Second
	require.Equal(t, 302*time.Millisecond, Margin(thirty))
	require.Equal(t, 30_302*time.Millisecond, Outlast(thirty))
	require.Equal(t, 29_698*time.Millisecond, Window(thirty, thirty))
	require.Equal(t, 29_698*time.Millisecond, Window(time.Hour, thirty))
	require.Equal(t, 988*time.Millisecond, Window(time.Second, thirty))
	require.Equal(t, 10*time.Second, Interval(time.Hour, thirty))
	require.Equal(t, 2*time.Second, Interval(6*time.Second, thirty))
	require.Negative(t, Window(2*time.Millisecond, thirty), "a TTL within the margin gives no validity")
}

func TestWindowClosesBeforeTheKeyExpiresOrTheGuardEnds(t *testing.T) {
	check(t, func(ttl, guard span) bool {
		window := Window(ttl.Duration, guard.Duration)
		return window <= 0 || onFastestNode(window) <= min(ttl.Duration, guard.Duration)
	})
}

func TestLongerTTLNeverGivesAShorterWindow(t *testing.T) {
	check(t, func(ttl, more, guard span) bool {
		return Window(ttl.Duration+more.Duration, guard.Duration) >= Window(ttl.Duration, guard.Duration)
	})
}

func TestOutlastIsEnoughOnTheFastestNode(t *testing.T) {
	check(t, func(d span) bool { return Outlast(d.Duration) >= onFastestNode(d.Duration) })
}

func TestCoverLeavesWhatWasAskedAndHardlyMore(t *testing.T) {
	check(t, func(d span) bool {
		ttl := Cover(d.Duration)
		surplus := Window(ttl, ttl) - d.Duration
		return 0 <= surplus && surplus < time.Microsecond
	})
}

func TestTwoRenewalsFitInTheWindow(t *testing.T) {
	const shortest = 10 * time.Millisecond
	check(t, func(a, b span) bool {
		ttl, guard := shortest+a.Duration, shortest+b.Duration
		interval := Interval(ttl, guard)
		return interval > 0 && 2*interval < Window(ttl, guard)
	})
}

func TestMillisecondsRoundsUp(t *testing.T) {
	require.Zero(t, Milliseconds(0))
	require.EqualValues(t, 7, Milliseconds(7*time.Millisecond))
	check(t, func(d span) bool {
		surplus := time.Duration(Milliseconds(d.Duration))*time.Millisecond - d.Duration
		return 0 <= surplus && surplus < time.Millisecond
	})
}
