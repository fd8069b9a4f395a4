package drift

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var origin = Instant{monotonic: time.Unix(0, 0), wall: 50 * 365 * 24 * time.Hour}

// stepped moves only the wall clock, as a suspend or an operator does.
func (i Instant) stepped(d time.Duration) Instant {
	return Instant{monotonic: i.monotonic, wall: i.wall + d}
}

func TestNowReadsBothClocks(t *testing.T) {
	now := Now()
	require.Equal(t, now.Time().UnixMicro(), now.UnixMicro())
	require.NotEqual(t, now.Time().Round(0).String(), now.Time().String(), "the monotonic reading must be kept")
}

func TestSteadyClocks(t *testing.T) {
	check(t, func(d span) bool {
		later := origin.Add(d.Duration)
		return later.Since(origin) == d.Duration && origin.Until(later) == d.Duration &&
			later.Reached(later) && !later.Add(-1).Reached(later)
	})
}

func TestSuspendCountsAsElapsed(t *testing.T) {
	check(t, func(awake, asleep, validity span) bool {
		now, deadline := origin.Add(awake.Duration).stepped(asleep.Duration), origin.Add(validity.Duration)
		elapsed := awake.Duration + asleep.Duration
		return now.Since(origin) == elapsed && now.Until(deadline) == validity.Duration-elapsed &&
			now.Reached(deadline) == (elapsed >= validity.Duration)
	})
}

func TestWallClockSetBackGainsNoTime(t *testing.T) {
	check(t, func(elapsed, back, validity span) bool {
		now, deadline := origin.Add(elapsed.Duration).stepped(-back.Duration), origin.Add(validity.Duration)
		return now.Since(origin) == elapsed.Duration && now.Until(deadline) == validity.Duration-elapsed.Duration &&
			now.Reached(deadline) == (elapsed.Duration >= validity.Duration)
	})
}

func TestOrderIgnoresTheWallClock(t *testing.T) {
	check(t, func(gap, back span) bool {
		first, second := origin, origin.Add(gap.Duration).stepped(-back.Duration)
		return first.Before(second) && !second.Before(first) && !first.Before(first) &&
			Later(first, second) == second && Later(second, first) == second
	})
}

func TestTruncateMovesBackOntoTheGrid(t *testing.T) {
	check(t, func(offset, grid span) bool {
		exact := origin.Add(offset.Duration)
		truncated := exact.Truncate(grid.Duration)
		moved := exact.Since(truncated)
		return 0 <= moved && moved < grid.Duration && truncated.Add(moved) == exact &&
			truncated.Add(grid.Duration-1).Truncate(grid.Duration) == truncated
	})
}

func TestLeapIsOnlyWhatTheWallClockGained(t *testing.T) {
	check(t, func(elapsed, step span) bool {
		now := origin.Add(elapsed.Duration)
		return now.Leap(origin) == 0 && now.stepped(step.Duration).Leap(origin) == step.Duration &&
			now.stepped(-step.Duration).Leap(origin) == 0
	})
}
