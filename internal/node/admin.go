package node

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/drift"
)

// operate runs work on the operator's connection, which is opened on first use so
// that a long scan never holds up a renewal.
func (r *Redis) operate(ctx context.Context, work func(*conn) error) error {
	var c *conn
	select {
	case c = <-r.admin:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { r.admin <- c }()
	for {
		var err error
		reused := c != nil
		if !reused {
			c, err = r.open(ctx)
		}
		if err == nil {
			stop := context.AfterFunc(ctx, c.interrupt)
			if err = work(c); stop() && !broken(err) {
				return err
			}
			c.Close()
			c = nil
		}
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// An idle connection may have been reset long ago.
		if !reused || !broken(err) || errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

// Close closes the operator's connection, once the call that is using it returns.
func (r *Redis) Close() {
	if c := <-r.admin; c != nil {
		c.Close()
	}
	r.admin <- nil
}

func (c *conn) command(args ...string) (reader, error) {
	reply, err := c.eval(adminScript, args)
	return newReader(reply), err
}

// Init makes the node vote at once (P3), and returns its server.
func (r *Redis) Init(ctx context.Context) (server uint64, err error) {
	err = r.operate(ctx, func(c *conn) error {
		in, err := c.command("identity")
		if err != nil {
			return err
		}
		identity := in.text()
		server = serverOf(identity)
		guard, _ := r.policy.guardArgs()
		_, err = c.command("init", identity, guard, strconv.FormatBool(r.policy.AllowEviction))
		return err
	})
	return server, err
}

// Revoke puts a tombstone at key (P14), and returns the node's server.
func (r *Redis) Revoke(ctx context.Context, key string) (server uint64, err error) {
	guard, votingAge := r.policy.guardArgs()
	ttl := strconv.FormatInt(drift.Milliseconds(drift.Outlast(r.policy.Guard)), 10)
	err = r.operate(ctx, func(c *conn) error {
		in, err := c.command("revoke", key, guard, votingAge, ttl)
		server = serverOf(in.text())
		return err
	})
	return server, err
}

// A Report is what a server says of itself, as far as it got.
type Report struct {
	Stamp
	Latency, ClockOffset                    time.Duration
	Version, Role, Identity, EvictionPolicy string
	MaxMemory                               int64
	MissingRights                           []string
}

// Check examines the server, with a scratch key that starts with prefix. Its error
// is why the node cannot grant locks.
func (r *Redis) Check(ctx context.Context, prefix string) (report Report, err error) {
	err = r.operate(ctx, func(c *conn) error {
		report = Report{}
		if err := c.describe(&report); err != nil {
			return err
		}
		c.encoder.learn("")
		sent := time.Now()
		stamp, err := c.Run(nil, nil)
		if err != nil {
			return err
		}
		report.Stamp, report.ClockOffset = stamp, stamp.Clock.Sub(sent)-time.Since(sent)/2
		return c.checkRights(&report, prefix+Reserved+rand.Text())
	})
	return report, err
}

func (c *conn) describe(report *Report) error {
	sent := time.Now()
	reply, err := c.do(c.client.B().Info().Build())
	if err != nil {
		return err
	}
	report.Latency = time.Since(sent)
	text, err := reply.ToString()
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	report.Version, report.Role = info["redis_version"], info["role"]
	if version := info["valkey_version"]; version != "" {
		report.Version = "valkey " + version
	}
	report.Identity, report.EvictionPolicy = info["run_id"], info["maxmemory_policy"]
	report.MaxMemory, _ = strconv.ParseInt(info["maxmemory"], 10, 64)
	return err
}

func (c *conn) checkRights(report *Report, scratch string) error {
	in, err := c.command("rights", scratch)
	for in.more() {
		command, refusal := in.text(), c.refusal(in.text())
		if Permanent(refusal) && !slices.Contains(report.MissingRights, command) {
			report.MissingRights = append(report.MissingRights, command)
		}
		// Without PUBLISH waiters poll; without anything else locks fail.
		if err == nil && command != "publish" {
			err = refusal
		}
	}
	return err
}
