// Command redlock runs programs under a lock that is held on a majority of Redis
// nodes, and examines those nodes and their locks. See docs/cli.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/internal/cli"
)

// version is set by the linker.
var version string

func main() {
	serveHelper()
	exit(rootCommand().Execute())
}

func exit(err error) {
	if err != nil && err.Error() != "" {
		say(err.Error())
	}
	if interrupted, ok := errors.AsType[*interruptedError](err); ok {
		interrupted.passOn()
	}
	os.Exit(exitCode(err))
}

func rootCommand() *cobra.Command {
	root := cli.Root(&cobra.Command{
		Use:   "redlock",
		Short: "Locks on a majority of independent Redis nodes",
		Example: `  export REDLOCK_NODES=redis-a,redis-b,redis-c
  redlock init
  redlock run nightly-backup -- ./backup.sh
  redlock list`,
	}, version)
	nodes := new(connection)
	nodes.addFlags(root)
	root.AddCommand(runCommand(nodes), acquireCommand(nodes), releaseCommand(nodes),
		initCommand(nodes), doctorCommand(nodes), nodesCommand(nodes),
		listCommand(nodes), inspectCommand(nodes), revokeCommand(nodes))
	return root
}

// credentials finds those of a node's URL that a stray space has made an argument.
var credentials = regexp.MustCompile(`://\S*@`)

// say writes to standard error. The library's errors have the prefix already.
func say(message string) {
	const prefix = "redlock: "
	message = credentials.ReplaceAllString(message, "://***@")
	fmt.Fprintln(os.Stderr, prefix+strings.TrimPrefix(message, prefix))
}
