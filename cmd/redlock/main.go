// Command redlock runs programs under a lock that is held on a majority of Redis
// nodes, and examines those nodes and their locks. See docs/cli.md.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// version is set by the linker.
var version string

func main() {
	serveWarden()
	err := rootCommand().Execute()
	if err != nil && err.Error() != "" {
		say(err.Error())
	}
	os.Exit(exitCode(err))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "redlock",
		Short: "Locks on a majority of independent Redis nodes",
		Example: `  export REDLOCK_NODES=redis-a,redis-b,redis-c
  redlock init
  redlock run nightly-backup -- ./backup.sh
  redlock list`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	nodes := new(connection)
	nodes.addFlags(root)
	root.AddCommand(runCommand(nodes), initCommand(nodes), doctorCommand(nodes),
		listCommand(nodes), inspectCommand(nodes), revokeCommand(nodes))
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version // set by `go install`
	}
	return version
}

// say writes to standard error. The library's errors have the prefix already.
func say(message string) {
	const prefix = "redlock: "
	fmt.Fprintln(os.Stderr, prefix+strings.TrimPrefix(message, prefix))
}
