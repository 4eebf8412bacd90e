package main

import (
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"math"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/waggle/waggle/cmd/waggle/internal/proxy"
	"github.com/waggle/waggle/internal/serving"
)

func newProxyCommand() *cobra.Command {
	var (
		config  proxy.Config
		maxBody string
		watch   watchFlags
		check   bool
	)
	cmd := &cobra.Command{
		Use:   "proxy --to URL",
		Short: "Put a gate in front of an HTTP service in any language",
		Long: `Pass requests on to an HTTP or gRPC service, in the order that keeps most of them on time.
The proxy learns the service's routes, how long each takes, and how many it can run at once.
SIGHUP reloads the --config file and the certificate, and reopens the access log.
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
			size, err := humanize.ParseBytes(maxBody)
			switch {
			case err != nil || size == 0 || size > math.MaxInt64:
				return fmt.Errorf("--max-body %q: want a size above zero, such as 10MiB or 2GB", maxBody)
			case config.Gate.Limit < 0:
				return fmt.Errorf("--limit %d: want a number above zero", config.Gate.Limit)
			case config.Timeout <= 0:
				return fmt.Errorf("--timeout %v: want a time above zero, such as 60s", config.Timeout)
			case config.Drain <= 0:
				return fmt.Errorf("--drain %v: want a time above zero, such as 30s", config.Drain)
			case (config.Cert == "") != (config.Key == ""):
				return errors.New("--tls-cert and --tls-key go together")
			case check && config.Rules == "":
				return errors.New("--check needs a file, as in: waggle proxy --config waggle.yaml --check")
			case check:
				return nil
			}
			config.MaxBody = int64(size)
			return errors.Join(config.Validate(), checkAddress("--listen", config.Addr), checkAddress("--admin", watch.addr))
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if check {
				return proxy.PrintRules(cmd.OutOrStdout(), config.Rules)
			}
			config.Stdout = cmd.OutOrStdout()
			return runProxy(cmd, config, &watch)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&config.Upstreams, "to", nil, "an upstream's `URL`: http://, https://, h2c:// or unix:PATH; repeat it for several")
	flags.StringVar(&config.Addr, "listen", serving.DefaultAddr, "`address` to listen on; a bare port is on loopback, and 0.0.0.0:PORT on every interface")
	flags.IntVar(&config.Gate.Limit, "limit", 0, "the most `requests` in progress at all upstreams together (default: only the level that the proxy finds)")
	flags.BoolVar(&config.Gate.Shadow, "shadow", false, "learn, but hold nothing back except for --limit; the --config file's shadow key overrides it")
	watch.addTo(cmd)
	flags.BoolVar(&config.ServerTiming, "server-timing", false, "tell clients how long each request waited and ran, in a Server-Timing header")
	flags.StringVar(&config.Rules, "config", "", "a YAML `file` of targets, classes, weights, tenants and bypassed routes")
	flags.BoolVar(&check, "check", false, "print the --config file's rules, or its faults, and stop")
	flags.StringVar(&config.AccessLog, "access-log", "", "append a line of JSON for each request to this `file`, or - for standard output")
	flags.Var((*prefixes)(&config.TrustForwarded), "trust-forwarded", "keep the X-Forwarded-* headers of these load balancers")
	flags.Var((*prefixes)(&config.TrustTargets), "trust-targets", "believe the targets that these callers send")
	flags.BoolVar(&config.Underscores, "underscores-in-headers", false, "pass on request headers whose names have underscores or other punctuation")
	flags.StringVar(&config.Cert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `file`")
	flags.StringVar(&config.Key, "tls-key", "", "the PEM `file` of that certificate's key")
	flags.StringVar(&config.UpstreamCA, "upstream-ca", "", "check https upstreams against this PEM `file`, not the system's roots")
	flags.StringVar(&maxBody, "max-body", humanize.IBytes(proxy.DefaultMaxBody), "most `bytes` in a request's body")
	flags.DurationVar(&config.Timeout, "timeout", proxy.DefaultTimeout, "how long an upstream may be silent while it holds a slot")
	flags.DurationVar(&config.Drain, "drain", serving.DefaultDrain, "how long to wait for requests in progress when stopping")
	return cmd
}

func runProxy(cmd *cobra.Command, config proxy.Config, watch *watchFlags) error {
	defer serving.CollectLess()()
	// When an upstream sends more than a response, net/http prints those bytes,
	// which may be a user's data. The proxy's own events do not use package log.
	defer stdlog.SetOutput(stdlog.Writer())
	stdlog.SetOutput(io.Discard)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	admin, log, err := watch.start(cmd)
	if err != nil {
		return err
	}
	config.Log = log
	server, err := proxy.Listen(cmd.Context(), config)
	if err != nil {
		return err
	}
	log.Info("proxying", "url", server.URL(), "to", strings.Join(config.Upstreams, ","))
	stopped := make(chan error)
	go func() { stopped <- admin.Serve(cmd.Context(), server) }()
	for {
		select {
		case err := <-stopped:
			return err
		case <-hangups:
			if err := server.Reload(); err != nil {
				log.Error("keeping the old version of what could not be reloaded", "error", err)
			} else {
				log.Info("reloaded")
			}
		}
	}
}

// prefixes is a flag that takes addresses and CIDR ranges, with commas or repeated.
type prefixes []netip.Prefix

func (ps *prefixes) Type() string   { return "addresses" }
func (ps *prefixes) String() string { return strings.Trim(fmt.Sprint(*ps), "[]") }

func (ps *prefixes) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		p, _ := netip.ParsePrefix(text)
		if addr, err := netip.ParseAddr(text); err == nil {
			p = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
		}
		if !p.IsValid() || p.Addr().Is4In6() {
			return errors.New("want addresses or ranges, such as 127.0.0.1 or 10.0.0.0/8")
		}
		*ps = append(*ps, p)
	}
	return nil
}
