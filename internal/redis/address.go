package redis

import (
	"cmp"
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

// An Address is where a node is and how to log in.
type Address struct {
	// Name tells the node from the others in a list, and holds no secret. It is the
	// host:port or path, followed by the master_set or the tag if the URL has one.
	Name string
	Access

	// network is "tcp" or "unix", and target the host:port or path to dial.
	network, target string
	// others are further Sentinels, or further members of a cluster.
	others         []string
	masterSet, tag string
	sentinelLogin  Login
	// serverName is what the certificate must be for, if that is not target's host.
	serverName string
	skipVerify bool

	database                 int
	clientName               string
	dialTimeout, callTimeout time.Duration
}

var (
	// listItem splits at commas and spaces, except for commas in a URL's credentials.
	listItem = regexp.MustCompile(`[^,\s\x{feff}\x{a0}]*://[^/@\s]*@[^,\s\x{a0}]*|[^,\s\x{feff}\x{a0}]+`)
	hostName = regexp.MustCompile(`^[\pL\pN._-]+$`)
	number   = regexp.MustCompile(`^[0-9.]+$`)
	// plainWord is safe inside a Lua string, a hash tag and a glob.
	plainWord = regexp.MustCompile(`^[A-Za-z0-9._:-]{1,128}$`)

	schemes    = []string{"redis", "rediss", "valkey", "valkeys", "unix"}
	parameters = []string{"db", "dial_timeout", "write_timeout", "skip_verify", "client_name"}
	// setParameters describe a node of several servers, and so need TCP.
	setParameters = []string{"master_set", "addr", "sentinel_username", "sentinel_password", "tag"}
)

// ParseAddresses reads lists of host, host:port or URLs. Its errors never quote
// the input, where a mistyped password could be anywhere.
func ParseAddresses(lists []string) ([]Address, error) {
	var addresses []Address
	items := listItem.FindAllString(strings.Join(lists, "\n"), -1)
	for i, text := range items {
		// The rest of a password would otherwise be taken for a host, and shown as one.
		if i > 0 && strings.Contains(items[i-1], "sentinel_password=") && !strings.Contains(text, "://") {
			return nil, fmt.Errorf("node %d in the list: percent-encode commas and spaces in sentinel_password, and write the next node as a URL", i)
		}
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
		Login:   Login{options.Username, options.Password},
		network: "unix", target: options.InitAddress[0],
		database: options.SelectDB, clientName: options.ClientName,
		dialTimeout: cmp.Or(max(options.Dialer.Timeout, 0), defaultTimeout),
		callTimeout: cmp.Or(max(options.ConnWriteTimeout, 0), defaultTimeout),
	}
	if options.TLSConfig != nil {
		address.TLS = func() (*tls.Config, error) { return new(tls.Config), nil }
		address.skipVerify = options.TLSConfig.InsecureSkipVerify
	}
	if u.Scheme == "unix" {
		address.Name = address.target
		return address, nil
	}
	address.network = "tcp"
	err = address.readServers(u)
	return address, err
}

// readServers reads which servers make up the node, and names it. The name does not
// depend on their order.
func (a *Address) readServers(u *url.URL) error {
	// People mean a plus sign in a password as it stands.
	query, err := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B"))
	if err != nil {
		return errors.New("its parameters are not valid; percent-encode special characters in them")
	}
	a.masterSet, a.tag = query.Get("master_set"), query.Get("tag")
	a.sentinelLogin = Login{query.Get("sentinel_username"), query.Get("sentinel_password")}
	port, suffix := "6379", ""
	switch {
	case query.Has("master_set") && query.Has("tag"):
		return errors.New("master_set is for Sentinels and tag is for a cluster; give one of them")
	case query.Has("master_set") && !plainWord.MatchString(a.masterSet), query.Has("tag") && !plainWord.MatchString(a.tag):
		return errors.New("a master_set or a tag is 1 to 128 letters, digits and the signs . _ : -")
	case a.masterSet != "":
		port, suffix = "26379", "?master_set="+a.masterSet
	case a.sentinelLogin != Login{}:
		return errors.New("a login for Sentinels needs master_set=NAME")
	case a.tag != "":
		suffix = "?tag=" + a.tag
	}
	var targets []string
	for _, host := range append([]string{u.Host}, query["addr"]...) {
		target, err := hostPort(&url.URL{Host: host}, port)
		if err != nil {
			return err
		}
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	a.Name, a.target, a.others = slices.Min(targets)+suffix, targets[0], targets[1:]
	return nil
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
		if !slices.Contains(parameters, name) && (u.Scheme == "unix" || !slices.Contains(setParameters, name)) {
			return fmt.Errorf("a URL takes only the parameters %s and, unless it is a socket's, %s",
				strings.Join(parameters, ", "), strings.Join(setParameters, ", "))
		}
	}
	return nil
}

// hostPort spells each address one way, so that repeats are found.
func hostPort(u *url.URL, defaultPort string) (string, error) {
	host := strings.ToLower(u.Hostname())
	if ip, err := netip.ParseAddr(u.Hostname()); err == nil && (ip.Zone() == "" || hostName.MatchString(ip.Zone())) {
		host = ip.String()
	} else if number.MatchString(host) {
		return "", errors.New("its host is a number; write each node as host:port, as in a:6379,a:6380")
	} else if !hostName.MatchString(host) {
		return "", errors.New("its host is missing or not valid")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPort), 10, 16)
	if err != nil || port == 0 {
		return "", errors.New("its port is not between 1 and 65535")
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}

// Seat is how the roster records the address.
func (a Address) Seat() string {
	if a.database == 0 {
		return a.Name
	}
	return a.Name + "/" + strconv.Itoa(a.database)
}

// at returns the address of another server of the same node. Servers often announce
// IP addresses while their certificate has the name under which the node is listed.
func (a Address) at(target string) Address {
	if target == a.target {
		return a
	}
	if !isIP(hostOf(a.target)) && isIP(hostOf(target)) {
		a.serverName = hostOf(a.target)
	}
	a.network, a.target = "tcp", target
	return a
}

// listed returns all the servers that the URL names.
func (a Address) listed() []string {
	return append([]string{a.target}, a.others...)
}

func hostOf(target string) string {
	host, _, _ := net.SplitHostPort(target)
	return host
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
