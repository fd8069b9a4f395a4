package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

// The examples run on nodes inside the process. A program gets its client from
// [redlock.New] instead.
func Example() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	client := nodes.Client()

	err := client.Do(context.Background(), "stock:42", func(ctx context.Context, lease *redlock.Lease) error {
		// Send the token with each write, and stop when ctx ends.
		fmt.Println("holding", lease.Names(), "with a token:", lease.Token() > 0)
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// holding [stock:42] with a token: true
	// <nil>
}

// Only the lease's context re-enters, so another goroutine never does by accident.
func Example_reentry() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	client := nodes.Client()

	err := client.Do(context.Background(), "account:7", func(ctx context.Context, outer *redlock.Lease) error {
		_, err := client.TryLock(context.Background(), "account:7")
		fmt.Println("another context is refused:", errors.Is(err, redlock.ErrLocked))

		return client.Do(ctx, "account:7", func(_ context.Context, inner *redlock.Lease) error {
			fmt.Println("this one re-enters, with the same token:", inner.Token() == outer.Token())
			return nil
		})
	})
	if err != nil {
		log.Print(err)
	}
	// Output:
	// another context is refused: true
	// this one re-enters, with the same token: true
}

func ExampleClient_TryLock() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	ctx, client, rival := context.Background(), nodes.Client(), nodes.Client()

	lease, err := client.TryLock(ctx, "report")
	if err != nil {
		log.Panic(err)
	}
	_, err = rival.TryLock(ctx, "report")
	fmt.Println("the rival is refused:", errors.Is(err, redlock.ErrLocked))
	fmt.Println("unlock:", lease.Unlock(ctx))
	// Output:
	// the rival is refused: true
	// unlock: <nil>
}

// A store that remembers the highest token refuses a holder that has lost its lock
// and does not know it yet.
func ExampleLease_Token() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	ctx := context.Background()

	var highest int64
	write := func(token int64) string {
		if token < highest {
			return "refused"
		}
		highest = token
		return "written"
	}

	stale, err := nodes.Client().Lock(ctx, "stock:42")
	if err != nil {
		log.Panic(err)
	}
	nodes.Lose(stale) // as after a long pause
	current, err := nodes.Client().Lock(ctx, "stock:42")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("current holder:", write(current.Token()))
	fmt.Println("stale holder:", write(stale.Token()))
	// Output:
	// current holder: written
	// stale holder: refused
}

func ExampleLease_Extend() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	ctx := context.Background()

	err := nodes.Client().Do(ctx, "import", func(ctx context.Context, lease *redlock.Lease) error {
		before := lease.Until()
		err := lease.Extend(ctx, 20*time.Second)
		fmt.Println("lasts longer:", lease.Until().After(before))
		return err
	}, redlock.WithFixedLease(5*time.Second))
	if err != nil {
		log.Print(err)
	}
	// Output: lasts longer: true
}

func ExampleWithShared() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	ctx, client := context.Background(), nodes.Client()

	for range 2 {
		_, err := client.TryLock(ctx, "catalogue", redlock.WithShared())
		fmt.Println("a reader gets in:", err == nil)
	}
	_, err := client.TryLock(ctx, "catalogue")
	fmt.Println("a writer is refused:", errors.Is(err, redlock.ErrLocked))
	// Output:
	// a reader gets in: true
	// a reader gets in: true
	// a writer is refused: true
}

func ExampleWithPermits() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	ctx, client := context.Background(), nodes.Client()

	var inUse [2]bool
	for range 3 {
		lease, err := client.TryLock(ctx, "encoders", redlock.WithPermits(len(inUse)))
		if err != nil {
			fmt.Println("the third is refused:", errors.Is(err, redlock.ErrLocked))
			break
		}
		inUse[lease.Permit()] = true
	}
	fmt.Println("permits in use:", inUse)
	// Output:
	// the third is refused: true
	// permits in use: [true true]
}

func ExampleClient_LockAll() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	ctx, client := context.Background(), nodes.Client()

	// A transfer in the other direction cannot deadlock with this one.
	lease, err := client.LockAll(ctx, []string{"account:9", "account:7"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(lease.Names())
	fmt.Println("unlock:", lease.Unlock(ctx))
	// Output:
	// [account:7 account:9]
	// unlock: <nil>
}

func ExampleClient_Lead() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	candidate, follower := nodes.Client(), nodes.Client()

	err := candidate.Lead(context.Background(), "scheduler", func(ctx context.Context, _ *redlock.Lease) error {
		// A real leader works until ctx ends, with the lease's token as its term.
		seen, err := follower.Inspect(ctx, "scheduler")
		if seen.Held() {
			fmt.Println("the follower sees", seen.Holders[0].Label)
		}
		return err
	}, redlock.WithLabel("web-1:8080"))
	if err != nil {
		log.Print(err)
	}
	// Output: the follower sees web-1:8080
}

// A web request takes the lock, and a queue worker finishes under it.
func ExampleLease_HandOver() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	web, worker, ctx := nodes.Client(), nodes.Client(), context.Background()

	first, err := web.Lock(ctx, "payment:7")
	if err != nil {
		log.Panic(err)
	}
	ticket, err := first.HandOver(ctx, 10*time.Minute)
	if err != nil {
		log.Panic(err)
	}

	second, err := worker.Resume(ctx, ticket)
	fmt.Println(err, second.Names(), second.Token() > first.Token())
	_, err = worker.Resume(ctx, ticket)
	fmt.Println("a second delivery finds the ticket used:", errors.Is(err, redlock.ErrLost))
	// Output:
	// <nil> [payment:7] true
	// a second delivery finds the ticket used: true
}

func ExampleClient_Watch() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()
	ctx := context.Background()
	leader, err := nodes.Client().Lock(ctx, "leader", redlock.WithLabel("10.0.0.7:8080"))
	if err != nil {
		log.Panic(err)
	}

	for info, err := range nodes.Client().Watch(ctx, "leader") {
		if err != nil || !info.Held() {
			fmt.Println("no leader")
			break
		}
		fmt.Println("following", info.Holders[0].Label, "in its term:", info.Holders[0].Token == leader.Token())
		_ = leader.Unlock(ctx)
	}
	// Output:
	// following 10.0.0.7:8080 in its term: true
	// no leader
}
