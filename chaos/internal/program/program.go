// Package program drives a lock that is a program of its own, in any language.
//
// The program says hello in one line of JSON, and then answers each line on its
// standard input with one on its standard output. It holds one lock at a time, so
// a client runs as many copies as it has jobs. docs/chaos.md has the protocol.
package program

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

const (
	helloTimeout = 20 * time.Second
	maxLine      = 64 << 10
)

// Hello is the first line that a program prints.
type Hello struct {
	Name     string   `json:"name"`
	Version  string   `json:"version"`
	Settings string   `json:"settings"`
	Topology string   `json:"topology"`
	Nodes    int      `json:"nodes"`
	Has      []string `json:"has"`
}

// order is a line to a program. Op says which of the other fields it has.
type order struct {
	Op string `json:"op"`

	// These are for init and connect.
	Nodes  []string `json:"nodes,omitempty"`
	Master string   `json:"master,omitempty"`
	TTL    int64    `json:"ttl_ms,omitempty"`

	// These are for lock.
	Name    string   `json:"name,omitempty"`
	Names   []string `json:"names,omitempty"`
	Shared  bool     `json:"shared,omitempty"`
	Permits int      `json:"permits,omitempty"`
	MaxHold int64    `json:"max_hold_ms,omitempty"`
}

// answer is a program's line in reply to an order.
type answer struct {
	OK     *bool       `json:"ok"` // never nil once it is parsed
	Error  string      `json:"error"`
	Token  json.Number `json:"token"` // may be in quotes, as languages with only doubles need
	Permit int         `json:"permit"`
	Valid  float64     `json:"valid_ms"`
}

// refusal is an answer that is not ok. Unlike other errors, it is no mistake of the program.
type refusal struct{ op, reason string }

func (r refusal) Error() string {
	if r.reason == "" {
		return fmt.Sprintf("the driver answered %q with false", r.op)
	}
	return fmt.Sprintf("the driver answered %q with false: %s", r.op, r.reason)
}

// process is one running copy of a program. It is for one goroutine at a time.
type process struct {
	stdin  io.WriteCloser
	output io.ReadCloser
	lines  chan []byte // closed at the end of its output
	// owed counts the lines that are still to come: its hello, and answers that
	// nobody waits for any longer.
	owed      int
	connected bool
}

// start runs a shell command with launch, which must start it.
func start(command string, stderr io.Writer, launch func(*exec.Cmd) error) (*process, error) {
	cmd := exec.Command("/bin/sh", "-c", command)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer stdout.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := launch(cmd); err != nil {
		return nil, errors.Join(err, output.Close())
	}
	p := &process{stdin: stdin, output: output, lines: make(chan []byte, 1), owed: 1}
	go p.read()
	return p, nil
}

// hangUp closes the streams, and waits until they are no longer read.
func (p *process) hangUp() {
	p.stdin.Close()
	p.output.Close()
	for range p.lines {
		p.owed--
	}
}

func (p *process) read() {
	defer close(p.lines)
	scanner := bufio.NewScanner(p.output)
	scanner.Buffer(nil, maxLine)
	for scanner.Scan() {
		if line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff"))); len(line) > 0 {
			p.lines <- bytes.Clone(line)
		}
	}
}

// next returns the oldest line that is owed.
func (p *process) next(ctx context.Context, what string) ([]byte, error) {
	select {
	case line, ok := <-p.lines:
		if !ok {
			return nil, fmt.Errorf("the driver exited, or printed a line of over %d KiB, where %s was due", maxLine>>10, what)
		}
		p.owed--
		return line, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// call sends an order and waits for its answer. If ctx ends first, that answer is
// skipped by the next call.
func (p *process) call(ctx context.Context, o order) (answer, error) {
	for p.owed > 0 {
		if _, err := p.next(ctx, "a line"); err != nil {
			return answer{}, err
		}
	}
	_ = json.NewEncoder(p.stdin).Encode(o) // If the program has exited, its output ends too.
	p.owed++
	what := fmt.Sprintf("the answer to %q", o.Op)
	line, err := p.next(ctx, what)
	if err != nil {
		return answer{}, err
	}
	var a answer
	switch err := parse(line, what, &a); {
	case err != nil:
		return a, err
	case a.OK == nil:
		return a, fmt.Errorf(`%s needs "ok": true or false, but is %.200q`, what, line)
	case !*a.OK:
		return a, refusal{o.Op, a.Error}
	}
	return a, nil
}

func (p *process) hello(ctx context.Context) (Hello, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, helloTimeout,
		fmt.Errorf("the driver printed no hello in %v; it must speak first, and flush each line", helloTimeout))
	defer cancel()
	var hello Hello
	line, err := p.next(ctx, "its hello")
	if err == nil {
		err = parse(line, "its hello", &hello)
	}
	return hello, err
}

func parse[T Hello | answer](line []byte, what string, into *T) error {
	err := json.Unmarshal(line, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("in %s, %q cannot be a %s: %.200q", what, wrong.Field, wrong.Value, line)
	}
	if err != nil {
		return fmt.Errorf("the driver printed %.200q where %s was due, as a JSON object on one line; logs belong on standard error", line, what)
	}
	return nil
}
