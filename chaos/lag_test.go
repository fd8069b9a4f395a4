package chaos

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// It must not run in parallel, since it starves the whole process.
func TestLagCoversTheTimeForWhichAProcessIsStarved(t *testing.T) {
	const turn, length = 200 * time.Millisecond, time.Second
	defer starve(turn)()
	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	var lag time.Duration
	began := time.Now()
	WatchLag(ctx, func(from, to time.Time) { lag += to.Sub(from) })
	require.Greater(t, lag, length*2/3, "of %v", time.Since(began))
}
