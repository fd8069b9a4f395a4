package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/quorumlock/quorumlock/quorum"
)

// MaxNodes is the length of the longest list.
const MaxNodes = quorum.MaxNodes

// defaultTimeout bounds each dial and each call. It is ten round trips to a node
// 100 ms away.
const defaultTimeout = 2 * time.Second

// An Address is where a server is and how to log in.
type Address struct {
	// Network is "tcp" or "unix", and Name the host:port or path. Name holds no secret.
	Network, Name      string
	Username, Password string
	TLS                *tls.Config
	// Dial, if set, opens the sockets.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	database                 int
	clientName               string
	dialTimeout, callTimeout time.Duration
}

var (
	// listItem splits at commas and spaces, except for commas in a URL's credentials.
	listItem = regexp.MustCompile(`[^,\s\x{feff}\x{a0}]*://[^/@\s]*@[^,\s\x{a0}]*|[^,\s\x{feff}\x{a0}]+`)
	hostName = regexp.MustCompile(`^[\pL\pN._-]+$`)

	schemes    = []string{"redis", "rediss", "valkey", "valkeys", "unix"}
	parameters = []string{"db", "dial_timeout", "write_timeout", "skip_verify", "client_name"}
)

// ParseAddresses reads lists of host, host:port or URLs. Its errors never quote
// the input, where a mistyped password could be anywhere.
func ParseAddresses(lists []string) ([]Address, error) {
	var addresses []Address
	for i, text := range listItem.FindAllString(strings.Join(lists, "\n"), -1) {
		if i == MaxNodes {
			return nil, fmt.Errorf("more than %d nodes; five are enough for most uses", MaxNodes)
		}
		address, err := parseAddress(text)
		if err != nil {
			return nil, fmt.Errorf("node %d in the list: %w", i+1, err)
		}
		addresses = append(addresses, address)
	}
	if len(addresses) == 0 {
		return nil, errors.New("no nodes; list at least one, such as localhost:6379")
	}
	for i, address := range addresses {
		if slices.ContainsFunc(addresses[:i], func(other Address) bool { return other.Name == address.Name }) {
			return nil, fmt.Errorf("node %s is listed twice; list each independent server once", address.Name)
		}
	}
	return addresses, nil
}

func parseAddress(text string) (Address, error) {
	if ip, err := netip.ParseAddr(text); err == nil && ip.Is6() {
		text = "[" + text + "]"
	}
	if !strings.Contains(text, "://") {
		if strings.ContainsAny(text, "@/") {
			return Address{}, errors.New("credentials, a database or a socket need a URL, such as redis://user:password@host/0 " +
				"or unix:///path, with special characters percent-encoded")
		}
		text = "redis://" + text
	}
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") || strings.Contains(u.RawQuery, "@") {
		return Address{}, errors.New("not a valid host:port or URL; check the port, and percent-encode special characters in the password")
	}
	if err := checkURL(u); err != nil {
		return Address{}, err
	}
	options, err := rueidis.ParseURL(text)
	if err != nil {
		return Address{}, errors.New("its database number or a parameter's value is not valid")
	}
	address := Address{
		Network: "unix", Name: options.InitAddress[0],
		Username: options.Username, Password: options.Password, TLS: options.TLSConfig,
		database: options.SelectDB, clientName: options.ClientName,
		dialTimeout: cmp.Or(max(options.Dialer.Timeout, 0), defaultTimeout),
		callTimeout: cmp.Or(max(options.ConnWriteTimeout, 0), defaultTimeout),
	}
	if u.Scheme != "unix" {
		address.Network = "tcp"
		address.Name, err = hostPort(u)
	}
	return address, err
}

// checkURL refuses what rueidis.ParseURL would silently ignore or misread.
func checkURL(u *url.URL) error {
	if !slices.Contains(schemes, u.Scheme) {
		return errors.New("unknown scheme; use redis://, rediss:// or unix://")
	}
	if u.Scheme == "unix" && (u.Host != "" || strings.TrimSpace(u.Path) == "") {
		return errors.New("a socket needs an absolute path, as in unix:///run/redis.sock")
	}
	if u.Scheme == "unix" && u.User != nil && strings.Contains(u.Path, "@/") {
		return errors.New("its password seems to run into the path; percent-encode special characters in it")
	}
	if _, hasPassword := u.User.Password(); u.User != nil && !hasPassword {
		return errors.New("the text before @ could be a user or a password; write :password@, user:password@ or user:@")
	}
	for name := range u.Query() {
		if !slices.Contains(parameters, name) {
			return fmt.Errorf("a URL names one master, and takes only the parameters %s", strings.Join(parameters, ", "))
		}
	}
	return nil
}

// hostPort spells each address one way, so that repeats are found.
func hostPort(u *url.URL) (string, error) {
	host := strings.ToLower(u.Hostname())
	if ip, err := netip.ParseAddr(u.Hostname()); err == nil && (ip.Zone() == "" || hostName.MatchString(ip.Zone())) {
		host = ip.String()
	} else if !hostName.MatchString(host) {
		return "", errors.New("its host is missing or not valid")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "6379"), 10, 16)
	if err != nil || port == 0 {
		return "", errors.New("its port is not between 1 and 65535")
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}

// WithDefaults fills in the credentials that a's URL lacks. A config turns TLS on
// for every TCP address, so that no password is sent in the clear by oversight.
func (a Address) WithDefaults(username, password string, config *tls.Config) Address {
	a.Username, a.Password = cmp.Or(a.Username, username), cmp.Or(a.Password, password)
	if config != nil && a.Network == "tcp" {
		skipVerify := a.TLS != nil && a.TLS.InsecureSkipVerify
		a.TLS = config.Clone()
		a.TLS.InsecureSkipVerify = a.TLS.InsecureSkipVerify || skipVerify
	}
	return a
}

// Seat is how the roster records the address.
func (a Address) Seat() string {
	if a.database == 0 {
		return a.Name
	}
	return a.Name + "/" + strconv.Itoa(a.database)
}

func (a Address) dial(ctx context.Context) (net.Conn, error) {
	if a.Dial != nil {
		return a.Dial(ctx, a.Network, a.Name)
	}
	return new(net.Dialer).DialContext(ctx, a.Network, a.Name)
}

// tlsConfig names the host that the certificate must be for, unless the caller has.
func (a Address) tlsConfig() *tls.Config {
	config := a.TLS.Clone()
	host, _, _ := net.SplitHostPort(a.Name)
	config.ServerName = cmp.Or(config.ServerName, host)
	return config
}
