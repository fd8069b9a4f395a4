package proc

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

// entry is one line of the machine's process table.
type entry struct {
	pid, parent int
	state       byte // as ps shows it
}

// stopTimeout is far longer than a process takes to obey SIGSTOP.
const stopTimeout = 10 * time.Second

// descendants returns the processes below root, with parents before their children.
func descendants(root int) ([]entry, error) {
	table, err := processTable(root)
	if err != nil {
		return nil, err
	}
	var found []entry
	known := map[int]bool{root: true}
	for before := -1; len(found) > before; {
		before = len(found)
		for _, e := range table {
			if !known[e.pid] && known[e.parent] {
				known[e.pid], found = true, append(found, e)
			}
		}
	}
	return found, nil
}

// stopDescendants stops all that is below root, and returns their ids. A process
// may fork or wake another just before it stops, or exit and hand its children on, so it
// looks until all have stood still twice.
func stopDescendants(root int) ([]int, error) {
	var signalled []int
	wasStill := false
	for deadline := time.Now().Add(stopTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		below, err := descendants(root)
		if err != nil {
			return signalled, err
		}
		still := true
		for _, e := range below {
			again := slices.Contains(signalled, e.pid)
			// One that waits in the kernel, as the parent of a vfork does, stops as it comes out.
			if e.state == 'Z' || again && (e.state == 'T' || e.state == 't' || e.state == 'D') {
				continue
			}
			if !again {
				signalled = append(signalled, e.pid)
			}
			still = false
			_ = syscall.Kill(e.pid, syscall.SIGSTOP) // It may have exited.
		}
		if still && (wasStill || len(below) == 0) {
			return signalled, nil
		}
		wasStill = still
	}
	return signalled, fmt.Errorf("the children of process %d did not stop", root)
}

// signalAll signals children before their parents, so that none wakes to find its child stopped.
func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range slices.Backward(pids) {
		_ = syscall.Kill(pid, signal) // It may have exited.
	}
}
