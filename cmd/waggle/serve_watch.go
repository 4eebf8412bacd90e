package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/waggle/waggle/cmd/waggle/internal/admin"
	"github.com/waggle/waggle/cmd/waggle/internal/socket"
)

// watchFlags are how an operator watches a command that serves.
type watchFlags struct {
	addr  string
	level slog.Level
}

func (w *watchFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&w.addr, "admin", "", "serve the dashboard, /metrics, /healthz and /readyz at this `address`; a bare port is on loopback")
	cmd.Flags().TextVar(&w.level, "log-level", slog.LevelInfo, "the least level of events to log, of `info|warn|error`; warn leaves out decisions")
}

func (w *watchFlags) start(cmd *cobra.Command) (*admin.Server, *slog.Logger, error) {
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: w.level}))
	server := admin.New(log)
	return server, log, server.Listen(cmd.Context(), socket.Address{Name: w.addr})
}
