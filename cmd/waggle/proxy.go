package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/waggle/waggle/cmd/waggle/internal/admin"
	"github.com/waggle/waggle/cmd/waggle/internal/proxy"
	"github.com/waggle/waggle/cmd/waggle/internal/socket"
	"github.com/waggle/waggle/internal/serving"
)

func newProxyCommand() *cobra.Command {
	var (
		config proxy.Config
		check  bool
	)
	cmd := &cobra.Command{
		Use:   "proxy --to URL",
		Short: "Put a gate in front of an HTTP service in any language",
		Long: `Pass requests on to an HTTP or gRPC service, in the order that keeps most of them on time.
The proxy learns the service's routes, how long each takes, and how many it can run at once.
Any flag can be a key of the --config file, as in max_wait: 2s, and the file then overrides the flag.
SIGHUP reloads that file and the certificate, and reopens the access log.
SIGTERM or Ctrl-C finishes the requests in progress; a second one stops at once.`,
		Example: `  waggle proxy --to http://127.0.0.1:8000
  waggle proxy --to http://127.0.0.1:8000 --shadow --admin 9090
  waggle proxy --to unix:/run/app1.sock --to unix:/run/app2.sock --listen 0.0.0.0:80 --config waggle.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("proxy takes only flags, as in: waggle proxy --to %s", args[0])
			}
			return nil
		},
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case config.Rules != "": // the file may have the rest
				return nil
			case check:
				return errors.New("--check needs a file, as in: waggle proxy --config waggle.yaml --check")
			}
			return config.Validate()
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if check {
				return proxy.PrintRules(cmd.OutOrStdout(), config)
			}
			config.Stdout = cmd.OutOrStdout()
			return runProxy(cmd.Context(), config, cmd.ErrOrStderr())
		},
	}
	config.AddFlags(cmd.Flags())
	cmd.Flags().StringVar(&config.Rules, "config", "", "a YAML `file` of settings, and of routes with their targets and limits")
	cmd.Flags().BoolVar(&check, "check", false, "print how the --config file is read, or its faults, and stop")
	return cmd
}

func runProxy(ctx context.Context, config proxy.Config, events io.Writer) error {
	defer serving.CollectLess()()
	// When an upstream sends more than a response, net/http prints those bytes,
	// which may be a user's data. The proxy's own events do not use package log.
	defer stdlog.SetOutput(stdlog.Writer())
	stdlog.SetOutput(io.Discard)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	signal.Ignore(syscall.SIGPIPE) // or Go ends the process once a log's reader has gone

	var level slog.LevelVar
	level.Set(max(config.LogLevel, slog.LevelWarn)) // until the file has been read
	log := slog.New(slog.NewTextHandler(events, &slog.HandlerOptions{Level: &level}))
	config.Log = log
	server, err := proxy.Listen(ctx, config)
	if err != nil {
		return err
	}
	level.Set(server.Config().LogLevel)
	log.Info("proxying", "url", server.URL(), "to", strings.Join(server.Config().Upstreams, ","))
	watch := admin.New(log)
	watch.Ready, watch.Metrics = server.Ready, upstreamMetrics{server}
	moveAdmin := func() error {
		return watch.Listen(ctx, socket.Address{Name: server.Config().Admin, Shared: server.Config().ReusePort})
	}
	if err := moveAdmin(); err != nil {
		return errors.Join(err, server.Close())
	}
	tellSystemd := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Warn("cannot notify systemd", "error", err)
		}
	}
	stopped, stopping := make(chan error), ctx.Done()
	go func() { stopped <- watch.Serve(ctx, server) }()
	for tellSystemd(daemon.SdNotifyReady); ; {
		select {
		case err := <-stopped:
			return err
		case <-stopping:
			tellSystemd(daemon.SdNotifyStopping)
			stopping, hangups = nil, nil
		case <-hangups:
			tellSystemd(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
			err := server.Reload(ctx)
			level.Set(server.Config().LogLevel)
			if err = errors.Join(err, moveAdmin()); err != nil {
				log.Error("keeping the old version of what could not be reloaded", "error", err)
			} else {
				log.Info("reloaded", "url", server.URL())
			}
			tellSystemd(daemon.SdNotifyReady)
		}
	}
}
