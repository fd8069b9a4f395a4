package main

import (
	"cmp"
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
	rate       = metric{"lock+unlock a second", true}
	ofHealthy  = metric{"% of the healthy rate", true}
	p99Wait    = metric{name: "p99 wait, ms"}
	medianPass = metric{name: "median, ms"}
	clientCPU  = metric{name: "client CPU, s"}
	renewalCPU = metric{name: "client CPU a renewal, µs"}
	lockSize   = metric{name: "bytes a lock"}
	lost       = metric{name: "locks lost"}
	growth     = metric{name: "memory growth, MB"}
	listTime   = metric{name: "time, s"}
)

// readings are the result of one run.
type readings map[metric]float64

// A figure is one line of the table: a metric and, perhaps, a target for the verdicts.
type figure struct {
	metric metric
	basis  basis
	bar    float64
	row    string // for againstRow
}

// A basis says what a figure's bar is measured from.
type basis int

const (
	noTarget basis = iota
	absolute
	againstPeer // The peer is then chosen for this figure.
	againstRow
)

func shown(m metric) figure { return figure{metric: m} }

// better is a target of being factor times as good as the peer.
func better(m metric, factor float64) figure {
	return figure{metric: m, basis: againstPeer, bar: factor}
}

// within is a target that holds whatever the peer does.
func within(m metric, limit float64) figure { return figure{metric: m, basis: absolute, bar: limit} }

// shareOf is a target of keeping that share of our own figure on an earlier row.
func shareOf(row string, m metric, share float64) figure {
	return figure{metric: m, basis: againstRow, bar: share, row: row}
}

// advantage is how many times as good value is as other.
func (m metric) advantage(value, other float64) float64 {
	if m.moreIsBetter {
		return value / other
	}
	return other / value
}

func (m metric) reaches(value, goal float64) bool {
	return value == goal || value > goal == m.moreIsBetter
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
