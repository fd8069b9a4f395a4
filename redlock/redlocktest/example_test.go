package redlocktest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

// export is the code under test. It must stop writing when its lease ends.
func export(lease *redlock.Lease, rows []string, write func(token int64, row string)) error {
	for _, row := range rows {
		if err := lease.Err(); err != nil {
			return err
		}
		write(lease.Token(), row)
	}
	return nil
}

// Code that takes a *Lease needs no mock. Give it a real one, and lose that at the
// moment of your choice.
func Example_lease() {
	nodes := redlocktest.NewCluster() // in a test: redlocktest.Start(t)
	defer nodes.Close()
	lease, err := nodes.Client().Lock(context.Background(), "export")
	if err != nil {
		log.Panic(err)
	}

	err = export(lease, []string{"first", "second", "third"}, func(_ int64, row string) {
		if fmt.Println("wrote", row); row == "second" {
			nodes.Lose(lease)
		}
	})
	fmt.Println("stopped for the loss:", errors.Is(err, redlock.ErrLost))
	// Output:
	// wrote first
	// wrote second
	// stopped for the loss: true
}
