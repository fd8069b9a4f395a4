package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{"90", "90.0", " 90 ", "90\r\n", "90s", "90S", "90 s", "1m30s", "1m 30s", "1.5m"} {
		var d Duration
		require.NoError(t, d.Set(text), text)
		require.Equal(t, 90*time.Second, d.Duration, text)
	}
	for _, text := range []string{"", ".", "1,5", "1:30", "1 30", "1 30s", "1m 30", "1d", "-3", "99999999999999999999"} {
		require.Error(t, new(Duration).Set(text), text)
	}
}
