//go:build unix

package main

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

const defaultShell, shellFlag = "/bin/sh", "-c"

var relayedSignals = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
}

// A family is a command and all that it has started.
type family struct {
	group  int // the command's process group
	spared int // a process group that is no part of the family
}

// A job is a command under a warden. Each of the two processes kills the command's
// family if the other dies.
type job struct {
	// changed says that poll may have news.
	changed chan os.Signal
	warden  *os.Process
	line    *os.File
	orders  *gob.Encoder
	// reports is closed when the warden has gone.
	reports  chan wardenReport
	latest   wardenReport
	deadline time.Time // as the warden knows it
}

// startJob starts cmd, to be killed at deadline unless killBy moves that.
func startJob(cmd *exec.Cmd, deadline time.Time) (*job, error) {
	j := &job{changed: make(chan os.Signal, 1), reports: make(chan wardenReport, 1), deadline: deadline}
	// Catching TSTP keeps Ctrl-Z from stopping the renewals.
	signal.Notify(j.changed, syscall.SIGCHLD, syscall.SIGTSTP)
	adoptOrphans()
	if err := j.startWarden(cmd.Env); err != nil {
		return nil, fmt.Errorf("start %s: %w", wardenName, err)
	}
	go j.listen()
	// The command is not in the warden's arguments, or `pkill -f` would kill both.
	j.orders = gob.NewEncoder(j.line)
	_ = j.orders.Encode(charge{Path: cmd.Path, Args: cmd.Args, Home: syscall.Getpgrp(), Deadline: deadline})
	return j, nil
}

func (j *job) startWarden(env []string) error {
	program, err := ownProgram()
	if err != nil {
		return err
	}
	// The far end is inherited under its own number; ExtraFiles would replace the user's file 3.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	cmd := &exec.Cmd{
		Path: program, Args: []string{wardenName, strconv.Itoa(ends[1])}, Env: env,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, // It is spared whatever is sent to our group.
	}
	err = cmd.Start()
	j.warden, j.line = cmd.Process, os.NewFile(uintptr(ends[0]), wardenName)
	return err
}

func (j *job) listen() {
	defer j.wake()
	defer close(j.reports)
	for reports := gob.NewDecoder(j.line); ; j.wake() {
		var next wardenReport
		if reports.Decode(&next) != nil {
			return
		}
		j.reports <- next
	}
}

func (j *job) wake() {
	select {
	case j.changed <- syscall.SIGCHLD:
	default:
	}
}

// killBy has the job killed at deadline even if this process is stopped.
func (j *job) killBy(deadline time.Time) {
	if !deadline.Equal(j.deadline) {
		j.deadline = deadline
		j.signal(syscall.Signal(0))
	}
}

// signal ignores a dead warden, which poll deals with.
func (j *job) signal(s os.Signal) {
	_ = j.orders.Encode(order{Deadline: j.deadline, Signal: s.(syscall.Signal)})
}

func (j *job) poll() jobState {
	// In a container this process may be the only one to reap orphans.
	reap(func(pid int, status syscall.WaitStatus) {
		if pid == j.warden.Pid && status.Stopped() {
			_ = j.warden.Signal(syscall.SIGCONT)
		}
	})
	for !j.latest.State.Gone {
		select {
		case next, alive := <-j.reports:
			if !alive {
				j.replaceWarden()
				return j.latest.State
			}
			j.latest = next
		default:
			return j.latest.State
		}
	}
	return j.latest.State
}

// replaceWarden kills the family of a warden that has died. Children in our own group
// are not of it: a shell left them to us when it became this program.
func (j *job) replaceWarden() {
	state := &j.latest.State
	if !state.Exited {
		state.Exited, state.Code = true, signalCode(syscall.SIGKILL)
	}
	state.Gone = !family{group: j.latest.Group, spared: syscall.Getpgrp()}.signal(syscall.SIGKILL)
	if j.latest.HasTerminal {
		j.latest.HasTerminal = false
		openTerminal(syscall.Getpgrp()).reclaim()
	}
}

// close lets go of whatever is still running.
func (j *job) close() {
	_ = j.warden.Kill()
	_, _ = j.warden.Wait()
}

// reap tells of each child that has ended or stopped, and reports whether any is left.
func reap(tell func(pid int, status syscall.WaitStatus)) bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		tell(pid, status)
	}
}
