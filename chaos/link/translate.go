package link

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
)

// maxBulk bounds the strings that are translated. A Sentinel's are far shorter.
const maxBulk = 1 << 20

var hostOrPort = regexp.MustCompile(`[\w.]+`)

// Translate is for a link to a Sentinel. In its replies, each of the nodes' own
// addresses becomes that of the link at the same place in the group. Otherwise a
// client would learn where the master is, and go round its links. It applies to
// connections made from now on.
func (l *Link) Translate(own []string, links Group) error {
	words := map[string]string{}
	for i, addr := range own {
		host, port, err := net.SplitHostPort(addr)
		if err != nil {
			return err
		}
		to := links[i].listener.Addr().(*net.TCPAddr)
		words[host], words[port] = to.IP.String(), strconv.Itoa(to.Port)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.words = words
	return nil
}

// replies returns the node's side of a connection, as the client should see it.
func (l *Link) replies(node io.Reader) io.Reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.words == nil {
		return node
	}
	return &translator{from: bufio.NewReader(node), words: l.words}
}

// translator replaces whole words in the bulk strings of a RESP stream.
type translator struct {
	from    *bufio.Reader
	words   map[string]string
	pending bytes.Buffer
}

func (t *translator) Read(p []byte) (int, error) {
	// Whatever has arrived goes out together, so that a reply stays in one piece.
	for t.pending.Len() == 0 || t.from.Buffered() > 0 {
		if err := t.next(); err != nil {
			if t.pending.Len() == 0 {
				return 0, err
			}
			break
		}
	}
	return t.pending.Read(p)
}

// next translates one line, and the string that it announces.
func (t *translator) next() error {
	line, err := t.from.ReadBytes('\n')
	if err != nil {
		return err
	}
	length, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
	if isBulk := line[0] == '$' || line[0] == '='; !isBulk || err != nil || length < 0 || length > maxBulk {
		_, err := t.pending.Write(line)
		return err
	}
	text := make([]byte, length+len("\r\n"))
	if _, err := io.ReadFull(t.from, text); err != nil {
		return err
	}
	text = hostOrPort.ReplaceAllFunc(text[:length], func(word []byte) []byte {
		if translated, ok := t.words[string(word)]; ok {
			return []byte(translated)
		}
		return word
	})
	fmt.Fprintf(&t.pending, "%c%d\r\n%s\r\n", line[0], len(text), text)
	return nil
}
