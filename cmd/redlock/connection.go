package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorumlock/quorumlock/cmd/internal/cli"
	"github.com/quorumlock/quorumlock/redlock"
)

const (
	// defaultPeriod is the library's default TTL and restart guard.
	defaultPeriod = 30 * time.Second
	maxFileSize   = 1 << 20
)

// A connection is the flags that all commands share.
type connection struct {
	flags  *pflag.FlagSet
	config redlock.Config

	guard                     cli.Duration
	passwordFile              string
	useTLS                    bool
	caFile, certFile, keyFile string
}

func (c *connection) addFlags(root *cobra.Command) {
	c.guard.Duration = defaultPeriod
	c.flags = root.PersistentFlags()
	c.flags.StringArrayVar(&c.config.Nodes, "nodes", nil, "comma-separated `list` of host, host:port or redis:// URLs")
	c.flags.StringVar(&c.config.Prefix, "prefix", "", "`text` before every lock name in its key")
	c.flags.Var(&c.guard, "restart-guard", "how long a restarted node does not vote; the same for all clients")
	c.flags.StringVar(&c.config.Username, "username", "", "ACL `user` for nodes whose URL has none")
	c.flags.StringVar(&c.passwordFile, "password-file", "", "`file` with the password, in place of $REDLOCK_PASSWORD")
	c.flags.BoolVar(&c.useTLS, "tls", false, "use TLS for every node; implied by the TLS files")
	c.flags.StringVar(&c.caFile, "tls-ca", "", "PEM `file` of the authorities to trust, in place of the system's")
	c.flags.StringVar(&c.certFile, "tls-cert", "", "PEM `file` of the client certificate")
	c.flags.StringVar(&c.keyFile, "tls-key", "", "PEM `file` of its key, if that is separate")
	c.flags.BoolVar(&c.config.UnsafeNoRestartGuard, "unsafe-no-restart-guard", false, "count nodes that may have forgotten locks")
	c.flags.BoolVar(&c.config.UnsafeAllowEviction, "unsafe-allow-eviction", false, "count nodes that have evicted keys")
	c.flags.BoolVar(&c.config.UnsafeTrustMarker, "unsafe-trust-marker", false, "count nodes whose scripts cannot call INFO")
	c.flags.VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + variableOf(flag) + "]" })
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return c.readEnvironment() }
}

func variableOf(flag *pflag.Flag) string {
	return "REDLOCK_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// readEnvironment fills in the flags that were not given. As defaults, the values
// would show in the help, passwords and all.
func (c *connection) readEnvironment() (err error) {
	c.flags.VisitAll(func(flag *pflag.Flag) {
		value := strings.TrimSpace(os.Getenv(variableOf(flag)))
		if value == "" || flag.Changed {
			return
		}
		if invalid := flag.Value.Set(value); invalid != nil {
			if flag.Value.Type() == "bool" {
				invalid = errors.New("want true or false")
			}
			err = fmt.Errorf("invalid %s: %w", variableOf(flag), invalid)
		}
	})
	return err
}

// settings reads the files that the flags name. Call it once, since they may be pipes.
func (c *connection) settings() (redlock.Config, error) {
	config := c.config
	if len(config.Nodes) == 0 {
		return config, errors.New("no nodes: give --nodes or set REDLOCK_NODES, as in redis-a:6379,redis-b:6379,redis-c:6379")
	}
	if c.guard.Duration == 0 {
		return config, errors.New("--restart-guard cannot be 0; to count restarted nodes at once, give --unsafe-no-restart-guard in its place")
	}
	config.RestartGuard, config.Logger = c.guard.Duration, slog.New(slog.DiscardHandler)
	password, err := reloading(c.password)
	if err != nil {
		return config, fmt.Errorf("--password-file: %w", err)
	}
	config.Credentials = func(context.Context, string) (string, string, error) { return "", password(), nil }
	if !c.useTLS && c.caFile+c.certFile+c.keyFile == "" {
		return config, nil
	}
	secure, err := reloading(c.tls)
	config.LoadTLS = func() (*tls.Config, error) { return secure(), nil }
	return config, err
}

// reloading calls load now, and returns a function that calls it again, one call at a time.
// That keeps the last good result while load fails, as it may half way through a rotation.
func reloading[T any](load func(fileReader) (T, error)) (func() T, error) {
	var mu sync.Mutex
	files := fileReader{}
	last, err := load(files)
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if fresh, err := load(files); err == nil {
			last = fresh
		}
		return last
	}, err
}

// with calls use with a client, and closes that afterwards.
func (c *connection) with(use func(*redlock.Client) error) error {
	config, err := c.settings()
	if err != nil {
		return err
	}
	return withClient(config, use)
}

func withClient(config redlock.Config, use func(*redlock.Client) error) error {
	client, err := redlock.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func (c *connection) password(files fileReader) (string, error) {
	if c.passwordFile == "" {
		return strings.TrimRight(os.Getenv("REDLOCK_PASSWORD"), "\r\n"), nil
	}
	text, err := files.read(c.passwordFile)
	password := strings.TrimSpace(string(text))
	switch {
	case err != nil:
		return "", err
	case password == "":
		return "", errors.New("it is empty")
	case strings.ContainsAny(password, "\r\n"):
		return "", errors.New("it has several lines; it must hold the password alone")
	}
	return password, nil
}

func (c *connection) tls(files fileReader) (*tls.Config, error) {
	config := new(tls.Config)
	if c.caFile != "" {
		pem, err := files.read(c.caFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-ca: %s has no PEM certificate", c.caFile)
		}
	}
	if c.certFile+c.keyFile == "" {
		return config, nil
	}
	pair, err := c.keyPair(files)
	config.Certificates = []tls.Certificate{pair}
	return config, err
}

func (c *connection) keyPair(files fileReader) (pair tls.Certificate, err error) {
	if c.certFile == "" {
		return pair, errors.New("--tls-key needs --tls-cert")
	}
	certificate, err := files.read(c.certFile)
	if err != nil {
		return pair, fmt.Errorf("--tls-cert: %w", err)
	}
	key, err := files.read(cmp.Or(c.keyFile, c.certFile))
	if err != nil {
		return pair, fmt.Errorf("--tls-key: %w", err)
	}
	if pair, err = tls.X509KeyPair(certificate, key); err != nil {
		return pair, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return pair, nil
}

// A fileReader has the text of each pipe that it has read, since that comes only once.
type fileReader map[string][]byte

func (r fileReader) read(path string) ([]byte, error) {
	if text, piped := r[path]; piped {
		return text, nil
	}
	info, errStat := os.Stat(path)
	text, err := readText(path)
	if err == nil && errStat == nil && !info.Mode().IsRegular() {
		r[path] = text
	}
	return text, err
}

// readText leaves a path that it cannot open out of the error, in case that is the
// password or the key itself.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("it is over the limit of %d bytes", maxFileSize)
	}
	return text, err
}
