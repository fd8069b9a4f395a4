// Command stock is the demo: worker processes sell stock under a quorum lock
// while two of its five nodes are killed, and nothing is oversold.
//
// It starts its own Redis processes and removes them. The locking is in worker.go.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

const (
	items   = 200
	workers = 4
)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if len(os.Args) > 2 && os.Args[1] == "worker" {
		err = work(ctx, os.Args[2], os.Args[3:])
	} else {
		err = demo(ctx)
	}
	if ctx.Err() != nil {
		os.Exit(130)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func demo(ctx context.Context) error {
	servers, err := cluster.Start(ctx, 6, cluster.Config{})
	if err != nil {
		return err
	}
	defer servers.Close()
	nodes, store := servers.Addrs()[:5], servers.Nodes[5]
	if err := initialise(ctx, nodes); err != nil {
		return err
	}
	if _, err := store.Do(ctx, "SET", stockKey, strconv.Itoa(items)); err != nil {
		return err
	}
	fmt.Printf("Five Redis nodes hold the lock: %s\n", strings.Join(nodes, " "))
	fmt.Printf("A sixth holds a stock of %d. %d processes sell it, each by reading, waiting and writing.\n\n", items, workers)

	till := &till{victims: servers.Nodes[:2]}
	selling, sellingCtx := errgroup.WithContext(ctx)
	for worker := range workers {
		selling.Go(func() error {
			return runWorker(sellingCtx, store.Addr(), nodes, func() error { return till.ring(worker) })
		})
	}
	if err := selling.Wait(); err != nil {
		return err
	}
	left, err := store.Do(ctx, "GET", stockKey)
	if err != nil {
		return err
	}
	if till.total != items || left.Int != 0 {
		return fmt.Errorf("the lock failed: %d sales from a stock of %d, with %d left", till.total, items, left.Int)
	}
	fmt.Printf("\n%d sales from a stock of %d, with %d left: nothing was oversold.\n", till.total, items, left.Int)
	return nil
}

// initialise lets nodes that we have just made vote at once, as `redlock init` does.
func initialise(ctx context.Context, nodes []string) error {
	client, err := redlock.New(redlock.Config{Nodes: nodes, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Init(ctx)
}

// runWorker runs a worker process to its end, and calls sold for each line that it prints.
func runWorker(ctx context.Context, store string, nodes []string, sold func() error) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program, append([]string{"worker", store}, nodes...)...)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	sales, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for lines := bufio.NewScanner(sales); lines.Scan(); {
		if err := sold(); err != nil {
			return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
		}
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("a worker failed: %w\n%s", err, &complaints)
	}
	return nil
}

// till counts the sales that workers report, and kills nodes halfway.
type till struct {
	victims []*cluster.Node

	mu       sync.Mutex
	total    int
	byWorker [workers]int
}

func (t *till) ring(worker int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total++
	t.byWorker[worker]++
	if t.total%(items/8) == 0 {
		fmt.Printf("  %3d sold, by worker: %3d\n", t.total, t.byWorker)
	}
	if t.total != items/2 {
		return nil
	}
	for _, node := range t.victims {
		if err := node.Kill(); err != nil {
			return err
		}
		fmt.Printf("      kill -9 %s\n", node)
	}
	return nil
}
