package cluster

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"

	"github.com/quorumlock/quorumlock/chaos/internal/proc"
)

// Backend runs Redis servers somewhere: as [Processes], or in containers.
type Backend interface {
	// Launch starts a server, without waiting for it to answer.
	Launch(Spec) (Server, error)
}

// Spec tells a [Backend] what to run.
type Spec struct {
	Args  []string // for redis-server; the backend adds --bind
	Env   []string // KEY=value
	Port  int      // must be reachable at 127.0.0.1, and nowhere outside this machine
	Dir   string   // the server must be able to write here, under the same path
	Files []string // further files that it must be able to read
}

// Server is one run of a Redis server, from launch to kill.
type Server interface {
	// Kill ends the server with SIGKILL, waits, and frees what it used.
	Kill() error
	Freeze() error
	Thaw() error
	// Running reports whether the server has not exited.
	Running() bool
	// Output returns what the server has printed.
	Output() string
	// Pid returns the id of its process.
	Pid() int
	// PeerHost returns the host at which the backend's other servers reach it.
	PeerHost() string
}

// Processes is the [Backend] that runs [FindServer]'s binary on this machine.
type Processes struct{}

// FindServer returns the binary that REDIS_SERVER names, or else redis-server
// or valkey-server from PATH.
func FindServer() (string, error) {
	if name := os.Getenv("REDIS_SERVER"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("REDIS_SERVER: %w", err)
		}
		return path, nil
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("redis-server is %w: put it or valkey-server on PATH, or name it in REDIS_SERVER", ErrUnavailable)
}

// Image returns the container image for nodes: REDIS_IMAGE, or the official one.
func Image() string { return cmp.Or(os.Getenv("REDIS_IMAGE"), "redis:7") }

// Launch implements [Backend].
func (Processes) Launch(spec Spec) (Server, error) {
	binary, err := FindServer()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(spec.Dir + ".log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(binary, spec.Args...)
	cmd.Args = append(cmd.Args, "--bind", loopback)
	cmd.Env = append(os.Environ(), spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	child, err := proc.Start(cmd)
	if err != nil {
		return nil, err
	}
	return process{child, log.Name()}, nil
}

type process struct {
	*proc.Process
	log string
}

func (p process) Kill() error {
	p.Process.Kill()
	return nil
}

func (p process) Running() bool {
	select {
	case <-p.Done():
		return false
	default:
		return true
	}
}

func (p process) Output() string {
	text, _ := os.ReadFile(p.log) // only ever decorates another error
	return string(text)
}

func (process) PeerHost() string { return loopback }
