package proxy

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
)

// An upstream is one server behind the proxy. The pool's lock guards its health and its load.
type upstream struct {
	endpoint
	health
	load
	spare    bool // it is an IPv6 address of a host that has IPv4 too, and so likely the same server
	retired  atomic.Bool
	protocol protocol
	statuses statuses

	dialer net.Dialer
	tls    atomic.Pointer[tls.Config] // nil for http

	// usual carries most requests. Upgrades need http1, and gRPC calls http2.
	usual, http1, http2 *http.Transport
}

func newUpstream(e endpoint, resolver *net.Resolver) *upstream {
	u := &upstream{endpoint: e, dialer: net.Dialer{Resolver: resolver}}
	u.http1, u.http2 = u.newTransport(onlyHTTP1), u.newTransport(onlyHTTP2)
	switch {
	case u.scheme == "https":
		u.usual = u.newTransport(negotiated)
	case u.h2c:
		u.usual = u.http2
	default:
		u.usual = u.http1
	}
	return u
}

// trust says how u's certificate is checked, from its next connection on.
func (u *upstream) trust(s *settings) {
	host, _ := u.hostPort()
	name, last := cmp.Or(s.UpstreamName, host), u.tls.Load()
	if u.scheme == "https" && (last == nil || last.ServerName != name || !last.RootCAs.Equal(s.roots)) {
		u.tls.Store(&tls.Config{RootCAs: s.roots, ServerName: name, ClientSessionCache: tls.NewLRUClientSessionCache(1)})
		u.closeIdle()
	}
}

func (u *upstream) closeIdle() {
	u.usual.CloseIdleConnections()
	u.http1.CloseIdleConnections()
	u.http2.CloseIdleConnections()
}
