package redlock

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/quorumlock/quorumlock/internal/nodeset"
)

// linesPerSecond is how often each message is logged. An outage fails every
// renewal at once, and the first few say it all.
const linesPerSecond = 10

// logLine returns no message for routine events.
func logLine(e Event) (slog.Level, string) {
	switch {
	case e.logged != "":
		return slog.LevelWarn, e.logged
	case e.Kind == EventRenewalFailed:
		return slog.LevelWarn, "redlock: renewal failed"
	case e.Kind == EventLongHold:
		return slog.LevelWarn, "redlock: long hold"
	case e.Kind == EventLost:
		return slog.LevelWarn, "redlock: lock lost"
	case e.Kind != EventNodeChanged:
		return 0, ""
	case e.NodeState == NodeVoting:
		return slog.LevelDebug, "redlock: node votes"
	case e.NodeState == NodeYoung && errors.Is(e.Err, nodeset.ErrEvicted):
		return slog.LevelWarn, "redlock: node has evicted keys, and does not vote for a while"
	case e.NodeState == NodeYoung:
		return slog.LevelInfo, "redlock: node does not vote yet"
	default:
		return slog.LevelWarn, "redlock: node does not vote"
	}
}

// An eventLog is the Observer that writes to Config.Logger.
type eventLog struct {
	logger *slog.Logger
	quotas map[string]quota // by message
}

type quota struct {
	since            time.Time
	used, suppressed int
}

func (l *eventLog) Observe(e Event) {
	level, message := logLine(e)
	suppressed, ok := l.admit(message, e.Time)
	if !ok {
		return
	}
	ctx := e.Context
	var attrs []slog.Attr
	switch e.Kind {
	case EventNodeChanged:
		ctx = context.Background()
		attrs = append(attrs, slog.String("node", e.Node), slog.String("state", string(e.NodeState)))
	case "":
		ctx = context.Background()
	case EventWaiting:
		attrs = append(attrs, slog.String("name", e.Names[0]))
	default:
		attrs = append(attrs, slog.String("name", e.Names[0]), slog.Int64("token", e.Token), slog.Duration("held", e.Duration))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", e.Err.Error()))
	}
	if suppressed += e.Dropped; suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", suppressed))
	}
	l.logger.LogAttrs(ctx, level, message, attrs...)
}

// admit reports whether message may be logged, and how often it was not since it last was.
func (l *eventLog) admit(message string, now time.Time) (suppressed int, ok bool) {
	if l.quotas == nil {
		l.quotas = map[string]quota{}
	}
	q := l.quotas[message]
	if now.Sub(q.since) >= time.Second {
		q.since, q.used = now, 0
	}
	if ok = q.used < linesPerSecond; ok {
		suppressed, q.suppressed, q.used = q.suppressed, 0, q.used+1
	} else {
		q.suppressed++
	}
	l.quotas[message] = q
	return suppressed, ok
}
