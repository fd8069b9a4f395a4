//go:build unix

package main

import (
	"encoding/gob"
	"errors"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// wardenName in argv[0] makes this program a warden.
const wardenName = "redlock-warden"

// A charge is the first message to a warden.
type charge struct {
	Path     string
	Args     []string
	Home     int // the process group of `run`, which lends the terminal
	Deadline time.Time
}

// An order is each later message. It moves the deadline, and may have a signal to send.
type order struct {
	Deadline time.Time
	Signal   syscall.Signal
}

// A wardenReport goes back to `run` at each change.
type wardenReport struct {
	State       jobState
	Group       int
	HasTerminal bool
}

// A warden is the parent of the command, in a process of its own. So it still knows
// the command's family when `run` has been killed or stopped, and kills it in time.
type warden struct {
	wardenReport
	terminal terminal
	// deadline is when the family is killed. Once doomed is set, no order can undo that.
	deadline time.Time
	doomed   bool
	// wantsTerminal means that the command is stopped until it is in the foreground.
	wantsTerminal bool
	witness       witness
}

// serveHelper returns unless this process was started as a warden.
func serveHelper() {
	if os.Args[0] != wardenName || len(os.Args) != 2 {
		return
	}
	fd, _ := strconv.Atoi(os.Args[1])
	syscall.CloseOnExec(fd)
	exit(serveWarden(os.NewFile(uintptr(fd), wardenName)))
}

func serveWarden(line *os.File) error {
	// A service manager sends these to every process. The command would inherit Ignore.
	catchRelayed()
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	inbox, reports := gob.NewDecoder(line), gob.NewEncoder(line)
	var c charge
	if err := inbox.Decode(&c); err != nil {
		return err
	}
	w := &warden{terminal: openTerminal(c.Home), deadline: c.Deadline}
	if err := w.start(c); err != nil {
		say(err.Error())
		w.end(exitCode(err))
	}
	orders := readOrders(inbox)
	for reported := (wardenReport{}); ; {
		if w.poll(); w.wardenReport != reported {
			reported = w.wardenReport
			_ = reports.Encode(reported) // The orders end too if `run` has died.
		}
		if w.State.Gone {
			return nil
		}
		select {
		case next, alive := <-orders:
			if w.obey(next); !alive {
				orders, w.doomed = nil, true
			}
		case <-children:
		case <-time.After(max(min(time.Until(w.deadline), maxNap), minNap)):
		}
	}
}

func readOrders(inbox *gob.Decoder) <-chan order {
	orders := make(chan order)
	go func() {
		defer close(orders)
		for {
			var next order
			if inbox.Decode(&next) != nil {
				return
			}
			orders <- next
		}
	}()
	return orders
}

func (w *warden) start(c charge) (err error) {
	if time.Until(w.deadline) <= 0 {
		return &exitError{exitLost, errors.New("the lease ended before the command could start")}
	}
	adoptOrphans()
	attributes := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	bindToParent(attributes.Sys)
	w.HasTerminal = w.terminal.lendAtStart(attributes.Sys)
	w.Group, err = syscall.ForkExec(c.Path, c.Args, attributes)
	if errors.Is(err, syscall.ENOEXEC) { // As for execvp, a file with no #! is a shell script.
		w.Group, err = syscall.ForkExec(defaultShell, slices.Concat([]string{defaultShell, c.Path}, c.Args[1:]), attributes)
	}
	signal.Ignore(syscall.SIGTTOU) // We are in the background, and may yet write to the terminal.
	if err != nil {
		return cannotRun(&os.PathError{Op: "exec", Path: c.Path, Err: err})
	}
	if w.HasTerminal {
		w.witness.join(w.Group)
	}
	return nil
}

func (w *warden) family() family { return family{group: w.Group} }

func (w *warden) obey(o order) {
	w.deadline = o.Deadline
	switch o.Signal {
	case 0:
	case syscall.SIGKILL:
		w.doomed = true
	case syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP:
		w.family().signal(o.Signal)
		w.family().signal(syscall.SIGCONT) // A stopped process handles nothing.
	default:
		w.family().signal(o.Signal)
	}
}

// poll kills the family if that is due, reaps it, and does the job control.
func (w *warden) poll() {
	if w.doomed = w.doomed || time.Until(w.deadline) <= 0; w.doomed {
		w.family().signal(syscall.SIGKILL)
	}
	hasChildren := reap(w.record)
	if w.wantsTerminal && w.terminal.lend(w.Group) {
		w.wantsTerminal, w.HasTerminal = false, true
		w.witness.join(w.Group)
		_ = syscall.Kill(-w.Group, syscall.SIGCONT)
	}
	w.State.Gone = w.State.Exited && !hasChildren && !w.family().outlivesChildren()
}

func (w *warden) record(pid int, status syscall.WaitStatus) {
	w.witness.record(pid, status)
	if pid != w.Group || w.State.Exited {
		return
	}
	switch stop := status.StopSignal(); {
	case status.Exited():
		w.end(status.ExitStatus())
	case status.Signaled():
		w.State.Signal = status.Signal()
		w.end(signalCode(status.Signal()))
	case stop == syscall.SIGTSTP: // A suspended job would keep everybody else waiting.
		_ = syscall.Kill(-w.Group, syscall.SIGCONT)
	case stop == syscall.SIGTTIN || stop == syscall.SIGTTOU:
		w.wantsTerminal = true
	}
}

func (w *warden) end(code int) {
	w.State.Exited, w.State.Code, w.wantsTerminal = true, code, false
	if w.HasTerminal {
		w.HasTerminal = false
		w.terminal.reclaim()
		w.State.Interrupted = w.witness.dismiss() || w.State.Signal == syscall.SIGINT
	}
}
