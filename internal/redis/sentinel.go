package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
)

// A naming is a master, and the epoch of the failover that made it one. A Sentinel
// never returns to a naming that it has left.
type naming struct {
	target string
	epoch  uint64
}

// A statement is what one Sentinel last said, or why it said nothing.
type statement struct {
	// sentinel tells a second Sentinel from a second address of the first.
	sentinel string
	naming
	// sentinels is how many it knows of, itself included.
	sentinels int
	// asked is from before the question was sent, so that no delay makes it look newer.
	asked drift.Instant
	err   error
}

// follow puts one Sentinel's statements on record until the mandate ends.
func (m *mandate) follow(target string) {
	for {
		m.record(target, statement{err: m.question(target)})
		if !node.Sleep(m.alive, askEvery, nil) {
			return
		}
	}
}

// question asks a Sentinel again and again on one connection, and returns why that ended.
func (m *mandate) question(target string) error {
	c, err := m.server.openSentinel(m.alive, target)
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(m.alive, func() { c.end(errClosed) })()
	id, err := c.sentinelID()
	if err != nil {
		return err
	}
	for asked := 0; ; asked++ {
		said, err := c.askAbout(m.server.address.masterSet)
		if err != nil {
			return err
		}
		if asked%discoverEvery == 0 {
			m.server.peers.learn(c.otherSentinels(m.server.address.masterSet)...)
		}
		said.sentinel = id
		if m.record(target, said); !node.Sleep(m.alive, askEvery, nil) {
			return errClosed
		}
	}
}

// openSentinel logs in as the URL says. If that is silent and the Sentinel wants a
// password, it tries the master's, which is often the same.
func (s *Server) openSentinel(ctx context.Context, target string) (*conn, error) {
	asMaster := s.address.at(target)
	asMaster.database = 0
	own := asMaster
	own.Login, own.Credentials = s.address.sentinelLogin, nil
	small := func(options *rueidis.ClientOption) {
		options.RingScaleEachConn, options.ReadBufferEachConn, options.WriteBufferEachConn = 2, 4<<10, 4<<10
	}
	c, err := open(ctx, own, small)
	if node.Permanent(err) && own.Login == (Login{}) && (asMaster.Password != "" || asMaster.Credentials != nil) {
		c, err = open(ctx, asMaster, small)
	}
	if refusal, ok := errors.AsType[*node.RefusedError](err); ok && strings.Contains(refusal.Cause, "password") {
		refusal.Cure = "give the Sentinels' own as sentinel_password in the URL"
	}
	return c, err
}

func (c *conn) sentinelID() (string, error) {
	if reply, err := c.ask("SENTINEL", "MYID"); err == nil {
		return reply.ToString()
	}
	// MYID came with Redis 6.2.
	info, err := c.describe()
	if err == nil && info["run_id"] == "" {
		err = new(permanent("it does not say who it is", "grant the user +sentinel|myid"))
	}
	return info["run_id"], err
}

func (c *conn) askAbout(masterSet string) (statement, error) {
	asked := drift.Now()
	reply, err := c.ask("SENTINEL", "MASTER", masterSet)
	if text, refused := errors.AsType[ServerError](err); refused {
		return statement{}, explainSentinel(text)
	} else if err != nil {
		return statement{}, err
	}
	fields, errFields := reply.AsStrMap()
	epoch, errEpoch := strconv.ParseUint(fields["config-epoch"], 10, 64)
	others, errOthers := strconv.ParseUint(fields["num-other-sentinels"], 10, 16)
	if err := cmp.Or(errFields, errEpoch, errOthers); err != nil {
		return statement{}, fmt.Errorf("its description of the master is not valid: %w", err)
	}
	return statement{naming: naming{c.announced(fields["ip"], fields["port"]), epoch}, sentinels: 1 + int(others), asked: asked}, nil
}

// otherSentinels is content with a failure. The Sentinels that are not found still count
// towards the number of which a majority is needed.
func (c *conn) otherSentinels(masterSet string) (targets []string) {
	reply, _ := c.ask("SENTINEL", "SENTINELS", masterSet)
	others, _ := reply.ToArray()
	for _, other := range others {
		if fields, err := other.AsStrMap(); err == nil {
			targets = append(targets, c.announced(fields["ip"], fields["port"]))
		}
	}
	return targets
}

func explainSentinel(text ServerError) error {
	switch {
	case strings.Contains(string(text), "No such master"):
		return new(permanent("it knows no master of that name", "correct master_set"))
	case strings.Contains(string(text), "unknown command"):
		return new(permanent("it is not a Sentinel", "list the Sentinels, or leave master_set out"))
	}
	refusal, _ := known(text)
	refusal.Cause = cmp.Or(refusal.Cause, string(text))
	return &refusal
}
