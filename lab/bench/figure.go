package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// A metric is something that a workload measures.
type metric struct {
	name         string
	moreIsBetter bool
}

var (
	rate        = metric{"lock+unlock a second", true}
	ofHealthy   = metric{"% of the healthy rate", true}
	p99Wait     = metric{name: "p99 wait, ms"}
	longestWait = metric{name: "longest wait, ms"}
	medianPass  = metric{name: "median, ms"}
	clientCPU   = metric{name: "client CPU, s"}
	renewalCPU  = metric{name: "client CPU a renewal, µs"}
	lockSize    = metric{name: "bytes a lock"}
	lost        = metric{name: "locks lost"}
	growth      = metric{name: "memory growth, MB"}
	listTime    = metric{name: "time, s"}
)

// readings are the result of one run.
type readings map[metric]float64

// A figure is one line of the table: a metric and, perhaps, its target.
type figure struct {
	metric metric
	target string
	met    func(ours, peer float64) bool
	// relative means that the target depends on the peer, which is therefore chosen for it.
	relative bool
}

func shown(m metric) figure {
	return figure{metric: m}
}

// times is a target of factor times the peer's figure, or better.
func times(m metric, factor float64) figure {
	return figure{m, fmt.Sprintf("%s %vx", m.bound(), factor), func(ours, peer float64) bool { return m.reaches(ours, factor*peer) }, true}
}

// within is a target that holds whatever the peer does.
func within(m metric, limit float64) figure {
	return figure{m, fmt.Sprintf("%s %v", m.bound(), limit), func(ours, _ float64) bool { return m.reaches(ours, limit) }, false}
}

func (m metric) reaches(value, goal float64) bool {
	return value == goal || value > goal == m.moreIsBetter
}

func (m metric) bound() string {
	if m.moreIsBetter {
		return "≥"
	}
	return "≤"
}

// quantile sorts values and returns the one of nearest rank, or zero if there is none.
func quantile[T cmp.Ordered](values []T, q float64) (value T) {
	if len(values) == 0 {
		return value
	}
	slices.Sort(values)
	return values[int(math.Ceil(q*float64(len(values))))-1]
}

func milliseconds(d time.Duration) float64 {
	return d.Seconds() * 1000
}
