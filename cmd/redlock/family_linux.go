package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// The death signal is tied to the thread that starts the command, so that must last.
func init() { runtime.LockOSThread() }

// adoptOrphans keeps every descendant below this process, even if its parent dies.
// A process that adopts has no descendant left once it has no child.
func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// bindToParent has the kernel kill the command with this process.
func bindToParent(attributes *syscall.SysProcAttr) {
	attributes.Pdeathsig = syscall.SIGKILL
}

// ownProgram works even after an upgrade has replaced the file.
func ownProgram() (string, error) {
	return "/proc/self/exe", nil
}

// outlivesChildren is false, since orphans become our children.
func (family) outlivesChildren() bool { return false }

// signal sends s once to each descendant of this process, and reports whether there is any.
func (f family) signal(s syscall.Signal) bool {
	children, sizes := readProcesses()
	members := map[int][]int{} // by process group
	// Parents come first. A script whose step was ended before it would go on to the next.
	var groups []int
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; p.group != f.spared {
			if members[p.group] == nil {
				groups = append(groups, p.group)
			}
			members[p.group] = append(members[p.group], p.pid)
			queue = append(queue, children[p.pid]...)
		}
	}
	for _, group := range groups {
		pids := members[group]
		if len(pids) == sizes[group] {
			pids = []int{-group} // This also reaches a process that was forked since we looked.
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, s)
		}
	}
	return len(members) > 0
}

type relative struct{ pid, group int }

// readProcesses returns every process by its parent, and the size of every process group.
func readProcesses() (children map[int][]relative, sizes map[int]int) {
	children, sizes = map[int][]relative{}, map[int]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // It is empty if the process has gone.
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]      // The name may contain anything.
		var state string
		var parent, group int
		if _, err := fmt.Sscan(string(afterName), &state, &parent, &group); err == nil && group > 1 {
			children[parent] = append(children[parent], relative{pid, group})
			sizes[group]++
		}
	}
	return children, sizes
}
