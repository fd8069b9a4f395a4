package proc

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A group of its own keeps Ctrl-C from the child, so that the parent ends it in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// AdoptOrphans keeps the descendants of this process below it when their parents
// exit, so that a daemon is frozen and killed with the rest.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func processTable() ([]entry, error) {
	folders, err := os.ReadDir("/proc")
	var table []entry
	for _, folder := range folders {
		pid, err := strconv.Atoi(folder.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile(filepath.Join("/proc", folder.Name(), "stat")) // It may have exited.
		// The fields follow the program's name, which is in brackets and may hold anything.
		e, fields := entry{pid: pid}, stat[bytes.LastIndexByte(stat, ')')+1:]
		if _, err := fmt.Sscanf(string(fields), " %c %d %d", &e.state, &e.parent, &e.group); err == nil {
			table = append(table, e)
		}
	}
	return table, err
}
