package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/waggle/waggle/cmd/waggle/internal/socket"
	"github.com/waggle/waggle/internal/serving"
)

// An endpoint is where an upstream is, and what it speaks.
type endpoint struct {
	name             string // in logs and metrics; the same however the user wrote it
	scheme           string // http or https
	h2c              bool
	network, address string
	authority        string // the host and port as the user wrote them
}

var errForm = errors.New("want http://HOST:PORT, https://HOST:PORT, h2c://HOST:PORT or unix:PATH")

func parseEndpoint(name string) (e endpoint, _ error) {
	if path, ok := socket.Path(name); ok {
		return endpoint{name: "unix:" + path, scheme: "http", network: "unix", address: path, authority: "localhost"}, nil
	}
	text := name
	if !strings.Contains(text, "://") {
		text = "http://" + serving.WithHost(text)
	}
	to, err := url.Parse(text)
	if err != nil || to.Hostname() == "" || to.User != nil || strings.HasSuffix(to.Host, ":") || strings.HasPrefix(name, "unix/") {
		return e, errForm
	}
	if strings.Trim(to.RequestURI(), "/") != "" {
		return e, errors.New("it may have no path or query, because each request keeps its own")
	}
	port := "80"
	switch e.scheme = to.Scheme; to.Scheme {
	case "http":
	case "https":
		port = "443"
	case "h2c":
		e.scheme, e.h2c = "http", true
	case "fastcgi", "fcgi":
		return e, errFastCGI
	default:
		return e, errForm
	}
	port = cmp.Or(to.Port(), port)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return e, fmt.Errorf("%s is not a port", port)
	}
	e.network, e.authority = "tcp", net.JoinHostPort(to.Hostname(), port)
	return e.withAddress(e.authority), nil
}

func (e endpoint) hostPort() (host, port string) {
	host, port, _ = net.SplitHostPort(e.authority) // both are empty for a Unix socket
	return host, port
}

// needsLookup reports whether e's host may stand for several servers. The addresses of localhost are one.
func (e endpoint) needsLookup() bool {
	host, _ := e.hostPort()
	_, err := netip.ParseAddr(host)
	return e.network == "tcp" && err != nil && !strings.EqualFold(host, "localhost")
}

// at returns e at one of its host's addresses.
func (e endpoint) at(addr netip.Addr) endpoint {
	_, port := e.hostPort()
	return e.withAddress(net.JoinHostPort(addr.String(), port))
}

func (e endpoint) withAddress(address string) endpoint {
	e.address = address
	if e.name = e.scheme + "://" + e.address; e.h2c {
		e.name = "h2c://" + e.address
	}
	return e
}

// isAt reports whether a connection to e would reach the listener at addr, which may be nil.
func (e endpoint) isAt(addr net.Addr) bool {
	self, ok := addr.(*net.TCPAddr)
	if !ok {
		return addr != nil && e.network == "unix" && e.address == addr.String()
	}
	host, port := e.hostPort()
	ip := net.ParseIP(host)
	if host == "localhost" {
		ip = net.IPv4(127, 0, 0, 1)
	}
	return port == strconv.Itoa(self.Port) && (ip.Equal(self.IP) || ip.IsLoopback() && self.IP.IsUnspecified())
}
