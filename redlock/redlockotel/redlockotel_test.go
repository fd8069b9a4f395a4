package redlockotel_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlockotel"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

func newTraced(t *testing.T) (redlock.Observer, *sdktrace.TracerProvider, *tracetest.SpanRecorder) {
	t.Helper()
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	observer, err := redlockotel.New(redlockotel.Config{TracerProvider: provider})
	require.NoError(t, err)
	return observer, provider, recorder
}

func TestSpansAreChildrenOfTheLockCall(t *testing.T) {
	observer, provider, recorder := newTraced(t)
	nodes := redlocktest.Start(t)
	nodes.Config.Observer = observer
	client := nodes.Client()

	ctx, parent := provider.Tracer("test").Start(t.Context(), "request")
	lease, err := client.Lock(ctx, "stock:42", redlock.WithLabel("order 7"))
	require.NoError(t, err)
	during := time.Now()
	require.NoError(t, lease.Unlock(ctx))
	require.Eventually(t, func() bool { return len(recorder.Ended()) == 2 }, patience, time.Millisecond)

	wait, hold := recorder.Ended()[0], recorder.Ended()[1]
	require.Equal(t, []string{"redlock.wait", "redlock.hold"}, []string{wait.Name(), hold.Name()})
	require.WithinRange(t, during, wait.EndTime(), hold.EndTime())
	for _, span := range recorder.Ended() {
		require.Equal(t, parent.SpanContext(), span.Parent())
		require.True(t, span.StartTime().Before(span.EndTime()))
		require.Subset(t, span.Attributes(), []attribute.KeyValue{
			attribute.StringSlice("redlock.names", []string{"stock:42"}),
			attribute.Int64("redlock.token", lease.Token()),
			attribute.String("redlock.label", "order 7"),
		})
	}
}

func TestOutcomes(t *testing.T) {
	both := func(a, b error) error { return fmt.Errorf("%w: %w", a, b) }
	for _, c := range []struct {
		kind      redlock.EventKind
		err       error
		outcome   string
		errorType string
	}{
		{redlock.EventGranted, nil, "granted", ""},
		{redlock.EventGaveUp, both(context.DeadlineExceeded, redlock.ErrLocked), "busy", ""},
		{redlock.EventGaveUp, both(context.DeadlineExceeded, redlock.ErrNoQuorum), "no_quorum", "no_quorum"},
		{redlock.EventGaveUp, redlock.ErrClosed, "canceled", ""},
		{redlock.EventGaveUp, redlock.ErrOverloaded, "error", "overloaded"},
		{redlock.EventGaveUp, redlock.ErrInvalid, "error", "invalid"},
		{redlock.EventGaveUp, io.EOF, "error", "_OTHER"},
		{redlock.EventReleased, nil, "released", ""},
		{redlock.EventLost, both(redlock.ErrLost, redlock.ErrNoQuorum), "lost", "lost"},
		{redlock.EventLost, both(redlock.ErrLost, context.Canceled), "canceled", ""},
		{redlock.EventLost, redlock.ErrMaxHold, "max_hold", "max_hold"},
	} {
		observer, _, recorder := newTraced(t)
		observer.Observe(redlock.Event{Kind: c.kind, Err: c.err, Time: time.Now()})
		span := recorder.Ended()[0]
		require.Contains(t, span.Attributes(), attribute.String("redlock.outcome", c.outcome), c)
		attributes := attribute.NewSet(span.Attributes()...)
		errorType, _ := attributes.Value("error.type")
		require.Equal(t, c.errorType, errorType.AsString(), c)
		require.Equal(t, c.errorType != "", span.Status().Code == codes.Error, c)
	}
}
