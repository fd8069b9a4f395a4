package redlock

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// maxBacklog is how many events may wait for a slow observer or logger.
	maxBacklog = 1 << 16
	// drainTimeout is how long Close waits for them.
	drainTimeout = time.Second
)

// events carries events to the logger and the observer, neither of which can hold
// up the sender or the other.
type events struct {
	log      *mailbox
	observer *mailbox // nil if there is none
}

func newEvents(logger *slog.Logger, observer Observer) *events {
	e := &events{log: &mailbox{observer: &eventLog{logger: logger}}}
	if observer != nil {
		e.observer = &mailbox{observer: observer}
	}
	return e
}

// observed reports whether routine events are worth making.
func (e *events) observed() bool {
	return e.observer != nil
}

func (e *events) emit(event Event) {
	if event.Kind == "" {
		return
	}
	event.Time = time.Now()
	if _, message := logLine(event); message != "" {
		e.log.post(event)
	}
	if e.observer != nil {
		e.observer.post(event)
	}
}

// warn logs a message that is about no lock and no node.
func (e *events) warn(message string) {
	e.log.post(Event{Time: time.Now(), logged: message})
}

func (e *events) close() {
	timeout := time.Now().Add(drainTimeout)
	e.log.drain(timeout)
	if e.observer != nil {
		e.observer.drain(timeout)
	}
}

// A mailbox delivers events in order, on a goroutine that runs only while there are any.
type mailbox struct {
	observer Observer

	mu      sync.Mutex
	backlog []Event
	dropped int
	idle    chan struct{} // closed when the goroutine ends; nil if there is none
}

func (m *mailbox) post(event Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.backlog) >= maxBacklog {
		m.dropped++
		return
	}
	event.Dropped, m.dropped = m.dropped, 0
	m.backlog = append(m.backlog, event)
	if m.idle == nil {
		m.idle = make(chan struct{})
		go m.deliver()
	}
}

func (m *mailbox) deliver() {
	var batch []Event
	for {
		m.mu.Lock()
		if batch, m.backlog = m.backlog, batch[:0]; len(batch) == 0 {
			close(m.idle)
			m.idle, m.backlog = nil, nil
			m.mu.Unlock()
			return
		}
		m.mu.Unlock()
		for _, event := range batch {
			m.observer.Observe(event)
		}
	}
}

func (m *mailbox) drain(deadline time.Time) {
	m.mu.Lock()
	idle := m.idle
	m.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(time.Until(deadline)):
		}
	}
}
