package redlock

import (
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/nodeset"
	"github.com/quorumlock/quorumlock/quorum"
	"github.com/quorumlock/quorumlock/renewal"
)

// maxBundle is how many leases share one round of renewal.
const maxBundle = 128

// bundles collects the routine renewals of locks that every node has, so that those with
// equal terms are sent and counted as one. It belongs to the watchdog's goroutine.
type bundles struct {
	open map[node.Terms]*bundle
}

// A bundle is one round for several leases. If anything but success comes of it, each
// of them is renewed by itself, which finds out what is wrong with which.
type bundle struct {
	op       node.Op
	holds    []*hold
	renewals []renewal.Round
	// won and unbundled are each set once. A late answer can unbundle a round that has been won.
	won, unbundled atomic.Bool
}

func (bs *bundles) add(h *hold, round renewal.Round) {
	op := h.op(node.Renew, round.TTL)
	b := bs.open[op.Terms]
	if b == nil {
		b = &bundle{op: op}
		bs.open[op.Terms] = b
	}
	b.holds, b.renewals = append(b.holds, h), append(b.renewals, round)
	if len(b.holds) == maxBundle {
		delete(bs.open, op.Terms)
		b.send()
	}
}

func (bs *bundles) flush() {
	for _, b := range bs.open {
		b.send()
	}
	clear(bs.open)
}

func (b *bundle) send() {
	if len(b.holds) == 1 {
		b.unbundle()
		return
	}
	claims := make([]*node.Claim, len(b.holds))
	for i, h := range b.holds {
		claims[i] = h.claim
	}
	nodes := b.holds[0].client.nodes
	b.op.Claim = node.NewBundle(claims)
	nodes.Send(nodes.All(), &nodes.NewRound(b.op, b).Op)
	// A slow node must not pile these up, so one that is unsent when the next is due is dropped.
	time.AfterFunc(min(b.renewals[0].TTL, b.holds[0].client.config.RestartGuard)/3, b.op.Claim.End)
}

// Hear implements nodeset.Listener.
func (b *bundle) Hear(round *nodeset.Round) {
	verdict, loss := round.Result().Verdict, round.Loss()
	if loss.Missed != 0 {
		for _, h := range b.holds {
			h.noteMissed(loss.Missed)
		}
	}
	if verdict == quorum.Won && !b.won.Swap(true) {
		for _, renewal := range b.renewals {
			_ = renewal.Won()
		}
	}
	if verdict == quorum.Lost || loss.Gone {
		b.unbundle()
	}
}

func (b *bundle) unbundle() {
	if !b.unbundled.Swap(true) {
		for i, h := range b.holds {
			h.confirm(b.renewals[i], nil)
		}
	}
}
