// Command worker takes one kind of lock again and again until its input ends, and prints
// each hold. It is built against both releases, so it uses only what the first one has.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"log"
	"os"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

type hold struct {
	Names                     []string
	Shared                    bool
	Permit                    int
	Token                     int64
	Requested, Granted, Ended time.Time
}

func main() {
	shared, permits := flag.Bool("shared", false, ""), flag.Int("permits", 0, "")
	fair, spin := flag.Bool("fair", false, ""), flag.Bool("spin", false, "")
	flag.Parse()
	var options []redlock.Option
	add := func(wanted bool, option redlock.Option) {
		if wanted {
			options = append(options, option)
		}
	}
	add(*shared, redlock.WithShared())
	add(*permits > 0, redlock.WithPermits(*permits))
	add(*fair, redlock.WithFair())
	add(*spin, redlock.WithSpin())

	guard, err := time.ParseDuration(os.Getenv("REDLOCK_RESTART_GUARD"))
	check(err)
	client, err := redlock.New(redlock.Config{Nodes: []string{os.Getenv("REDLOCK_NODES")}, RestartGuard: guard})
	check(err)
	defer client.Close()
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()

	for out := json.NewEncoder(os.Stdout); ; {
		h := hold{Names: flag.Args(), Shared: *shared, Requested: time.Now()}
		lease, err := client.LockAll(ctx, h.Names, options...)
		if ctx.Err() != nil {
			return
		}
		check(err)
		h.Granted, h.Token, h.Permit = time.Now(), lease.Token(), lease.Permit()
		time.Sleep(5 * time.Millisecond)
		h.Ended = time.Now()
		check(lease.Unlock(ctx))
		check(out.Encode(h))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
