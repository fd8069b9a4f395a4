package redlockotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/quorumlock/quorumlock/redlock"
)

var (
	// buckets reach from a round trip on a LAN to a nightly job, in seconds.
	buckets    = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800}
	nodeStates = []redlock.NodeState{redlock.NodeVoting, redlock.NodeYoung, redlock.NodeDown, redlock.NodeUnfit}
	warnings   = []redlock.EventKind{redlock.EventRenewalFailed, redlock.EventValidityLow, redlock.EventLongHold}
)

type metrics struct {
	wait, hold                           metric.Float64Histogram
	held                                 metric.Int64UpDownCounter
	contended, losses, warnings, dropped metric.Int64Counter
	nodeState                            metric.Int64Gauge
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	var errs []error
	histogram := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description),
			metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return h
	}
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	held, heldErr := meter.Int64UpDownCounter("redlock.held", metric.WithUnit("{lease}"),
		metric.WithDescription("Leases that are valid now."))
	// With the unit "1", Prometheus would add _ratio to the name.
	nodeState, stateErr := meter.Int64Gauge("redlock.node.state", metric.WithUnit("{node}"),
		metric.WithDescription("1 for the state that a node is in, else 0."))
	m := &metrics{
		wait:      histogram("redlock.wait.duration", "Time from a lock call to its grant or failure."),
		hold:      histogram("redlock.hold.duration", "Time from a grant to the end of its lease."),
		contended: counter("redlock.contended", "{call}", "Lock calls that had to wait."),
		losses:    counter("redlock.losses", "{lease}", "Leases that were lost, other than by a maximum hold or a lifetime."),
		warnings:  counter("redlock.warnings", "{warning}", "Failed renewals, leases low on validity, and long holds."),
		dropped:   counter("redlock.events.dropped", "{event}", "Events that were lost because the observer fell behind."),
		held:      held, nodeState: nodeState,
	}
	if err := errors.Join(append(errs, heldErr, stateErr)...); err != nil {
		return nil, err
	}
	m.startAtZero(context.Background())
	return m, nil
}

// startAtZero lets an alert see the first increase of the rare events.
func (m *metrics) startAtZero(ctx context.Context) {
	m.losses.Add(ctx, 0)
	m.dropped.Add(ctx, 0)
	for _, kind := range warnings {
		m.warnings.Add(ctx, 0, withKind(kind))
	}
}

func (m *metrics) record(ctx context.Context, e redlock.Event) {
	if e.Dropped > 0 {
		m.dropped.Add(ctx, int64(e.Dropped))
	}
	mode := attribute.String("mode", string(e.Mode))
	switch e.Kind {
	case redlock.EventWaiting:
		m.contended.Add(ctx, 1, metric.WithAttributes(mode))
	case redlock.EventGranted, redlock.EventGaveUp:
		m.wait.Record(ctx, e.Duration.Seconds(), withOutcome(mode, e))
		if e.Kind == redlock.EventGranted {
			m.held.Add(ctx, 1, metric.WithAttributes(mode))
		}
	case redlock.EventReleased, redlock.EventLost:
		m.hold.Record(ctx, e.Duration.Seconds(), withOutcome(mode, e))
		m.held.Add(ctx, -1, metric.WithAttributes(mode))
		if outcomeOf(e) == lost {
			m.losses.Add(ctx, 1)
		}
	case redlock.EventRenewalFailed, redlock.EventValidityLow, redlock.EventLongHold:
		m.warnings.Add(ctx, 1, withKind(e.Kind))
	case redlock.EventNodeChanged:
		for _, state := range nodeStates {
			var value int64
			if state == e.NodeState {
				value = 1
			}
			m.nodeState.Record(ctx, value, metric.WithAttributes(attribute.String("node", e.Node), attribute.String("state", string(state))))
		}
	}
}

func withKind(kind redlock.EventKind) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("kind", string(kind)))
}

func withOutcome(mode attribute.KeyValue, e redlock.Event) metric.MeasurementOption {
	return metric.WithAttributes(append(errorType(e), mode, attribute.String("outcome", string(outcomeOf(e))))...)
}
