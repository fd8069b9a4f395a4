package cluster

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

const (
	loopback = "127.0.0.1"

	// Below the ephemeral range, so that no outgoing connection takes the port of
	// a node that is down. Cluster mode's bus, at port + 10000, stays below it too.
	firstPort = 10000
	portCount = 10000
)

// Port is a TCP port on loopback that no other user of this package, in any
// process, will be given until it is released.
type Port struct {
	Number int

	// The UDP port of the same number is the claim: it holds while nothing
	// listens on TCP, and the kernel drops it if we die.
	claim net.PacketConn
}

// ReservePort finds a free port, for instance for a node's --tls-port.
func ReservePort() (*Port, error) {
	var last error
	for range 200 {
		port := &Port{Number: firstPort + rand.IntN(portCount)}
		if port.claim, last = net.ListenPacket("udp", port.Addr()); last != nil {
			continue
		}
		if last = tryBind(port.Number); last == nil {
			return port, nil
		}
		port.Release()
	}
	return nil, errors.Join(errors.New("found no free port on loopback"), last)
}

func tryBind(port int) error {
	// A child forked now would hold the socket open until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	return syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
}

// Addr returns host:port.
func (p *Port) Addr() string { return net.JoinHostPort(loopback, strconv.Itoa(p.Number)) }

// Release gives the port up.
func (p *Port) Release() { p.claim.Close() }
