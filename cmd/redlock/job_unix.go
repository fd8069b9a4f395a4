//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

var relayedSignals = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
}

// A job is a command in a process group of its own.
type job struct {
	// changed says that poll may have news.
	changed  chan os.Signal
	group    int
	state    jobState
	warden   *warden
	terminal terminal
	// wantsTerminal means that the job is stopped until it is in the foreground.
	wantsTerminal bool
}

// startJob starts cmd, to be killed at deadline unless killBy moves that.
func startJob(cmd *exec.Cmd, deadline time.Time) (*job, error) {
	w, err := startWarden()
	if err != nil {
		return nil, err
	}
	j := &job{changed: make(chan os.Signal, 1), warden: w, terminal: openTerminal()}
	// Catching TSTP keeps Ctrl-Z from stopping the renewals.
	signal.Notify(j.changed, syscall.SIGCHLD, syscall.SIGTSTP)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	j.terminal.lendAtStart(cmd.SysProcAttr)
	bindToParent(cmd.SysProcAttr)
	j.killBy(deadline)
	if err := w.launch(cmd); err != nil {
		j.close()
		return nil, err
	}
	j.group = cmd.Process.Pid
	return j, nil
}

// killBy has the job killed at deadline even if this process is stopped.
func (j *job) killBy(deadline time.Time) {
	j.warden.instruct(order{Group: int64(j.group), Deadline: deadline.UnixNano()})
}

func (j *job) signal(s os.Signal) {
	_ = syscall.Kill(-j.group, s.(syscall.Signal))
	if s == syscall.SIGTERM || s == syscall.SIGINT || s == syscall.SIGHUP {
		_ = syscall.Kill(-j.group, syscall.SIGCONT) // a stopped process handles nothing
	}
}

// poll reaps the command and any orphans, and does the job control.
func (j *job) poll() jobState {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if pid <= 0 {
			break
		}
		if pid == j.group {
			j.record(status)
		}
	}
	if j.wantsTerminal && j.terminal.lend(j.group) {
		j.wantsTerminal = false
		j.signal(syscall.SIGCONT)
	}
	j.state.gone = j.state.exited && errors.Is(syscall.Kill(-j.group, 0), syscall.ESRCH)
	return j.state
}

func (j *job) record(status syscall.WaitStatus) {
	switch stop := status.StopSignal(); {
	case status.Exited():
		j.end(jobState{exited: true, code: status.ExitStatus()})
	case status.Signaled():
		j.end(jobState{exited: true, bySignal: true, code: signalCode(status.Signal())})
	case stop == syscall.SIGTSTP: // a suspended job would keep everybody else waiting
		j.signal(syscall.SIGCONT)
	case stop == syscall.SIGTTIN || stop == syscall.SIGTTOU:
		j.wantsTerminal = true
	}
}

func (j *job) end(state jobState) {
	j.state, j.wantsTerminal = state, false
	j.terminal.reclaim()
}

func (j *job) close() {
	j.warden.dismiss()
	j.terminal.reclaim()
}
