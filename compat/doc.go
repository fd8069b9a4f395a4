// Package compat has only tests. They build the first release from git, and hold today's
// code to two promises: it shares nodes with that release, and programs that follow that
// release's manual keep working.
package compat
