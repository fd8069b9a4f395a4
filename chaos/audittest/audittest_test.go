package audittest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/chaos/audit"
	"github.com/quorumlock/quorumlock/chaos/audittest"
)

// There is no call of Serve here: a test needs none.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// witness keeps the errors that would fail a test.
type witness struct {
	testing.TB
	errors []string
}

func (w *witness) Errorf(format string, args ...any) {
	w.errors = append(w.errors, fmt.Sprintf(format, args...))
}

func TestOneCallPassesASoundLockAndFailsAnother(t *testing.T) {
	t.Run("a (subtest)", func(t *testing.T) {
		audittest.Run(t, audit.BuiltIn()[0], audit.DriverCheck)

		w := &witness{TB: t}
		audittest.Run(w, audit.BuiltIn()[1], "restart")
		require.Len(t, w.errors, 1)
		require.Contains(t, w.errors[0], "restart: two holders")
	})
}
