package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// stopsCleanly has Ctrl-C or SIGTERM end cmd's context, with a signalError as
// the cause. A second signal kills it, as the first does any other command.
func stopsCleanly(cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithCancelCause(cmd.Context())
		defer cancel(nil)
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		go func() {
			var cause error
			select {
			case s := <-signals:
				cause = signalError{s.(syscall.Signal)}
			case <-ctx.Done():
			}
			signal.Stop(signals)
			cancel(cause)
		}()
		cmd.SetContext(ctx)
		return run(cmd, args)
	}
	return cmd
}

// A signalError says that a signal kept a command from finishing.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return "stopped by a signal: " + e.signal.String() }

// exit ends the process by the signal itself where it can, since only that
// stops a shell's loop. Otherwise it gives the status that a shell would show.
func (e signalError) exit() {
	if self, err := os.FindProcess(os.Getpid()); err == nil && self.Signal(e.signal) == nil {
		time.Sleep(time.Second) // another thread may be the one to receive it
	}
	os.Exit(128 + int(e.signal))
}
