// Command audit drives one of Quorumlock's peers for `redlock-chaos audit --exec`,
// in the JSON lines of docs/chaos.md. `make audit` builds it as bin/peer.
//
//	peer redsync | redislock | rueidislock
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// peer is a lock library, used as its own documentation advises.
type peer struct {
	hello
	module  string
	connect func(nodes []string, ttl time.Duration) (locker, error)
}

type hello struct {
	Name     string   `json:"name"`
	Version  string   `json:"version"`
	Settings string   `json:"settings"`
	Topology string   `json:"topology"`
	Has      []string `json:"has"`
}

// locker tries for a lock for a short while. The lock is renewed until keep ends.
type locker func(keep context.Context, names []string) (held, error)

type held interface {
	// check returns an error once the lease is over, and else the time left, or 0 if that is unknown.
	check() (time.Duration, error)
	unlock() error
}

var peers = map[string]peer{"redsync": redsyncPeer, "redislock": redislockPeer, "rueidislock": rueidislockPeer}

func main() {
	log.SetFlags(0)
	logging.Disable() // go-redis would report each dead node.
	if len(os.Args) != 2 || peers[os.Args[1]].connect == nil {
		log.Fatalf("name one of %v", slices.Sorted(maps.Keys(peers)))
	}
	if err := peers[os.Args[1]].serve(os.Stdin, os.Stdout); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

type order struct {
	Op           string
	Nodes, Names []string
	TTL          int64 `json:"ttl_ms"`
	MaxHold      int64 `json:"max_hold_ms"`
}

type answer struct {
	OK    bool    `json:"ok"`
	Error string  `json:"error,omitempty"`
	Valid float64 `json:"valid_ms,omitempty"`
}

func (p peer) serve(input io.Reader, output io.Writer) error {
	orders, answers := json.NewDecoder(input), json.NewEncoder(output)
	p.Version = versionOf(p.module)
	if err := answers.Encode(p.hello); err != nil {
		return err
	}
	s := session{peer: p}
	for {
		var o order
		if err := orders.Decode(&o); err != nil {
			return err
		}
		left, err := s.obey(o)
		a := answer{OK: err == nil, Valid: left.Seconds() * 1000}
		if err != nil {
			a.Error = err.Error()
		}
		if err := answers.Encode(a); err != nil {
			return err
		}
	}
}

// session is a peer's connection, and the one lock that it may hold.
type session struct {
	peer
	lock         locker
	held         held
	stopRenewing context.CancelFunc
}

func (s *session) obey(o order) (left time.Duration, err error) {
	switch o.Op {
	case "connect":
		s.lock, err = s.connect(o.Nodes, time.Duration(o.TTL)*time.Millisecond)
	case "lock":
		keep, stop := context.WithCancel(context.Background())
		s.stopRenewing = stop
		if s.held, err = s.lock(keep, o.Names); err != nil {
			stop()
		} else if o.MaxHold > 0 {
			time.AfterFunc(time.Duration(o.MaxHold)*time.Millisecond, stop)
		}
	case "check":
		return s.held.check()
	case "unlock":
		s.stopRenewing()
		err = s.held.unlock()
	default:
		err = fmt.Errorf("there is no order %q", o.Op)
	}
	return 0, err
}

func versionOf(module string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range info.Deps {
			if dependency.Path == module {
				return dependency.Version
			}
		}
	}
	return ""
}
