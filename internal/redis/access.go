package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
)

// A Login is a user and a password, either of which may be empty.
type Login struct {
	Username, Password string
}

// or fills in what l lacks.
func (l Login) or(other Login) Login {
	return Login{cmp.Or(l.Username, other.Username), cmp.Or(l.Password, other.Password)}
}

// Access is how a server is reached. Each function may be nil, and is called for each
// new socket, so that what it returns can change.
type Access struct {
	Login
	// Credentials is given the node's name. Login fills in what it leaves empty.
	Credentials func(ctx context.Context, node string) (username, password string, err error)
	TLS         func() (*tls.Config, error)
	Dial        func(ctx context.Context, network, address string) (net.Conn, error)
}

// WithDefaults fills in what a's URL lacks. A TLS configuration turns TLS on for every
// TCP address, so that no password is sent in the clear by oversight.
func (a Address) WithDefaults(defaults Access) Address {
	if own := a.Login; own.Password == "" && defaults.Credentials != nil {
		a.Credentials = func(ctx context.Context, node string) (string, string, error) {
			username, password, err := defaults.Credentials(ctx, node)
			return cmp.Or(own.Username, username), password, err
		}
	}
	if defaults.TLS != nil && a.network == "tcp" {
		a.TLS = defaults.TLS
	}
	a.Login, a.Dial = a.or(defaults.Login), defaults.Dial
	return a
}

func (a Address) login(ctx context.Context) (Login, error) {
	if a.Credentials == nil {
		return a.Login, nil
	}
	username, password, err := a.Credentials(ctx, a.Name)
	if err != nil {
		return Login{}, fmt.Errorf("getting credentials: %w", err)
	}
	return Login{username, password}.or(a.Login), nil
}

func (a Address) dial(ctx context.Context) (net.Conn, error) {
	if a.Dial != nil {
		return a.Dial(ctx, a.network, a.target)
	}
	return new(net.Dialer).DialContext(ctx, a.network, a.target)
}

// tlsConfig returns nil for a connection in the clear. It names the host that the
// certificate must be for, unless the caller has.
func (a Address) tlsConfig() (*tls.Config, error) {
	if a.TLS == nil {
		return nil, nil
	}
	given, err := a.TLS()
	if err != nil {
		return nil, fmt.Errorf("loading the TLS configuration: %w", err)
	}
	config := cmp.Or(given, new(tls.Config)).Clone()
	config.ServerName = cmp.Or(config.ServerName, a.serverName, hostOf(a.target))
	config.InsecureSkipVerify = config.InsecureSkipVerify || a.skipVerify
	return config, nil
}
