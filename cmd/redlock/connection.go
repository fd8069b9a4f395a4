package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorumlock/quorumlock/redlock"
)

const (
	// defaultPeriod is the library's default TTL and restart guard.
	defaultPeriod   = 30 * time.Second
	maxPasswordFile = 64 << 10
)

// A connection is the flags that all commands share.
type connection struct {
	flags  *pflag.FlagSet
	config redlock.Config

	guard                     duration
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
	c.flags.BoolVar(&c.config.UnsafeAllowEviction, "unsafe-allow-eviction", false, "count nodes that may evict locks")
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
			err = fmt.Errorf("invalid %s: %w", variableOf(flag), invalid)
		}
	})
	return err
}

// with calls use with a client, and closes that afterwards.
func (c *connection) with(use func(*redlock.Client) error) error {
	config := c.config
	if len(config.Nodes) == 0 {
		return errors.New("no nodes: give --nodes or set REDLOCK_NODES, as in redis-a:6379,redis-b:6379,redis-c:6379")
	}
	if c.guard.Duration == 0 {
		return errors.New("--restart-guard cannot be 0; to do without one, give --unsafe-no-restart-guard")
	}
	config.RestartGuard, config.Logger = c.guard.Duration, slog.New(slog.DiscardHandler)
	var err error
	if config.Password, err = c.password(); err != nil {
		return fmt.Errorf("--password-file: %w", err)
	}
	if config.TLS, err = c.tls(); err != nil {
		return err
	}
	client, err := redlock.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func (c *connection) password() (string, error) {
	if c.passwordFile == "" {
		return strings.TrimRight(os.Getenv("REDLOCK_PASSWORD"), "\r\n"), nil
	}
	file, err := os.Open(c.passwordFile)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return "", failed.Err // without the path, in case that is the password itself
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxPasswordFile+1))
	password := strings.TrimSpace(string(text))
	switch {
	case err != nil:
		return "", err
	case len(text) > maxPasswordFile:
		return "", fmt.Errorf("it is over the limit of %d bytes", maxPasswordFile)
	case password == "":
		return "", errors.New("it is empty")
	case strings.ContainsAny(password, "\r\n"):
		return "", errors.New("it has several lines; it must hold the password alone")
	}
	return password, nil
}

func (c *connection) tls() (*tls.Config, error) {
	if !c.useTLS && c.caFile+c.certFile+c.keyFile == "" {
		return nil, nil
	}
	config := new(tls.Config)
	if c.caFile != "" {
		pem, err := os.ReadFile(c.caFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-ca: %s has no PEM certificate", c.caFile)
		}
	}
	switch {
	case c.certFile != "":
		pair, err := tls.LoadX509KeyPair(c.certFile, cmp.Or(c.keyFile, c.certFile))
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	case c.keyFile != "":
		return nil, errors.New("--tls-key needs --tls-cert")
	}
	return config, nil
}
