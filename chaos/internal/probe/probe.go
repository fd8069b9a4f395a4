// Package probe reads what the nodes are and what they store, past every link,
// and turns the readings into the states and keys of a history.
package probe

import (
	"context"
	_ "embed" // for the script
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/history"
)

const (
	interval = 50 * time.Millisecond
	// patience is how long a node may take to answer before it is called silent.
	patience = 150 * time.Millisecond

	maxEntries = 32  // of one node in one reading
	maxText    = 200 // bytes of a name, an owner or a label
)

//go:embed read.lua
var readScript string

// Reading is what one node said at one time.
type Reading struct {
	Role       history.Role
	Unlinked   bool
	MasterPort int           // of the node that a Sentinel names
	Ahead      time.Duration // the least by which its clock differs from ours
	Marked     bool          // it has the marker of a quorum lock
	Unseated   bool          // it is Marked, and waits for a seat in the roster
	Guard      time.Duration // left until it votes, if it is Marked and has a seat
	Took       time.Duration // from the question to the answer
	Entries    []Entry
}

// Entry is one owner of one lock on a node.
type Entry struct {
	Name, Owner, Label string
	TTL                time.Duration
	Expiry             time.Time // by the node's clock, so a late reply does not move it
}

// Pid returns the process in an owner of the form host:pid:rest, or else 0.
func (e Entry) Pid() int {
	_, rest, _ := strings.Cut(e.Owner, ":")
	digits, _, _ := strings.Cut(rest, ":")
	pid, _ := strconv.Atoi(digits) // another lock's owner has no such form
	return pid
}

// Probe reads one node.
type Probe struct {
	Node     *cluster.Node
	Sentinel bool
	// Names returns the locks that every reading must have, however many others the node stores.
	Names func() []string

	conn *cluster.Conn // nil until the node has taken one
}

// Watch reports a reading at each interval, until ctx ends.
func (p *Probe) Watch(ctx context.Context, report func(Reading)) {
	defer p.hangUp()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// One question at a time: more would only pile up in a frozen node.
		answer := make(chan Reading)
		go func() { answer <- p.read(ctx) }()
		if reading := await(answer, report); ctx.Err() == nil {
			report(reading)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func await(answer <-chan Reading, report func(Reading)) Reading {
	for wait := patience; ; wait = interval {
		select {
		case reading := <-answer:
			return reading
		case <-time.After(wait):
			report(Reading{Role: history.Silent})
		}
	}
}

func (p *Probe) read(ctx context.Context) Reading {
	// A promotion closes a node's connections, so one failure does not mean that it is down.
	for range 2 {
		if p.conn == nil {
			if p.conn, _ = p.Node.Connect(ctx); p.conn == nil {
				continue
			}
		}
		if reading, err := p.ask(); err == nil {
			return reading
		}
		p.hangUp()
	}
	return Reading{Role: history.Down}
}

func (p *Probe) hangUp() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}

func (p *Probe) ask() (Reading, error) {
	if p.Sentinel {
		return p.askSentinel()
	}
	command := []string{"EVAL", readScript, "0", strconv.Itoa(maxEntries), strconv.Itoa(maxText)}
	asked := time.Now()
	reply, err := p.conn.Do(append(command, p.Names()...)...)
	if err != nil {
		return Reading{}, err
	}
	role, link, votesFrom, entries := reply.Items[0], reply.Items[1], reply.Items[4], reply.Items[5]
	now := time.Unix(reply.Items[2].Int, reply.Items[3].Int*1000)

	reading := Reading{Role: history.Master, Unlinked: link.Text == "down", Marked: votesFrom.Text != ""}
	reading.Ahead = max(time.Until(now), 0) + min(now.Sub(asked), 0)
	if role.Text != "master" {
		reading.Role = history.Replica
	}
	reading.Took, reading.Unseated = time.Since(asked), votesFrom.Text == "unseated"
	if reading.Marked && !reading.Unseated {
		reading.Guard = max(time.UnixMicro(votesFrom.Int).Sub(now), 0)
	}
	for _, entry := range entries.Items {
		ttl := time.Duration(entry.Items[1].Int) * time.Millisecond
		reading.Entries = append(reading.Entries, Entry{
			Name: entry.Items[0].Text, Owner: entry.Items[2].Text, Label: entry.Items[3].Text, TTL: ttl, Expiry: now.Add(ttl),
		})
	}
	return reading, nil
}

func (p *Probe) askSentinel() (Reading, error) {
	reply, err := p.conn.Do("SENTINEL", "MASTER", cluster.MasterName)
	if err != nil {
		return Reading{}, err
	}
	fields := reply.Strings()
	flags := fields[slices.Index(fields, "flags")+1]
	// Clients are sent to a promoted replica before the entry above names it.
	addr, err := p.conn.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", cluster.MasterName)
	if err != nil {
		return Reading{}, err
	}
	port := addr.Items[1]
	lost := strings.Contains(flags, "s_down") && port.Text == fields[slices.Index(fields, "port")+1]
	return Reading{Role: history.Sentinel, Unlinked: lost, MasterPort: int(port.Int)}, nil
}
