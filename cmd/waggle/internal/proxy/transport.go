package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/http2"
)

const (
	dialTimeout = 10 * time.Second
	// shortIdle is how long an HTTP/1 connection is kept. A request that crosses
	// the upstream's closing of an idle connection is lost, and gunicorn closes after 2 s.
	shortIdle = time.Second
	// longIdle is that for HTTP/2, where a server that closes says which requests it took.
	longIdle          = time.Minute
	maxIdle           = 4096 // connections kept for each upstream
	maxResponseHeader = 1 << 20
)

// versions are those of HTTP that a transport speaks.
type versions int

const (
	onlyHTTP1 versions = iota
	onlyHTTP2
	negotiated // by TLS
)

// A dialError means that an attempt sent nothing.
type dialError struct{ error }

func (e *dialError) Unwrap() error { return e.error }

func (u *upstream) newTransport(v versions) *http.Transport {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := u.dial(ctx, v)
		if err != nil {
			return nil, &dialError{err}
		}
		return conn, nil
	}
	t := &http.Transport{
		DialContext:            dial,
		DialTLSContext:         dial,
		Proxy:                  stopResend,
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        shortIdle,
		MaxResponseHeaderBytes: maxResponseHeader,
	}
	t.Protocols.SetHTTP1(v != onlyHTTP2)
	if v == onlyHTTP1 {
		return t
	}
	t.Protocols.SetHTTP2(u.scheme == "https")
	t.Protocols.SetUnencryptedHTTP2(u.scheme == "http")
	// The HTTP/2 client in Go 1.26 repeats a request that the server reset with
	// PROTOCOL_ERROR, though it may have run. The one in x/net does not.
	h2, _ := http2.ConfigureTransports(t) //nolint:staticcheck // see above; it fails only if called twice
	h2.IdleConnTimeout = longIdle         //nolint:staticcheck // the Transport's own is for HTTP/1
	return t
}

// dial connects to u. It does the TLS handshake too, so that an http1Conn sees plain text.
func (u *upstream) dial(ctx context.Context, v versions) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := u.dialer.DialContext(ctx, u.network, u.address)
	if err != nil {
		return nil, err
	}
	isHTTP2 := v == onlyHTTP2
	if config := u.tls.Load().Clone(); config != nil {
		config.NextProtos = [...][]string{onlyHTTP1: {"http/1.1"}, onlyHTTP2: {"h2"}, negotiated: {"h2", "http/1.1"}}[v]
		secure := tls.Client(conn, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			conn.Close()
			return nil, err
		}
		conn, isHTTP2 = secure, secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	if isHTTP2 {
		return conn, nil
	}
	return &http1Conn{Conn: conn, closed: make(chan struct{})}, nil
}
