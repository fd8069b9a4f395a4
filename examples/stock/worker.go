package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/quorumlock/quorumlock/redlock"
)

const (
	stockKey = "stock"
	payment  = 10 * time.Millisecond
	patience = time.Minute // also ends a worker whose parent was killed
)

// work sells until nothing is left, and prints a line for each sale.
func work(ctx context.Context, storeAddr string, nodes []string) error {
	locks, err := redlock.New(redlock.Config{Nodes: nodes})
	if err != nil {
		return err
	}
	defer locks.Close()
	store, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{storeAddr}, DisableCache: true, DisableRetry: true})
	if err != nil {
		return err
	}
	defer store.Close()

	for sold := true; sold; {
		err := locks.Do(ctx, "stock", func(ctx context.Context, _ *redlock.Lease) (err error) {
			sold, err = sellOne(ctx, store) // ctx ends if the lock is lost
			return err
		}, redlock.WithWait(patience))
		if err != nil {
			return err
		}
		time.Sleep(payment) // until the next customer
	}
	return nil
}

// sellOne is a read and a later write. Without the lock, two workers would sell the same item.
func sellOne(ctx context.Context, store rueidis.Client) (sold bool, err error) {
	left, err := store.Do(ctx, store.B().Get().Key(stockKey).Build()).AsInt64()
	if err != nil || left <= 0 {
		return false, err
	}
	time.Sleep(payment)
	if err := store.Do(ctx, store.B().Set().Key(stockKey).Value(strconv.FormatInt(left-1, 10)).Build()).Error(); err != nil {
		return false, err
	}
	fmt.Println("sold")
	return true, nil
}
