package proxy

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/waggle/waggle/cmd/waggle/internal/socket"
	"github.com/waggle/waggle/internal/serving"
)

// AddFlags gives each of c's settings a flag. The file's keys are these same flags.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	c.setDefaults()
	flags.Var(&several[string]{to: &c.Upstreams, parse: parseUpstream}, "to", "an upstream's `URL`: http://, https://, h2c:// or unix:PATH; repeat it for several")
	flags.Var(one(&c.Addr, parseListen), "listen", "`address` to listen on: a bare port is on loopback, 0.0.0.0:PORT is on every interface, and unix:PATH is a socket")
	flags.BoolVar(&c.ReusePort, "reuse-port", c.ReusePort, "let another copy of the proxy listen on the same ports")
	flags.Var(one(&c.Gate.Limit, parseCount), "limit", "the most `requests` in progress at all upstreams together (default: only the level)")
	flags.Var(one(&c.Gate.Level, parseCount), "level", "how many `requests` run before the rest wait (default: the proxy finds it)")
	flags.Var(one(&c.Gate.MaxWait, parseTime), "max-wait", "the longest `time` that a request waits in the proxy before it gets 503")
	flags.BoolVar(&c.Gate.Shadow, "shadow", c.Gate.Shadow, "learn, but hold nothing back except for the limits")
	flags.Var(one(&c.HealthPath, parseHealthPath), "health-path", "check each upstream by a GET of this `path`")
	flags.Var(one(&c.HealthInterval, parseTime), "health-interval", "the `time` between the checks of --health-path")
	flags.Var(one(&c.Admin, parseAdmin), "admin", "serve the dashboard, /metrics, /healthz and /readyz at this `address`; a bare port is on loopback")
	flags.Var(one(&c.LogLevel, parseLogLevel), "log-level", "the least level of events to log, of `info|warn|error`; warn leaves out decisions")
	flags.BoolVar(&c.ServerTiming, "server-timing", c.ServerTiming, "tell clients how long each request waited and ran, in a Server-Timing header")
	flags.StringVar(&c.AccessLog, "access-log", c.AccessLog, "append a line of JSON for each request to this `file`, or - for standard output")
	flags.Var(&several[netip.Prefix]{to: &c.TrustForwarded, parse: parsePeers}, "trust-forwarded", "keep the X-Forwarded-* headers of the load balancers at these `addresses`")
	flags.Var(&several[netip.Prefix]{to: &c.TrustTargets, parse: parsePeers}, "trust-targets", "believe the targets that callers at these `addresses` send")
	flags.BoolVar(&c.Underscores, "underscores-in-headers", c.Underscores, "pass on request headers whose names have underscores or other punctuation")
	flags.StringVar(&c.Cert, "tls-cert", c.Cert, "serve TLS with the certificate chain in this PEM `file`")
	flags.StringVar(&c.Key, "tls-key", c.Key, "the PEM `file` of that certificate's key")
	flags.StringVar(&c.UpstreamCA, "upstream-ca", c.UpstreamCA, "check https upstreams against this PEM `file`, not the system's roots")
	flags.Var(one(&c.UpstreamName, parseServerName), "upstream-name", "the `name` that https upstreams' certificates must have (default: the host in --to)")
	flags.Var(one((*size)(&c.MaxBody), parseSize), "max-body", "most `bytes` in a request's body")
	flags.Var(one(&c.Timeout, parseTime), "timeout", "the `time` for which an upstream may be silent while it holds a slot")
	flags.Var(one(&c.Grace, parseGrace), "grace", "the `time` for which a stopping proxy fails /readyz, and still takes connections")
	flags.Var(one(&c.Drain, parseTime), "drain", "the `time` for which a stopping proxy waits for requests in progress")
}

// A scalar is a flag whose errors say what is wanted.
type scalar[T comparable] struct {
	to    *T
	parse func(string) (T, error)
}

func one[T comparable](to *T, parse func(string) (T, error)) scalar[T] { return scalar[T]{to, parse} }

func (scalar[T]) Type() string { return "scalar" }

func (s scalar[T]) String() string {
	if *s.to == *new(T) {
		return ""
	}
	return fmt.Sprint(*s.to)
}

func (s scalar[T]) Set(text string) (err error) {
	*s.to, err = s.parse(text)
	return err
}

// several is a flag that is repeated, or has commas. Its first use replaces what was there.
type several[T any] struct {
	to    *[]T
	parse func(string) (T, error)
	begun bool
}

const listType = "list"

func (*several[T]) Type() string { return listType }

func (l *several[T]) String() string {
	return strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(*l.to), "["), "]")
}

func (l *several[T]) Set(text string) error {
	if !l.begun {
		*l.to, l.begun = nil, true
	}
	for text := range listItems([]string{text}) {
		item, err := l.parse(text)
		if err != nil {
			return err
		}
		*l.to = append(*l.to, item)
	}
	return nil
}

func check[T any](value T, ok bool, want string) (T, error) {
	if !ok {
		return value, errors.New("want " + want)
	}
	return value, nil
}

func parseUpstream(text string) (string, error) {
	_, err := parseEndpoint(text)
	return text, err
}

func isPort(text string) bool {
	_, port, _ := net.SplitHostPort(serving.WithHost(text))
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil || text == ""
}

func parseListen(text string) (string, error) {
	_, unix := socket.Path(text)
	return check(text, unix || isPort(text), "PORT or HOST:PORT, with a port up to 65535, or unix:PATH")
}

func parseAdmin(text string) (string, error) {
	return check(text, isPort(text), "PORT or HOST:PORT, with a port up to 65535")
}

func parseCount(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	return check(int(n), err == nil, "a whole number in digits alone, or 0 for none")
}

// parseTime takes nothing under a millisecond, which would be a mistaken unit.
func parseTime(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	return check(d, err == nil && d >= time.Millisecond, "a time of at least 1ms with its unit, such as 250ms, 30s or 5m")
}

func parseGrace(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	return check(d, err == nil && d >= 0, "a time with its unit, such as 5s, or 0")
}

type size int64

func (s size) String() string { return humanize.IBytes(uint64(s)) }

func parseSize(text string) (size, error) {
	n, err := humanize.ParseBytes(text)
	// Package humanize skips commas, and would read 1,5MB as 15MB.
	return check(size(n), err == nil && n > 0 && n <= math.MaxInt64 && !strings.Contains(text, ","), "a size above zero, such as 10MiB or 1.5GB")
}

func parseLogLevel(text string) (level slog.Level, _ error) {
	err := level.UnmarshalText([]byte(text))
	return check(level, err == nil, "one of info, warn, error")
}

func parsePeers(text string) (netip.Prefix, error) {
	p, _ := netip.ParsePrefix(text)
	if addr, err := netip.ParseAddr(text); err == nil {
		p = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
	}
	return check(p, p.IsValid() && !p.Addr().Is4In6(), "addresses or ranges, such as 127.0.0.1 or 10.0.0.0/8")
}

var (
	serverName = regexp.MustCompile(`^[\w.-]*$`)
	healthPath = regexp.MustCompile(`^(([\w-]+(\.[\w-]+)+|localhost)(:\d+)?)?/[^\s#]*$`)
)

func parseServerName(text string) (string, error) {
	return check(text, serverName.MatchString(text), "a host's name, such as app.internal")
}

func parseHealthPath(text string) (string, error) {
	_, err := url.Parse("http://" + text)
	return check(text, text == "" || err == nil && healthPath.MatchString(text), "a path such as /healthz, or shop.example/healthz to set the Host header")
}
