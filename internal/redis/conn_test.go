package redis

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A subscription ends with no error if a proxy unsubscribes it.
func TestNoErrorIsTranslatedToNone(t *testing.T) {
	require.NoError(t, new(conn).translate(nil))
}
