package proc

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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

// processTable returns at least the descendants of root.
func processTable(root int) ([]entry, error) {
	pids, err := candidates(root)
	var table []entry
	for _, name := range pids {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile(filepath.Join("/proc", name, "stat")) // It may have exited.
		// The fields follow the program's name, which is in brackets and may hold anything.
		e, fields := entry{pid: pid}, stat[bytes.LastIndexByte(stat, ')')+1:]
		if _, err := fmt.Sscanf(string(fields), " %c %d", &e.state, &e.parent); err == nil {
			table = append(table, e)
		}
	}
	return table, err
}

// candidates follows the kernel's lists of children if it keeps them. To read every
// process of a busy machine takes so long that it would stretch a short pause.
func candidates(root int) ([]string, error) {
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		folder, err := os.Open("/proc")
		if err != nil {
			return nil, err
		}
		defer folder.Close()
		return folder.Readdirnames(0)
	}
	pids := []string{strconv.Itoa(root)}
	for i := 0; i < len(pids); i++ {
		threads, _ := os.ReadDir(filepath.Join("/proc", pids[i], "task")) // It may have exited.
		for _, thread := range threads {
			children, _ := os.ReadFile(filepath.Join("/proc", pids[i], "task", thread.Name(), "children"))
			pids = append(pids, strings.Fields(string(children))...)
		}
	}
	return pids, nil
}
