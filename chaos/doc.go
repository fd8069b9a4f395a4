// Package chaos puts locking code under faults, and records what happens.
//
// [Run] sets a [Stage]: Redis nodes, client processes with a breakable link to
// each node, and a store that the lock is meant to protect. A script tells the
// clients what to do and strikes with faults. The result is a history, for
// package check to judge.
//
// The locking code is a [Driver]. It runs in the client processes, which are
// copies of the running program, so main or TestMain must call [Serve] first.
//
// A [Fault], a [Schedule] of them and a [Workload] are plain data, so the scenarios,
// the soak, the audit and a saved run all describe them in the same way.
//
// The parts can be used alone:
//
//	cluster    nodes and their faults, as processes; docker runs them in containers
//	link       the proxy between one client and one node
//	chaostest  both of these, from a Go test
//	store      the protected resource
//	history    the record of a run
//	check      the verdict on a record
//	scenario   the runs of redlock-chaos, and their drivers
//	audit      every scenario on any lock; audittest does that from a Go test
//	report     timelines for the terminal and the browser
//	live       the playground: a page and an API for breaking nodes by hand
//
// The harness needs Linux or macOS.
package chaos
