package integration_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestLeaseOutlivesARotationOfCredentials(t *testing.T) {
	t.Parallel()
	b := start(t, 1, timing(brief))
	var token atomic.Pointer[string]
	issue := func(text string) {
		b.each("ACL", "SETUSER", "app", "on", "resetpass", ">"+text, "~*", "+@all")
		token.Store(&text)
	}
	issue("first")
	b.each("ACL", "SETUSER", "default", "off")
	lease := lock(t, b.client(func(c *redlock.Config) {
		c.Credentials = func(_ context.Context, node string) (string, string, error) {
			assert.Equal(t, b.Addrs()[0], node)
			return "app", *token.Load(), nil
		}
	}), name)

	issue("second")
	require.Positive(t, chaostest.Do(t, b.Nodes[0], "CLIENT", "KILL", "USER", "app").Int)
	outlive(t, lease, brief)
}

func TestCredentialsThatFailOrHangAreAnOutage(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	for cause, get := range map[string]func(context.Context) error{
		"vault is sealed":   func(context.Context) error { return errors.New("vault is sealed") },
		"no answer in time": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		var cured atomic.Bool
		client := b.client(func(c *redlock.Config) {
			c.Credentials = func(ctx context.Context, _ string) (username, password string, err error) {
				if !cured.Load() {
					err = get(ctx)
				}
				return "", "", err
			}
		})
		require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, client, name), cause)
		cured.Store(true)
		cycle(t, client, name)
	}
}

func TestPasswordInAURLGoesBeforeCredentials(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	b.each("CONFIG", "SET", "requirepass", password)
	cycle(t, connect(t, []string{nodeURL("", b.Addrs()[0])}, func(c *redlock.Config) {
		c.Credentials = func(context.Context, string) (string, string, error) { return "other", "wrong", nil }
	}), name)
}

// resolving has every connection go to wherever resolve says at the time.
func resolving(resolve func(address string) string) setting {
	return func(c *redlock.Config) {
		c.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, resolve(address))
		}
	}
}

func TestTLSGoesOnTopOfDial(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	_, addrs := startTLS(t, 1, id, "no")
	settings := []setting{resolving(func(string) string { return addrs[0] }), func(c *redlock.Config) {
		c.LoadTLS = func() (*tls.Config, error) { return &tls.Config{RootCAs: id.roots}, nil }
	}}
	cycle(t, connect(t, []string{chaostest.Port(t).Addr()}, settings...), name)
	requireMentions(t, incurable(t, connect(t, []string{"redis.invalid"}, settings...), name), "certificate")
}
