package main

import (
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

const defaultShell, shellFlag = "cmd", "/c"

var relayedSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM}

// A job is a command in a job object, which Windows ends when this process does.
type job struct {
	// changed says that poll may have news.
	changed chan struct{}
	code    chan int
	object  windows.Handle
	state   jobState
}

func startJob(cmd *exec.Cmd, _ time.Time) (*job, error) {
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	j := &job{changed: make(chan struct{}, 1), code: make(chan int, 1), object: object}
	if err := j.start(cmd); err != nil {
		j.close()
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		j.code <- cmd.ProcessState.ExitCode()
		j.changed <- struct{}{}
	}()
	return j, nil
}

func (j *job) start(cmd *exec.Cmd) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(j.object, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(cmd.Process.Pid))
	if err == nil {
		defer windows.CloseHandle(process)
		err = windows.AssignProcessToJobObject(j.object, process)
	}
	if err != nil {
		_ = cmd.Process.Kill()
	}
	return err
}

// killBy and serveHelper have nothing to do: the job object is the warden.
func (*job) killBy(time.Time) {}
func serveHelper()            {}

// passOn has nothing to do: the console gives Ctrl-C to every process.
func (*interruptedError) passOn() {}

// signal can only kill. The console gives Ctrl-C to the command by itself.
func (j *job) signal(s os.Signal) {
	if s == syscall.SIGKILL {
		_ = windows.TerminateJobObject(j.object, uint32(signalCode(syscall.SIGKILL)))
	}
}

func (j *job) poll() jobState {
	select {
	case code := <-j.code:
		j.state = jobState{Exited: true, Gone: true, Code: code}
	default:
	}
	return j.state
}

// close ends whatever the command left running.
func (j *job) close() {
	_ = windows.CloseHandle(j.object)
}
