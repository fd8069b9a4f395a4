package node

import (
	"strconv"
	"strings"
	"time"
)

// PlaceLease is how long a place lasts unless it is refreshed.
const PlaceLease = 4500 * time.Millisecond

// NewOwner names an attempt. The name carries the caller's time of arrival in
// microseconds, so the nodes can order holders and waiters alike.
func NewOwner(client string, arrival int64, serial uint64) string {
	name := append(append(make([]byte, 0, 96), client...), ':')
	name = append(strconv.AppendInt(name, arrival, 36), '.')
	return string(strconv.AppendUint(name, serial, 36))
}

// ParseOwner returns the client that an owner belongs to, and whether it has a time of arrival.
// The owners of the first release have none, nor do their entries record a token.
func ParseOwner(owner string) (client string, timed bool) {
	colon := strings.LastIndexByte(owner, ':')
	return owner[:max(colon, 0)], strings.Contains(owner[colon+1:], ".")
}
