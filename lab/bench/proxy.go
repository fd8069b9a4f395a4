package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos/link"
)

// proxyVariable makes this program a proxy. It holds the proxy, as JSON.
const proxyVariable = "BENCH_PROXY"

// A proxy is the network before one node. It is a process of its own, since the
// connections of a thousand clients would use up this one's files, and fill its profile.
type proxy struct {
	Target            string
	RoundTrip, Jitter time.Duration
	Dead              bool
}

// start returns the address that clients dial.
func (p proxy) start() (addr string, stop func(), err error) {
	program, err := os.Executable()
	if err != nil {
		return "", nil, err
	}
	text, _ := json.Marshal(p) // These fields cannot fail.
	cmd := exec.Command(program)
	cmd.Env, cmd.Stderr = append(os.Environ(), proxyVariable+"="+string(text)), os.Stderr
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = lifeline.Close()
		_ = cmd.Wait()
	}
	if addr, err = bufio.NewReader(output).ReadString('\n'); err != nil {
		stop()
		return "", nil, fmt.Errorf("start a proxy: %w", err)
	}
	return strings.TrimSpace(addr), stop, nil
}

// serveProxy returns unless this process was started as a proxy, which lasts until
// its standard input ends.
func serveProxy() {
	var p proxy
	if json.Unmarshal([]byte(os.Getenv(proxyVariable)), &p) != nil {
		return
	}
	l, err := link.Open(p.Target)
	if err != nil {
		log.Fatal("bench: ", err)
	}
	l.Delay(p.RoundTrip, 0)
	l.Jitter(p.Jitter)
	if p.Dead {
		l.Refuse()
	}
	fmt.Println(l.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}
