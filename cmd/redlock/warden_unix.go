//go:build unix

package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// This program plays two helpers, which it tells by argv[0].
const (
	wardenName   = "redlock-warden"
	launcherName = "redlock-launcher"
)

// A warden is a second process, which kills the job if this one cannot: at once if
// this one dies, and at the deadline if it is stopped.
type warden struct {
	cmd    *exec.Cmd
	orders *os.File
	last   order
}

// An order is to kill a process group at a time, in Unix nanoseconds. A field that
// is 0 stays as it was.
type order struct{ Group, Deadline int64 }

func startWarden() (*warden, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	inbox, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer inbox.Close()
	// In a session of its own, it is spared whatever is sent to our group.
	cmd := &exec.Cmd{Path: program, Args: []string{wardenName}, Stdin: inbox, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", wardenName, err)
	}
	return &warden{cmd: cmd, orders: orders}, nil
}

// launch starts cmd through a launcher, which names its group to the warden and then
// becomes the command. Were that left to us, we could be stopped in between.
func (w *warden) launch(cmd *exec.Cmd) error {
	// A copy is inherited under its own number; ExtraFiles would replace the user's file 3.
	fd, err := syscall.Dup(int(w.orders.Fd()))
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	cmd.Path, cmd.Args = w.cmd.Path, append([]string{launcherName, strconv.Itoa(fd), cmd.Path}, cmd.Args...)
	return cmd.Start()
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

// serveHelper returns unless this process was started as a helper.
func serveHelper() {
	switch os.Args[0] {
	case wardenName:
		serveWarden()
		exit(nil)
	case launcherName:
		exit(serveLauncher(os.Args[1], os.Args[2], os.Args[3:]))
	}
}

// serveLauncher returns only if the command does not start.
func serveLauncher(fd, path string, argv []string) error {
	number, _ := strconv.Atoi(fd)
	orders := os.NewFile(uintptr(number), wardenName)
	if err := cmp.Or(binary.Write(orders, binary.NativeEndian, order{Group: int64(os.Getpid())}), orders.Close()); err != nil {
		return &exitError{exitCannotRun, err}
	}
	return cannotRun(&os.PathError{Op: "exec", Path: path, Err: syscall.Exec(path, argv, os.Environ())})
}

func serveWarden() {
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
				standing = order{cmp.Or(next.Group, standing.Group), cmp.Or(next.Deadline, standing.Deadline)}
			}
		case <-time.After(time.Until(time.Unix(0, standing.Deadline))):
			watching = false
		}
	}
	if standing.Group > 1 {
		_ = syscall.Kill(-int(standing.Group), syscall.SIGKILL)
	}
}
