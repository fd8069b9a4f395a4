package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCallsUnderWayFollowDistanceAndNotLoad(t *testing.T) {
	const near, slow = 100 * time.Microsecond, 20 * time.Millisecond
	for name, c := range map[string]struct {
		took              []time.Duration
		window, ifPressed int
	}{
		"near":                 {[]time.Duration{near, near, near, near}, 1, 1},
		"a slow start":         {[]time.Duration{slow, slow, slow}, 1, 1},
		"a millisecond away":   {[]time.Duration{slow, time.Millisecond, slow, slow}, 4, 4},
		"far":                  {[]time.Duration{slow, slow, slow, slow}, 64, 64},
		"near, but busy":       {[]time.Duration{near, slow, slow, slow, slow}, 4, 64},
		"near, and idle again": {[]time.Duration{near, slow, slow, slow, slow, near}, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var calls timing
			sent := time.Now()
			for _, took := range c.took {
				calls.record(sent, sent, sent.Add(took))
			}
			require.Equal(t, c.window, calls.window(false))
			require.Equal(t, c.ifPressed, calls.window(true))
		})
	}
}
