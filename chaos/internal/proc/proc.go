// Package proc runs child processes that can be frozen and killed, and that
// do not outlive their parent.
package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// Process is a running or finished child. It is safe for concurrent use.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	tree bool // its descendants share its fate

	mu      sync.Mutex
	frozen  bool
	below   []int  // the descendants that were frozen with it
	dismiss func() // calls off the janitor of those, if they have one
}

// Start starts cmd. On Linux the kernel kills it when this process dies.
func Start(cmd *exec.Cmd) (*Process, error) { return start(cmd, false) }

// StartTree is [Start] for a program that may have children, which are frozen and killed with it.
func StartTree(cmd *exec.Cmd) (*Process, error) {
	cmd.WaitDelay = time.Second // A child that got away may hold its output open.
	return start(cmd, true)
}

func start(cmd *exec.Cmd, tree bool) (*Process, error) {
	cmd.SysProcAttr = childAttributes()
	p := &Process{cmd: cmd, done: make(chan struct{}), tree: tree}
	started := make(chan error)
	go func() {
		// The death signal follows the thread that forked, so that thread must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // these children are meant to be killed
			if tree {      // Children that it left behind are no longer below it, but most are in its group.
				_ = syscall.Kill(-p.Pid(), syscall.SIGKILL)
			}
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill sends SIGKILL and waits for the exit. It may be called again.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tree && !p.exited() {
		// All are stopped first, so that none forks or cleans up as the others die.
		_ = p.cmd.Process.Signal(syscall.SIGSTOP)
		below, _ := stopDescendants(p.Pid())
		signalAll(below, syscall.SIGKILL)
	}
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.done
	p.unfrozen()
}

func (p *Process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Freeze sends SIGSTOP and waits until every thread has stopped.
func (p *Process) Freeze() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.frozen {
		return nil
	}
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return fmt.Errorf("freeze process %d: %w", p.Pid(), err)
	}
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(p.Pid(), &status, syscall.WUNTRACED, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil || status.Exited() || status.Signaled() {
			return fmt.Errorf("freeze process %d: it has exited", p.Pid())
		}
		p.frozen = true
		if p.tree {
			return p.freezeBelow()
		}
		return nil
	}
}

func (p *Process) freezeBelow() (err error) {
	if p.below, err = stopDescendants(p.Pid()); err != nil || len(p.below) == 0 {
		return err
	}
	// A stopped process cannot notice that we have died, and would stay for ever.
	command := []string{"/bin/sh", "-c", `kill -KILL "$@"`, "kill"}
	for _, pid := range p.below {
		command = append(command, strconv.Itoa(pid))
	}
	p.dismiss, err = IfOrphaned(command...)
	return err
}

func (p *Process) unfrozen() {
	if p.dismiss != nil {
		p.dismiss()
	}
	p.frozen, p.below, p.dismiss = false, nil, nil
}

// Thaw sends SIGCONT to a frozen process. It does nothing to one that has exited.
func (p *Process) Thaw() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	signalAll(p.below, syscall.SIGCONT)
	p.unfrozen()
	if err := p.cmd.Process.Signal(syscall.SIGCONT); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("thaw process %d: %w", p.Pid(), err)
	}
	return nil
}

// IfOrphaned arranges for a command to run should this process die, however
// it dies, before it has called the returned function.
func IfOrphaned(command ...string) (cancel func(), err error) {
	// The kernel closes the pipe when we die, and that ends the read.
	cmd := exec.Command("/bin/sh", append([]string{"-c", `read -r _; exec "$@"`, "janitor"}, command...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}), nil
}

// Tail keeps the end of what a process prints. Read it only after the process has exited.
type Tail []byte

func (t *Tail) Write(p []byte) (int, error) {
	const keep = 16 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}
