package redis

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/drift"
	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/roster"
)

// copyPage is how many buckets or entries one call copies to or from a node.
const copyPage = 256

// Look implements node.Conn.
func (s *session) Look() (stamp node.Stamp, uptime time.Duration, err error) {
	stamp, err = s.command(func(in *reader, _ node.Stamp) { uptime = time.Duration(in.number()) * time.Second }, "look")
	return stamp, uptime, err
}

// Volunteer implements node.Conn.
func (s *session) Volunteer(client string, d time.Duration) (stamp node.Stamp, chosen bool, err error) {
	ttl := strconv.FormatInt(drift.Milliseconds(d), 10)
	stamp, err = s.command(func(in *reader, _ node.Stamp) { chosen = in.flag() }, "volunteer", client, ttl)
	return stamp, chosen, err
}

// Propose implements node.Conn.
func (s *session) Propose(id string, r roster.Roster) (node.Stamp, error) {
	return s.command(ignore, "propose", id, string(r.Number), encodeRoster(r))
}

// Commit implements node.Conn.
func (s *session) Commit(id string, r roster.Roster, floor int64) (node.Stamp, error) {
	return s.command(ignore, "commit", id, string(r.Number), encodeRoster(r), strconv.FormatInt(floor, 10))
}

func encodeRoster(r roster.Roster) string {
	text, _ := json.Marshal(r) // Strings, numbers and booleans cannot fail.
	return string(text)
}

// Export implements node.Conn.
func (s *session) Export() (node.Memory, error) {
	memory := node.Memory{Fence: map[string]int64{}}
	_, err := s.command(func(in *reader, _ node.Stamp) {
		in.each(func(in *reader) {
			bucket := in.text()
			memory.Fence[bucket], _ = strconv.ParseInt(in.text(), 10, 64)
		})
	}, "fence")
	// The pages overlap by half, since entries that come or go meanwhile shift the rest.
	for skipped, more := 0, true; more && err == nil; skipped += copyPage / 2 {
		_, err = s.command(func(in *reader, stamp node.Stamp) {
			in.list(func(in *reader) { memory.Kept, more = append(memory.Kept, s.readKeys(in, stamp)...), in.flag() })
		}, "kept", strconv.Itoa(skipped), strconv.Itoa(copyPage))
	}
	return memory, err
}

// Import implements node.Conn.
func (s *session) Import(memory node.Memory, displace bool) error {
	var fence []string
	for bucket, token := range memory.Fence {
		fence = append(fence, bucket, strconv.FormatInt(token, 10))
	}
	for page := range slices.Chunk(fence, 8*copyPage) {
		if _, err := s.command(ignore, append([]string{"raise"}, page...)...); err != nil {
			return err
		}
	}
	var copies []*node.Op
	for _, stored := range memory.Kept {
		for _, e := range stored.Entries {
			copies = append(copies, &node.Op{
				Claim: &node.Claim{Owner: e.Owner, Keys: []string{stored.Key}}, Token: max(e.Token, 1),
				Kind: node.Restore, Mode: e.Mode, Permit: e.Permit, Permits: e.Permits, Label: e.Label, Holds: int32(e.Holds),
				TTL: max(drift.Milliseconds(e.TTL), 1), Age: e.Age.Milliseconds(), Keeps: true, Displaces: displace,
			})
		}
	}
	for page := range slices.Chunk(copies, copyPage) {
		answers := make([]node.Answer, len(page))
		if _, err := s.Run(page, answers, time.Time{}); err != nil {
			return err
		}
		// A key that this user may not touch is not a reason to leave the node out for good.
		for _, answer := range answers {
			if answer.Err != nil && !node.Permanent(answer.Err) {
				return answer.Err
			}
		}
	}
	return nil
}
