//go:build unix

package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// wardenName is the warden's argv[0].
const wardenName = "redlock-warden"

// A warden is a second process, which kills the job if this one cannot: at once if
// this one dies, and at the deadline if it is stopped.
type warden struct {
	cmd    *exec.Cmd
	orders io.Writer
	last   order
}

// An order is to kill a process group at a time, in Unix nanoseconds.
type order struct{ Group, Deadline int64 }

func startWarden() (*warden, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	// In a session of its own, it is spared whatever is sent to our group.
	cmd := &exec.Cmd{Path: program, Args: []string{wardenName}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", wardenName, err)
	}
	return &warden{cmd: cmd, orders: orders}, nil
}

// instruct ignores a dead warden, since the supervisor keeps the deadline too.
func (w *warden) instruct(o order) {
	if o != w.last {
		w.last = o
		_ = binary.Write(w.orders, binary.NativeEndian, o)
	}
}

func (w *warden) dismiss() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}

// serveWarden returns unless this process was started as a warden.
func serveWarden() {
	if os.Args[0] != wardenName {
		return
	}
	signal.Ignore(relayedSignals...) // a service manager sends them to every process
	orders := make(chan order)
	go func() {
		defer close(orders)
		for o := (order{}); binary.Read(os.Stdin, binary.NativeEndian, &o) == nil; {
			orders <- o
		}
	}()
	standing, watching := <-orders
	for watching {
		select {
		case next, alive := <-orders:
			if watching = alive; alive {
				standing = next
			}
		case <-time.After(time.Until(time.Unix(0, standing.Deadline))):
			watching = false
		}
	}
	if standing.Group > 1 {
		_ = syscall.Kill(-int(standing.Group), syscall.SIGKILL)
	}
	os.Exit(0)
}
