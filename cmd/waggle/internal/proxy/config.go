package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/socket"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/spool"
)

// Config sets up a [Server]. Only Upstreams is needed. The file of Rules
// overrides any field that has a flag: see [Config.AddFlags].
type Config struct {
	Rules string // a YAML file

	Upstreams      []string // as URLs
	UpstreamCA     string   // a PEM file, in place of the system's roots
	UpstreamName   string   // that their certificates must have, in place of their hosts
	HealthPath     string   // for active checks, after an optional host
	HealthInterval time.Duration

	Addr      string // with no host, loopback
	ReusePort bool
	Cert, Key string // PEM files, to serve TLS

	Gate waggle.Config

	TrustForwarded []netip.Prefix // peers whose X-Forwarded-* headers are kept
	TrustTargets   []netip.Prefix // peers whose targets are believed

	Underscores bool // pass on headers with an underscore or other punctuation in their names

	MaxBody int64         // in bytes, of a request
	Timeout time.Duration // how long an upstream may be silent
	Grace   time.Duration // how long a stopping server still takes connections
	Drain   time.Duration // how long it then waits for its responses

	ServerTiming bool // add a Server-Timing header to responses

	Admin    string     // an address, for the caller to serve
	LogLevel slog.Level // for the caller to give to Log

	AccessLog string       // a file, or "-" for Stdout
	Stdout    io.Writer    // needed only for that
	Log       *slog.Logger // for events; by default, slog's own

	bounds   bounds        // tests shorten them
	resolver *net.Resolver // and have their own name server
}

type bounds struct {
	header  time.Duration // for a client to send its request's header
	stall   time.Duration // for a client to send or take one chunk
	idle    time.Duration // between a client's requests
	linger  time.Duration // without a request, after which a stopping server closes kept connections
	stream  time.Duration // after which a silent request of a new class is a stream
	backoff time.Duration // for which a failed upstream is first avoided
	lookup  time.Duration // between lookups of an upstream's name
	spool   int64         // bytes of all bodies held for clients
	clients int64         // connections from them
}

var defaultBounds = bounds{
	header:  30 * time.Second,
	stall:   time.Minute,
	idle:    2 * time.Minute,
	linger:  time.Second,
	stream:  slot.Patience,
	backoff: time.Second,
	lookup:  5 * time.Second,
	spool:   spool.Total,
	clients: openFiles() / filesEach,
}

func (c *Config) setDefaults() {
	c.Addr = cmp.Or(c.Addr, serving.DefaultAddr)
	c.HealthInterval = cmp.Or(c.HealthInterval, 2*time.Second)
	c.MaxBody = cmp.Or(c.MaxBody, 1<<30)
	c.Timeout = cmp.Or(c.Timeout, 5*time.Minute)
	c.Drain = cmp.Or(c.Drain, serving.DefaultDrain)
	c.Log = cmp.Or(c.Log, slog.Default())
	c.bounds = cmp.Or(c.bounds, defaultBounds)
}

// Validate returns the first fault that c shows with no file read, or nil.
func (c *Config) Validate() error {
	switch {
	case len(c.Upstreams) > 0:
	case c.Rules != "":
		return fmt.Errorf(`%s: the proxy needs an upstream, from --to or a line such as "to: http://127.0.0.1:8000"`, c.Rules)
	default:
		return errors.New("the proxy needs an upstream, as in: waggle proxy --to http://127.0.0.1:8000")
	}
	return c.conflict()
}

// conflict returns an error if settings that are each good do not go together.
func (c *Config) conflict() error {
	_, unix := socket.Path(c.Addr)
	switch {
	case len(c.Upstreams) > maxUpstreams:
		return fmt.Errorf("there are %d upstreams, and there may be %d", len(c.Upstreams), maxUpstreams)
	case (c.Cert == "") != (c.Key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.Gate.Limit > 0 && c.Gate.Level > c.Gate.Limit:
		return fmt.Errorf("--level %d is above --limit %d", c.Gate.Level, c.Gate.Limit)
	case c.ReusePort && unix:
		return errors.New("--reuse-port needs a port to listen on, and not a Unix socket")
	}
	return c.Gate.Validate()
}
