// Package proc runs child processes that can be frozen and killed, and that
// do not outlive their parent.
package proc

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
)

// Process is a running or finished child. It is safe for concurrent use.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}

	mu     sync.Mutex
	frozen bool
}

// Start starts cmd. On Linux the kernel kills it when this process dies.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = childAttributes()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The death signal follows the thread that forked, so that thread must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // these children are meant to be killed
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
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.done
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
		return nil
	}
}

// Thaw sends SIGCONT to a frozen process.
func (p *Process) Thaw() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozen = false
	if err := p.cmd.Process.Signal(syscall.SIGCONT); err != nil {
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
