package nodeset

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/internal/node"
	"github.com/quorumlock/quorumlock/internal/roster"
)

// SpentPrefix starts the key of a lock that records that kept entries have been resumed
// (P17) or revoked. The rest of it is their owner.
const SpentPrefix = node.Reserved + "spent:"

// catchUp copies to the newcomers what no holder would restore there: the fence, and the
// entries that are kept (R13). One member is enough to know of an entry, since the others
// that had it may be the ones that have forgotten.
func (s *Set) catchUp(ctx context.Context, looked []node.Stamp, change roster.Change) error {
	if change.Newcomers == 0 || change.Members == 0 {
		return nil
	}
	memories, failures := gather(ctx, s, change.Members, nil, func(ctx context.Context, i int) (node.Memory, error) {
		// A long copy must not hold up renewals, nor leave a connection behind.
		conn, err := s.config.Members[i].Transport.Connect(ctx)
		if err != nil {
			return node.Memory{}, err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, conn.Close)()
		return conn.Export()
	})
	if err := errors.Join(failures...); err != nil {
		return err
	}
	memory := merge(memories)
	_, failures = s.ask(ctx, change.Newcomers, nil, func(i int, conn node.Conn) (node.Stamp, error) {
		return node.Stamp{}, conn.Import(memory, looked[i].Roster().Young())
	})
	return errors.Join(failures...)
}

func merge(memories []node.Memory) node.Memory {
	type holding struct{ key, owner string }
	merged := node.Memory{Fence: map[string]int64{}}
	seen, spent := map[holding]bool{}, map[string]bool{}
	for _, memory := range memories {
		for bucket, token := range memory.Fence {
			merged.Fence[bucket] = max(merged.Fence[bucket], token)
		}
		for _, stored := range memory.Kept {
			if heir, ok := strings.CutPrefix(stored.Key, SpentPrefix); ok {
				spent[heir] = true
			}
			if len(stored.Entries) > 0 && !seen[holding{stored.Key, stored.Entries[0].Owner}] {
				seen[holding{stored.Key, stored.Entries[0].Owner}] = true
				merged.Kept = append(merged.Kept, stored)
			}
		}
	}
	// A member that was away when a ticket was used, or a lock revoked, still has its entries.
	merged.Kept = slices.DeleteFunc(merged.Kept, func(stored node.Stored) bool { return spent[stored.Entries[0].Owner] })
	return merged
}
