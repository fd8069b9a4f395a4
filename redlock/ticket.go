package redlock

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// A ticket stands for the entries that a handover leaves on the nodes (P17).
type ticket struct {
	secret          string
	expires         int64 // in milliseconds on the nodes' clocks
	permit, permits int
	names           []string
}

var ticketFormat = regexp.MustCompile(`^rl1/([A-Z2-7]{16})\.([0-9a-z]{1,10})(?:\.(\d{1,4})of(\d{1,4}))?/(\S+)$`)

func (t ticket) String() string {
	parts := []string{"rl1", t.secret + "." + strconv.FormatInt(t.expires, 36)}
	if t.permits > 0 {
		parts[1] += fmt.Sprintf(".%dof%d", t.permit, t.permits)
	}
	for _, name := range t.names {
		// What is left needs no quoting in a shell, a URL or JSON.
		parts = append(parts, strings.NewReplacer("%3A", ":", "+", "%20").Replace(url.QueryEscape(name)))
	}
	return strings.Join(parts, "/")
}

func parseTicket(text string) (t ticket, _ error) {
	malformed := invalid("ticket", "it is not one that HandOver returned, or has been cut short")
	parts := ticketFormat.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return t, malformed
	}
	t.secret = parts[1]
	t.expires, _ = strconv.ParseInt(parts[2], 36, 64)
	t.permit, _ = strconv.Atoi(parts[3])
	t.permits, _ = strconv.Atoi(parts[4])
	for part := range strings.SplitSeq(parts[5], "/") {
		name, err := url.QueryUnescape(part)
		if t.names = append(t.names, name); err != nil || t.permit >= max(t.permits, 1) {
			return t, malformed
		}
	}
	return t, nil
}

// heir is the owner of the ticket's entries. Errors and listings show it, so it must not
// give the ticket away. A ticket that has lost some of its names has another.
func (t ticket) heir() string {
	sum := sha256.Sum256([]byte(t.String()))
	return "handed-over:" + hex.EncodeToString(sum[:10]) + ".0"
}
