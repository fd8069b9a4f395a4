// Package redlockotel turns a client's events into OpenTelemetry metrics and spans.
//
//	observer, err := redlockotel.New(redlockotel.Config{})
//	...
//	client, err := redlock.New(redlock.Config{Nodes: nodes, Observer: observer})
//
// Lock names appear in spans only, so the number of time series does not grow with
// them. docs/telemetry.md lists the metrics, and the alerts worth having.
package redlockotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorumlock/quorumlock/redlock"
)

const scope = "github.com/quorumlock/quorumlock/redlock/redlockotel"

// Config says where the telemetry goes. The defaults are the global providers.
type Config struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// New returns an observer for [redlock.Config]. Several clients may share it.
func New(config Config) (redlock.Observer, error) {
	m, err := newMetrics(cmp.Or(config.MeterProvider, otel.GetMeterProvider()).Meter(scope))
	if err != nil {
		return nil, fmt.Errorf("redlockotel: %w", err)
	}
	return &observer{m, cmp.Or(config.TracerProvider, otel.GetTracerProvider()).Tracer(scope)}, nil
}

type observer struct {
	metrics *metrics
	tracer  trace.Tracer
}

func (o *observer) Observe(e redlock.Event) {
	ctx := context.WithoutCancel(cmp.Or(e.Context, context.Background()))
	o.metrics.record(ctx, e)
	switch e.Kind {
	case redlock.EventGranted, redlock.EventGaveUp:
		o.span(ctx, "redlock.wait", e)
	case redlock.EventReleased, redlock.EventLost:
		o.span(ctx, "redlock.hold", e)
	}
}

// span records the time that e ends, as a child of the lock call's span. Making it
// in hindsight leaves nothing open when an event is dropped.
func (o *observer) span(ctx context.Context, name string, e redlock.Event) {
	_, span := o.tracer.Start(ctx, name, trace.WithTimestamp(e.Time.Add(-e.Duration)))
	defer span.End(trace.WithTimestamp(e.Time))
	if !span.IsRecording() {
		return
	}
	result := outcomeOf(e)
	span.SetAttributes(
		attribute.StringSlice("redlock.names", e.Names),
		attribute.String("redlock.mode", string(e.Mode)),
		attribute.String("redlock.outcome", string(result)),
	)
	if e.Token != 0 {
		span.SetAttributes(attribute.Int64("redlock.token", e.Token))
	}
	if e.Label != "" {
		span.SetAttributes(attribute.String("redlock.label", e.Label))
	}
	if failure := errorType(e); failure != nil {
		span.SetAttributes(failure...)
		span.SetStatus(codes.Error, e.Err.Error())
	}
}

// errorType returns the attribute error.type if e is a failure, and otherwise nothing.
// A busy lock and a caller who leaves are not failures.
func errorType(e redlock.Event) []attribute.KeyValue {
	const key = attribute.Key("error.type")
	switch result := outcomeOf(e); {
	case e.Err == nil || result == busy || result == canceled:
		return nil
	case result != failed:
		return []attribute.KeyValue{key.String(string(result))}
	case errors.Is(e.Err, redlock.ErrOverloaded):
		return []attribute.KeyValue{key.String("overloaded")}
	case errors.Is(e.Err, redlock.ErrInvalid):
		return []attribute.KeyValue{key.String("invalid")}
	default:
		return []attribute.KeyValue{key.String("_OTHER")}
	}
}

// An outcome is how a wait or a hold ended.
type outcome string

const (
	granted  outcome = "granted"
	busy     outcome = "busy"
	noQuorum outcome = "no_quorum"
	failed   outcome = "error"
	released outcome = "released"
	lost     outcome = "lost"
	maxHold  outcome = "max_hold"
	canceled outcome = "canceled"
)

func outcomeOf(e redlock.Event) outcome {
	waited := e.Kind == redlock.EventGaveUp
	switch {
	case e.Kind == redlock.EventGranted:
		return granted
	case e.Kind == redlock.EventReleased:
		return released
	case waited && errors.Is(e.Err, redlock.ErrNoQuorum):
		return noQuorum
	case waited && errors.Is(e.Err, redlock.ErrLocked):
		return busy
	case errors.Is(e.Err, redlock.ErrMaxHold):
		return maxHold
	case errors.Is(e.Err, context.Canceled), errors.Is(e.Err, context.DeadlineExceeded), errors.Is(e.Err, redlock.ErrClosed):
		return canceled
	case waited:
		return failed
	default:
		return lost
	}
}
