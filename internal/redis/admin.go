package redis

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/internal/node"
)

// command runs a command of admin.lua, and has read take its answer from the reply.
func (s *session) command(read func(*reader, node.Stamp), args ...string) (node.Stamp, error) {
	reply, err := s.Eval(s.admin, args)
	if err != nil {
		return node.Stamp{}, s.explain(err)
	}
	in := newReader(reply)
	stamp := node.Stamp{Now: in.number(), Standing: readStanding(&in)}
	read(&in, stamp)
	if err := in.err(); err != nil {
		return node.Stamp{}, err
	}
	return stamp, nil
}

// ignore reads an answer that says nothing.
func ignore(in *reader, _ node.Stamp) { in.number() }

// Revoke implements node.Conn.
func (s *session) Revoke(key string) (node.Stamp, error) {
	return s.command(ignore, "revoke", s.namespace+key)
}

// Check implements node.Conn.
func (s *session) Check(prefix string) (report node.Report, err error) {
	if err := s.describe(&report); err != nil {
		return report, err
	}
	var missing error
	sent := time.Now()
	report.Stamp, err = s.command(func(in *reader, _ node.Stamp) {
		in.each(func(in *reader) {
			command, refusal := in.text(), s.explain(ServerError(in.text()))
			if node.Permanent(refusal) && !slices.Contains(report.MissingRights, command) {
				report.MissingRights = append(report.MissingRights, command)
			}
			// Without PUBLISH waiters poll; without anything else locks fail.
			if command != "publish" {
				missing = cmp.Or(missing, refusal)
			}
		})
	}, "rights", s.namespace+prefix+node.Reserved+rand.Text())
	if err != nil {
		return report, err
	}
	report.Latency = min(report.Latency, time.Since(sent))
	report.ClockOffset = time.UnixMicro(report.Now).Sub(sent) - report.Latency/2
	if !s.policy.ReadOnly && report.Guard != s.policy.Guard {
		missing = node.OtherGuard(report.Guard, s.policy.Guard)
	}
	return report, missing
}

func (s *session) describe(report *node.Report) error {
	sent := time.Now()
	reply, err := s.Eval(s.admin, []string{"describe"})
	if err != nil {
		return s.explain(err)
	}
	report.Latency = time.Since(sent)
	info := map[string]string{}
	for line := range strings.Lines(reply.Text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	report.Version, report.Role = info["redis_version"], info["role"]
	if version := info["valkey_version"]; version != "" {
		report.Version = "valkey " + version
	}
	report.Identity, report.EvictionPolicy = cmp.Or(info["run_id"], info["master_replid"]), info["maxmemory_policy"]
	report.MaxMemory, _ = strconv.ParseInt(info["maxmemory"], 10, 64)
	return nil
}
