//go:build !linux

package proc

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
)

// With no death signal, the child stays in our group so that Ctrl-C reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }

// AdoptOrphans does nothing here: only Linux can keep a daemon below its ancestor.
func AdoptOrphans() error { return nil }

// processTable returns every process.
func processTable(int) ([]entry, error) {
	output, err := exec.Command("ps", "-A", "-o", "pid=,ppid=,state=").Output()
	var table []entry
	for line := range strings.Lines(string(output)) {
		var e entry
		if _, err := fmt.Sscanf(line, "%d %d %c", &e.pid, &e.parent, &e.state); err == nil {
			table = append(table, e)
		}
	}
	return table, err
}
