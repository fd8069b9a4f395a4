package link

import "time"

// Group is one client's links, in the order of the nodes. Slice it to aim at
// some of them: links[:3].Cut().
type Group []*Link

// OpenAll opens a link to each target.
func OpenAll(targets []string) (Group, error) {
	var group Group
	for _, target := range targets {
		l, err := Open(target)
		if err != nil {
			group.Close()
			return nil, err
		}
		group = append(group, l)
	}
	return group, nil
}

// Addrs returns the addresses that the client should use.
func (g Group) Addrs() []string {
	addrs := make([]string, len(g))
	for i, l := range g {
		addrs[i] = l.Addr()
	}
	return addrs
}

// Cut calls [Link.Cut] on each link.
func (g Group) Cut() { g.each((*Link).Cut) }

// Reset calls [Link.Reset] on each link.
func (g Group) Reset() { g.each((*Link).Reset) }

// Refuse calls [Link.Refuse] on each link.
func (g Group) Refuse() { g.each((*Link).Refuse) }

// DropReplies calls [Link.DropReplies] on each link.
func (g Group) DropReplies() { g.each((*Link).DropReplies) }

// Delay calls [Link.Delay] on each link.
func (g Group) Delay(requests, replies time.Duration) {
	g.each(func(l *Link) { l.Delay(requests, replies) })
}

// Jitter calls [Link.Jitter] on each link.
func (g Group) Jitter(limit time.Duration) {
	g.each(func(l *Link) { l.Jitter(limit) })
}

// Heal calls [Link.Heal] on each link.
func (g Group) Heal() { g.each((*Link).Heal) }

// Close calls [Link.Close] on each link.
func (g Group) Close() { g.each((*Link).Close) }

func (g Group) each(do func(*Link)) {
	for _, l := range g {
		do(l)
	}
}
