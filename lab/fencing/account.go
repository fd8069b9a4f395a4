package main

import (
	"context"
	_ "embed"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/quorumlock/quorumlock/redlock"
)

var (
	//go:embed schema.sql
	schemaSQL string
	//go:embed stamp.sql
	stampSQL string
	//go:embed write.sql
	writeSQL string
)

var errStale = errors.New("refused: a later holder has stamped the account")

// A database is a connection, a pool or a transaction.
type database interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// deposit adds amount to an account, and returns the new balance.
func deposit(ctx context.Context, locks *redlock.Client, db database, id string, amount int64) (balance int64, err error) {
	err = locks.Do(ctx, "account:"+id, func(ctx context.Context, lease *redlock.Lease) error {
		before, err := stamp(ctx, db, id, lease.Token())
		if err != nil {
			return err
		}
		balance = before + amount // the work, during which the process may be paused
		return write(ctx, db, id, lease.Token(), balance)
	})
	return balance, err
}

// stamp shuts out every earlier holder, and returns the balance as they left it.
func stamp(ctx context.Context, db database, id string, token int64) (balance int64, err error) {
	err = db.QueryRow(ctx, stampSQL, id, token).Scan(&balance)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, errStale
	}
	return balance, err
}

// write sets the balance if the account still has this token's stamp.
func write(ctx context.Context, db database, id string, token, balance int64) error {
	tag, err := db.Exec(ctx, writeSQL, id, token, balance)
	if err == nil && tag.RowsAffected() == 0 {
		return errStale
	}
	return err
}
