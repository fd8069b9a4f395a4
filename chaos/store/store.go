// Package store is the resource that the locks protect: counts of stock, in a
// Redis of their own, with or without a check of fencing tokens.
//
// The store keeps its own journal. So the history has the true order of
// accesses, and also those whose client died before it could tell anybody.
package store

import (
	"context"
	_ "embed" // for the script
	"encoding/json"
	"fmt"
	"math"
	"net"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/quorumlock/quorumlock/chaos/history"
)

//go:embed access.lua
var accessSource string

var accessScript = rueidis.NewLuaScript(accessSource)

const journalKey = "journal"

// Config locates a store and says how it behaves.
type Config struct {
	Addr    string
	Fenced  bool  // refuse a token below the highest that the item has seen
	Initial int64 // the count of every item at first
}

// Store is a connection to a store. It is safe for concurrent use.
type Store struct {
	config Config
	client rueidis.Client
}

// Open connects to a store.
func Open(config Config) (*Store, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress:       []string{config.Addr},
		ForceSingleClient: true,
		DisableCache:      true,
		DisableRetry:      true,
		PipelineMultiplex: -1,
		Dialer:            net.Dialer{KeepAlive: -1}, // a paused client must not take the store for dead
	})
	if err != nil {
		if client != nil {
			client.Close()
		}
		return nil, fmt.Errorf("connect to the store: %w", err)
	}
	return &Store{config: config, client: client}, nil
}

// Close ends the connection.
func (s *Store) Close() { s.client.Close() }

// Do performs the access, and returns it with Refused and Value filled in.
func (s *Store) Do(ctx context.Context, access history.Access) (history.Access, error) {
	entry, err := json.Marshal(access)
	if err != nil {
		return access, err
	}
	newValue := ""
	if access.Write {
		newValue = strconv.FormatInt(access.Value, 10)
	}
	value, err := accessScript.Exec(ctx, s.client, []string{"counts", "tokens", journalKey}, []string{
		access.Item, strconv.FormatInt(access.Token, 10), newValue,
		strconv.FormatBool(s.config.Fenced), strconv.FormatInt(s.config.Initial, 10), string(entry),
	}).AsInt64()
	if rueidis.IsRedisNil(err) {
		access.Refused = true
		return access, nil
	}
	access.Value = value
	return access, err
}

// Journal returns every access in the order in which it ran, timed from start.
func (s *Store) Journal(ctx context.Context, start time.Time) ([]history.Access, error) {
	lines, err := s.client.Do(ctx, s.client.B().Lrange().Key(journalKey).Start(0).Stop(-1).Build()).AsStrSlice()
	if err != nil {
		return nil, fmt.Errorf("read the store's journal: %w", err)
	}
	return parseJournal(lines, start)
}

// Drain is [Store.Journal], but removes what it returns.
func (s *Store) Drain(ctx context.Context, start time.Time) ([]history.Access, error) {
	lines, err := s.client.Do(ctx, s.client.B().Lpop().Key(journalKey).Count(math.MaxInt32).Build()).AsStrSlice()
	if err != nil && !rueidis.IsRedisNil(err) {
		return nil, fmt.Errorf("read the store's journal: %w", err)
	}
	return parseJournal(lines, start)
}

func parseJournal(lines []string, start time.Time) ([]history.Access, error) {
	accesses := make([]history.Access, len(lines))
	for i, line := range lines {
		var entry struct {
			Seconds, Micros, Value int64
			Refused                bool
			Asked                  history.Access
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			return nil, fmt.Errorf("read the store's journal: %w", err)
		}
		access := entry.Asked
		access.At = time.Unix(entry.Seconds, entry.Micros*1000).Sub(start)
		access.Value, access.Refused = entry.Value, entry.Refused
		accesses[i] = access
	}
	return accesses, nil
}
