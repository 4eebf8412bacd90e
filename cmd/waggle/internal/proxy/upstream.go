package proxy

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/waggle/waggle/internal/serving"
)

// An upstream is one server behind the proxy.
type upstream struct {
	name             string
	scheme           string // http or https
	network, address string
	tls              *tls.Config  // nil for http
	busy             atomic.Int64 // slots in use here
	health

	// usual carries most requests. Upgrades need http1, and gRPC calls http2.
	usual, http1, http2 *http.Transport
}

type upstreams struct {
	all  []*upstream
	turn atomic.Uint32
}

func newUpstreams(c Config) (*upstreams, error) {
	if len(c.Upstreams) == 0 {
		return nil, errors.New("the proxy needs an upstream, as in: waggle proxy --to http://127.0.0.1:8000")
	}
	roots, err := readRoots(c.UpstreamCA)
	if err != nil {
		return nil, err
	}
	us := new(upstreams)
	for _, name := range c.Upstreams {
		u := &upstream{name: name, health: health{backoff: c.bounds.backoff, log: c.Log}}
		http2, err := u.parse()
		if err != nil {
			return nil, fmt.Errorf("upstream %q: %w", name, err)
		}
		u.http1, u.http2 = u.newTransport(onlyHTTP1), u.newTransport(onlyHTTP2)
		switch {
		case u.scheme == "https":
			host, _, _ := net.SplitHostPort(u.address) // parse joined them
			u.tls = &tls.Config{RootCAs: roots, ServerName: host, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
			u.usual = u.newTransport(negotiated)
		case http2:
			u.usual = u.http2
		default:
			u.usual = u.http1
		}
		us.all = append(us.all, u)
	}
	return us, nil
}

// readRoots returns nil, which is the system's roots, for no file.
func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, serving.Cause(err))
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

var errForm = errors.New("want http://HOST:PORT, https://HOST:PORT, h2c://HOST:PORT or unix:PATH")

// parse fills in where u is, and reports whether it speaks only HTTP/2.
func (u *upstream) parse() (http2 bool, err error) {
	if path, ok := strings.CutPrefix(u.name, "unix:"); ok && path != "" {
		u.scheme, u.network, u.address = "http", "unix", strings.TrimPrefix(path, "//")
		return false, nil
	}
	text := u.name
	if !strings.Contains(text, "://") {
		text = "http://" + serving.WithHost(text)
	}
	to, err := url.Parse(text)
	if err != nil || to.Hostname() == "" || to.User != nil || strings.HasSuffix(to.Host, ":") {
		return false, errForm
	}
	if strings.Trim(to.RequestURI(), "/") != "" {
		return false, errors.New("it may have no path or query, because each request keeps its own")
	}
	port := "80"
	switch u.scheme = to.Scheme; to.Scheme {
	case "http":
	case "https":
		port = "443"
	case "h2c":
		u.scheme, http2 = "http", true
	default:
		return false, errForm
	}
	port = cmp.Or(to.Port(), port)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return false, fmt.Errorf("%s is not a port", port)
	}
	u.network, u.address = "tcp", net.JoinHostPort(to.Hostname(), port)
	return http2, nil
}

// pick returns the least busy upstream that is not in tried, taking turns among
// equals. It returns a failed one only for a trial, or if there is no other.
func (us *upstreams) pick(tried []*upstream) *upstream {
	if len(us.all) == 1 {
		return us.all[0]
	}
	var best, failed *upstream
	first := int(us.turn.Add(1) % uint32(len(us.all)))
	for i := range us.all {
		switch u := us.all[(first+i)%len(us.all)]; {
		case slices.Contains(tried, u):
		case u.failures.Load() > 0:
			if u.due() {
				return u
			}
			failed = u
		case best == nil || u.busy.Load() < best.busy.Load():
			best = u
		}
	}
	return cmp.Or(best, failed)
}

// checkLoop refuses an upstream at the proxy's own address, which is an easy mistake.
func (us *upstreams) checkLoop(self *net.TCPAddr) error {
	for _, u := range us.all {
		host, port, _ := net.SplitHostPort(u.address)
		ip := net.ParseIP(host)
		if host == "localhost" {
			ip = net.IPv4(127, 0, 0, 1)
		}
		if port == strconv.Itoa(self.Port) && (ip.Equal(self.IP) || ip.IsLoopback() && self.IP.IsUnspecified()) {
			return fmt.Errorf("upstream %q is the proxy's own address: choose another with --listen", u.name)
		}
	}
	return nil
}

func (us *upstreams) close() {
	for _, u := range us.all {
		u.usual.CloseIdleConnections()
		u.http1.CloseIdleConnections()
		u.http2.CloseIdleConnections()
	}
}
