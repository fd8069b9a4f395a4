package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/quorumlock/quorumlock/internal/node"
)

const (
	// defaultTag is part of the stored format: clients with another tag do not see these locks.
	defaultTag = "redlock"
	// maxMembersTried and maxRedirects bound one search for a master. The next search
	// starts with other members.
	maxMembersTried, maxRedirects = 3, 3
)

var errRedirects = errors.New("the members of its cluster disagree on who serves the hash slot")

// findDirectly connects to the listed server or, if that is a member of a cluster, to the
// master of the tag's slot. Any member that it has ever heard of may lead there.
func (s *Server) findDirectly(ctx context.Context) (m *master, err error) {
	targets := s.peers.all()
	for _, target := range targets[:min(len(targets), maxMembersTried)] {
		var c *conn
		if c, err = open(ctx, s.address.at(target)); err == nil {
			if m, err = s.findFrom(ctx, c, len(targets) > 1); err == nil {
				return m, nil
			}
		}
		s.peers.blame(target)
	}
	return nil, err
}

// findFrom closes c unless that is the connection to the master.
func (s *Server) findFrom(ctx context.Context, c *conn, wantCluster bool) (*master, error) {
	// A server that takes no HELLO is a proxy, and would hang up on INFO too.
	if c.noHello && !wantCluster {
		return &master{conn: c, dialect: Dialect{Tag: s.address.tag}}, nil
	}
	mode, err := c.mode(ctx)
	switch {
	case err != nil:
	case mode == "sentinel":
		err = new(sentinel)
	case mode == "cluster":
		return s.followRedirects(ctx, c)
	case wantCluster:
		// Servers that know nothing of each other must never take turns as one node.
		err = new(permanent(c.address.target+" is not a member of a cluster", "add master_set=NAME for Sentinels, or list independent masters as separate nodes"))
	default:
		return &master{conn: c, dialect: Dialect{Tag: s.address.tag}}, nil
	}
	c.Close()
	return nil, err
}

// mode returns "standalone", "cluster" or "sentinel", or "" if the server does not say.
func (c *conn) mode(ctx context.Context) (string, error) {
	defer context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })()
	info, err := c.describe()
	if mode := cmp.Or(info["redis_mode"], info["server_mode"]); mode != "" || err != nil {
		return mode, err
	}
	// INFO may be forbidden, and only a member of a cluster knows its own id.
	if _, err := c.ask("CLUSTER", "MYID"); err == nil {
		return "cluster", nil
	}
	return "", nil
}

// followRedirects follows MOVED, and never ASK. The target of a migration may have the
// marker already, and not yet the locks.
func (s *Server) followRedirects(ctx context.Context, c *conn) (*master, error) {
	dialect := Dialect{Tag: cmp.Or(s.address.tag, defaultTag)}
	for range maxRedirects {
		next, err := s.askForSlot(ctx, c, dialect)
		if next == "" && err == nil {
			return &master{conn: c, dialect: dialect}, nil
		}
		if c.Close(); err != nil {
			return nil, err
		}
		s.peers.learn(next)
		if c, err = open(ctx, s.address.at(next)); err != nil {
			return nil, fmt.Errorf("its master %s: %w", next, err)
		}
	}
	c.Close()
	return nil, errRedirects
}

// askForSlot returns the member that c's server redirects to, or "" if it serves the slot.
func (s *Server) askForSlot(ctx context.Context, c *conn, dialect Dialect) (string, error) {
	defer context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })()
	s.learnMembers(c)
	_, err := c.Eval(newScript("return 0", dialect.namespace()+node.Reserved+"node"), nil)
	text, _ := errors.AsType[ServerError](err)
	if words := strings.Fields(string(text)); len(words) == 3 && words[0] == "MOVED" {
		colon := strings.LastIndexByte(words[2], ':')
		return c.announced(words[2][:max(colon, 0)], words[2][colon+1:]), nil
	}
	// The calls that follow report any other refusal, and show when it has ended.
	if err = s.explain(err); node.Broken(err) {
		return "", err
	}
	return "", nil
}

// learnMembers is content with a refusal. Redirects then show some of the members.
func (s *Server) learnMembers(c *conn) {
	reply, err := c.ask("CLUSTER", "SLOTS")
	if err != nil {
		return
	}
	var members []string
	for _, slots := range valueOf(&reply).List {
		// A range is its first and last slot, and then a list for each of its servers.
		for _, member := range slots.List {
			if len(member.List) < 2 {
				continue
			}
			target := c.announced(member.List[0].Text, strconv.FormatInt(member.List[1].Number, 10))
			if !slices.Contains(members, target) {
				members = append(members, target)
			}
		}
	}
	s.peers.learn(members...)
}

// announced spells an address that c's server has given. No host means the server's own.
func (c *conn) announced(host, port string) string {
	return net.JoinHostPort(cmp.Or(strings.Trim(host, "[]"), hostOf(c.address.target)), port)
}
