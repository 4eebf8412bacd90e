package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/waggle/waggle/cmd/waggle/internal/demo"
	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/internal/serving"
)

func newDemoCommand() *cobra.Command {
	config := demo.Config{Shop: shop.FullSize}
	var asJSON, keepServing bool
	var admin string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Compare a small web shop with and without Waggle",
		Long: `Run a small web shop three ways: as plain Go with its default settings, as plain Go
with the GOMAXPROCS at which it does best, and with Waggle. Send each the same bursty
traffic, sized to this machine, and show how late the answers were. A run takes about
40 seconds, and is fairest on a machine with nothing else to do. Runs differ, so use
--runs for a median and a range.

With --serve, keep Waggle's shop running under changing load, and serve its
dashboard until Ctrl-C.

The shop is on SQLite, unless --db names a PostgreSQL. The demo overloads its
database on purpose, so do not give it one that is in service.`,
		Example: `  waggle demo
  waggle demo --runs 10
  waggle demo --serve --admin 9090
  waggle demo --seed 2 --duration 30s --json`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			switch flags := cmd.Flags(); {
			case !keepServing && flags.Changed("admin"):
				return errors.New("--admin needs --serve")
			case keepServing && (asJSON || flags.Changed("duration") || flags.Changed("runs")):
				return errors.New("--serve runs until it is stopped and prints no figures, so it takes no --duration, --runs or --json")
			}
			return errors.Join(config.Validate(), checkAddress("--admin", admin))
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			config.LoadCommand, config.Progress = []string{self, "demo", "load"}, cmd.ErrOrStderr()
			// Neither a closed terminal nor a closed pipe may leave the shops' data behind.
			signal.Ignore(syscall.SIGPIPE)
			if keepServing {
				return serveDemo(cmd, config, admin)
			}
			signal.Ignore(syscall.SIGHUP)
			result, err := demo.Run(cmd.Context(), config)
			switch {
			case cmd.Context().Err() != nil && !errors.Is(err, shop.ErrLeftBehind):
				return context.Cause(cmd.Context())
			case err != nil:
				return err
			case asJSON:
				out := json.NewEncoder(cmd.OutOrStdout())
				out.SetIndent("", "  ")
				return out.Encode(result)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), "\n", result)
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the figures as JSON")
	flags.BoolVar(&keepServing, "serve", false, "keep the shop running under changing load, and serve its dashboard")
	flags.StringVar(&admin, "admin", "127.0.0.1:0", "with --serve, the dashboard's `address`; port 0 is any free one")
	flags.Uint64Var(&config.Seed, "seed", 1, "seed of the traffic")
	flags.IntVar(&config.Runs, "runs", 1, "how many runs to make, each with new servers and the next seed")
	flags.DurationVar(&config.Duration, "duration", 10*time.Second, "how long each side gets traffic in a run")
	flags.BoolVar(&config.Steady, "steady", false, "stay at half load, with no bursts")
	flags.IntVar(&config.Level, "level", 0, "fix the gate's level, to compare with the one that it finds")
	flags.IntVar(&config.MaxBatch, "batch", 0, "most orders in one of Waggle's commits; 1 turns batching off (default 1024)")
	flags.IntVar(&config.Procs, "procs", 0, "GOMAXPROCS of plain Go at its best (default 32 for each core)")
	flags.IntVar(&config.Connections, "connections", 0, "most connections that each side reads with (default 256, or a third of those free on PostgreSQL)")
	flags.StringVar(&config.Database, "db", "", "run on the PostgreSQL at this `URL`, in schemas that are dropped afterwards")

	cmd.AddCommand(&cobra.Command{
		Use:    "load",
		Short:  "Send the demo's traffic, as its second process",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return load.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	})
	return cmd
}

func serveDemo(cmd *cobra.Command, config demo.Config, address string) error {
	ctx := cmd.Context()
	if !signal.Ignored(syscall.SIGHUP) { // it ends with its terminal, unless under nohup
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	l, err := serving.Listen(ctx, address)
	if err != nil {
		return err
	}
	defer l.Close()
	return demo.Serve(ctx, config, l, func() {
		fmt.Fprintf(cmd.OutOrStdout(), "The dashboard is at http://%s/ (Ctrl-C stops it)\n", l.Addr())
	})
}
