package live

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
)

const defaultPort = "7379"

// Listen listens on a loopback address: a host, a port, both, or a URL. Without
// a port it takes 7379, or any other if that is busy.
func Listen(address string) (net.Listener, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, cmp.Or(port, defaultPort)))
	if port == "" && errors.Is(err, syscall.EADDRINUSE) {
		return net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	return listener, err
}

func splitAddress(address string) (host, port string, err error) {
	address = strings.TrimPrefix(strings.ToLower(strings.Join(strings.Fields(address), "")), "http://")
	if _, err := strconv.Atoi(address); err == nil {
		address = ":" + address
	} else if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() {
		address = "[" + address + "]"
	}
	parsed, err := url.Parse("http://" + address)
	if err != nil || parsed.User != nil || len(parsed.Path) > 1 {
		return "", "", errors.New("the address must be a host, a port, or host:port")
	}
	switch host = parsed.Hostname(); {
	case host == "" || host == "localhost":
		host = "127.0.0.1"
	case !isLoopback(host):
		return "", "", fmt.Errorf("%q is not a loopback address, and whoever reaches the playground can kill its processes", host)
	}
	return host, parsed.Port(), nil
}

// isLoopback asks no resolver: a name that somebody else controls may point at loopback too.
func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// guard keeps the pages of other sites from using, reading or framing the playground.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")

		origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
		followsALink := r.Method == http.MethodGet && r.URL.Path == "/"
		switch {
		case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			writeError(w, requestError{http.StatusForbidden, "the host must be localhost or a loopback address"})
		case origin != "" && !strings.EqualFold(origin, "http://"+r.Host),
			(site == "cross-site" || site == "same-site") && !followsALink:
			writeError(w, requestError{http.StatusForbidden, "requests from other origins are refused"})
		default:
			next.ServeHTTP(w, r)
		}
	})
}
