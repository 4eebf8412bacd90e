// Waggle runs the demo shop, the proxy, the web server and the simulator.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/waggle/waggle/internal/sched"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	sched.StopWatching() // its advice is for those who write the handlers
	root := newRootCommand()
	// Whatever fails before a command's RunE is a fault in the command line,
	// so commands check their flags in PreRunE.
	began := false
	visit(root, func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				began = true
				return run(cmd, args)
			}
		}
	})
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "waggle:", err)
	if !began {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		os.Exit(exitUsage)
	}
	if stop, ok := errors.AsType[signalError](err); ok {
		stop.exit()
	}
	os.Exit(exitFailure)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "waggle",
		Short: "Keep a busy service on time",
		Example: `  waggle demo                               # see what it does
  waggle sim replay access.log              # learn whether it would help you
  waggle proxy --to http://127.0.0.1:8000   # put it in front of your service`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		stopsCleanly(newDemoCommand()),
		stopsCleanly(newProxyCommand()),
		stopsCleanly(newServeCommand()),
		newSimCommand(),
	)
	addCompletion(root)
	explainMistakes(root)
	return root
}

// version is what the go command stamped: a tag, or else a commit and its time.
func version() string {
	release := "(unknown)"
	if build, ok := debug.ReadBuildInfo(); ok {
		release = build.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// visit calls f for cmd and every command under it.
func visit(cmd *cobra.Command, f func(*cobra.Command)) {
	f(cmd)
	for _, sub := range cmd.Commands() {
		visit(sub, f)
	}
}
