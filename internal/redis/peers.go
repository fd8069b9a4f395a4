package redis

import (
	"slices"
	"sync"
)

// maxPeers bounds how many servers of one node are remembered beside those in its URL.
const maxPeers = 32

// peers are the servers that can say where a node's master is.
type peers struct {
	// listed come from the URL, and are never forgotten.
	listed []string

	mu     sync.Mutex
	learnt []string // the latest first
	failed []string // the latest last; each is also in listed or learnt
}

// learn remembers targets, in preference to those that were learnt before.
func (p *peers) learn(targets ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.learnt = slices.Concat(targets, without(p.learnt, targets))
	p.learnt = p.learnt[:min(len(p.learnt), maxPeers)]
	p.failed = slices.DeleteFunc(p.failed, func(target string) bool {
		return !slices.Contains(p.listed, target) && !slices.Contains(p.learnt, target)
	})
}

// blame makes target the last one to be asked.
func (p *peers) blame(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.listed, target) || slices.Contains(p.learnt, target) {
		p.failed = append(without(p.failed, []string{target}), target)
	}
}

// all returns each server once, in the order in which to ask them.
func (p *peers) all() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append(without(slices.Concat(p.listed, without(p.learnt, p.listed)), p.failed), p.failed...)
}

func without(targets, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return slices.Contains(unwanted, target) })
}
