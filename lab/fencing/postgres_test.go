//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
)

const (
	patience = time.Minute
	poll     = 20 * time.Millisecond
	// nobody runs the server when the tests run as root, which PostgreSQL refuses.
	nobody = 65534
)

// startPostgres starts a server that listens only on a unix socket, and returns its URL.
func startPostgres(t *testing.T) string {
	t.Helper()
	server, err := filepath.EvalSymlinks(chaostest.Need(t, chaostest.Postgres))
	require.NoError(t, err)
	// The path of t.TempDir is too long for a socket, and closed to other users.
	dir, err := os.MkdirTemp("/tmp", "fencing-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	var user syscall.SysProcAttr
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(dir, nobody, nobody))
		user.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}

	initdb := exec.Command(filepath.Join(filepath.Dir(server), "initdb"), "-D", "data", "-U", "postgres", "--auth", "trust", "--no-sync", "--no-locale")
	initdb.Dir, initdb.SysProcAttr = dir, &user
	output, err := initdb.CombinedOutput()
	require.NoError(t, err, "%s", output)

	postgres := exec.CommandContext(t.Context(), server, "-D", "data", "-k", dir, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off")
	postgres.Dir, postgres.SysProcAttr, postgres.Stderr = dir, &user, t.Output()
	postgres.Cancel = func() error { return postgres.Process.Signal(syscall.SIGQUIT) } // also ends its children
	require.NoError(t, postgres.Start())
	t.Cleanup(func() { _ = postgres.Wait() })

	url := "postgres://postgres@/postgres?port=5432&host=" + dir
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		db, err := pgx.Connect(t.Context(), url)
		require.NoError(c, err)
		require.NoError(c, db.Close(t.Context()))
	}, patience, poll)
	return url
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	db, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close(context.Background()) })
	return db
}
