// Command fencing deposits into a PostgreSQL account under a lock, in such a way
// that a holder who has lost the lock can do no harm. See docs/fencing.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/quorumlock/quorumlock/redlock"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:], os.Stdout); err != nil {
		log.Fatal("fencing: ", err)
	}
}

func run(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("fencing", flag.ExitOnError)
	nodes := flags.String("nodes", "", "the Redis nodes, separated by commas")
	url := flags.String("database", "", "the URL of a scratch PostgreSQL database, which gets a table named accounts")
	id := flags.String("account", "savings", "the account")
	amount := flags.Int64("amount", 10, "what to deposit")
	_ = flags.Parse(args) // exits on an error
	if *nodes == "" || *url == "" {
		return errors.New("give -nodes and -database; -help explains them")
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	locks, err := redlock.New(redlock.Config{Nodes: []string{*nodes}})
	if err != nil {
		return err
	}
	defer locks.Close()
	db, err := pgx.Connect(ctx, *url)
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	if _, err := db.Exec(ctx, schemaSQL); err != nil {
		return err
	}

	balance, err := deposit(ctx, locks, db, *id, *amount)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s has %d\n", *id, balance)
	return nil
}
