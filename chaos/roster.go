package chaos

// The faults that change which nodes a client or the lock has.

import (
	"context"
	"errors"

	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/link"
)

// members returns the nodes that the lock starts with.
func (s *Stage) members() []int {
	members := make([]int, len(s.Nodes())-s.config.Spares)
	for i := range members {
		members[i] = i
	}
	return members
}

func pick(addrs []string, nodes []int) (picked []string) {
	for _, i := range nodes {
		picked = append(picked, addrs[i])
	}
	return picked
}

func relist(b *blow) error { return b.client.restartWith(b.Nodes) }
func unlist(b *blow) error { return b.client.restartWith(b.stage.members()) }

// restartWith gives the client another list. One that has crashed has it when it is revived.
func (c *Client) restartWith(list []int) error {
	c.mu.Lock()
	c.list = list
	c.mu.Unlock()
	if c.life().isDead() {
		return nil
	}
	c.stop(history.Crashed)
	return c.start()
}

func split(b *blow) error {
	s := b.stage
	if !s.config.Replica || len(b.Nodes) != 1 || b.Nodes[0] != 0 {
		return errors.New("only node 0 can be split, on a stage that gives it a replica")
	}
	replica := s.Nodes()[len(s.Nodes())-1]
	if _, err := replica.Do(s.ctx, "REPLICAOF", "NO", "ONE"); err != nil {
		return err
	}
	return onLinks(func(l *link.Link) { l.Redirect(replica.Addr()) })(b)
}

func unsplit(b *blow) error {
	return onLinks(func(l *link.Link) { l.Redirect(b.stage.Nodes()[0].Addr()) })(b)
}

func grow(b *blow) error   { return b.resize(b.Nodes) }
func shrink(b *blow) error { return b.resize(b.stage.members()) }

// resize is an operator's call, which other faults may rightly make fail.
func (b *blow) resize(to []int) error {
	s := b.stage
	if s.config.Resize == nil {
		return errors.New("this stage's lock cannot be resized")
	}
	ctx, cancel := context.WithTimeout(s.ctx, 2*s.TTL())
	defer cancel()
	if err := s.config.Resize(ctx, s.nodes.Addrs(), pick(s.nodes.Addrs(), to)); err != nil {
		b.refusal.Store(new(err.Error()))
	}
	return nil
}
