package proxy

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/wire"
)

// rewrite makes x.out, the request that the upstream sees. It takes over the
// client's header, which net/http has finished with, to save a copy.
func (x *exchange) rewrite() {
	in, h := x.request, x.request.Header
	x.url = url.URL{Path: in.URL.Path, RawPath: in.URL.RawPath, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	// Package url would escape what the client did not. An opaque "//" would read as a host.
	if path, _, _ := strings.Cut(in.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		x.url.Opaque = path
	}
	x.out = http.Request{
		Method: in.Method, URL: &x.url, Host: in.Host, Header: h,
		ContentLength: in.ContentLength, TransferEncoding: in.TransferEncoding, Trailer: in.Trailer,
	}

	upgrade, trailers := upgradeOf(h), httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	dropHopHeaders(h)
	if trailers {
		h["Te"] = []string{"trailers"}
	}
	// After a switch to h2c, a client's requests would pass the gate and the rewriting by.
	if upgrade != "" && !httpguts.HeaderValuesContainsToken([]string{upgrade}, "h2c") {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{upgrade}
	}
	if h["User-Agent"] == nil {
		h["User-Agent"] = nil // or net/http would add its own
	}
	delete(h, "Expect") // the body is here already
	x.setForwarded(h)
	x.setTimes(h)

	// A Transport repeats any request that has one of these, by this spelling.
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := h[name]; ok {
			delete(h, name)
			h[strings.ToLower(name)] = values
		}
	}
}

// setForwarded tells the upstream who asked. A trusted peer's account is kept
// and added to, and anybody else's is dropped.
func (x *exchange) setForwarded(h http.Header) {
	in := x.request
	trusted := httpwork.From(in, x.server.config.TrustForwarded)
	for name := range h {
		// CGI and WSGI servers read X_Forwarded_For as X-Forwarded-For, and a load
		// balancer passes that spelling on from its own clients.
		if describesClient(name) && (!trusted || strings.Contains(name, "_")) {
			delete(h, name)
		}
	}
	client, _, _ := net.SplitHostPort(in.RemoteAddr) // the listener is TCP
	if earlier := h["X-Forwarded-For"]; earlier != nil {
		client = strings.Join(earlier, ", ") + ", " + client
	}
	values := []string{client, in.Host, "http"}
	if in.TLS != nil {
		values[2] = "https"
	}
	for i, name := range [...]string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if i == 0 || h[name] == nil {
			h[name] = values[i : i+1 : i+1]
		}
	}
}

func describesClient(name string) bool {
	if name[0] != 'X' {
		return name == "Forwarded"
	}
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	return strings.HasPrefix(name, "x-forwarded-") || name == "x-real-ip"
}

// setTimes passes on what is left of the target and the deadline.
func (x *exchange) setTimes(h http.Header) {
	delete(h, wire.TargetHeader)
	if target, ok := wire.Target(x.work); ok {
		h[wire.TargetHeader] = []string{target}
	}
	_, envoy := h[httpwork.TimeoutHeader]
	delete(h, httpwork.TimeoutHeader)
	if left, ok := remaining(x.work); ok {
		ms := strconv.FormatInt(left.Milliseconds(), 10)
		if envoy {
			h.Set(httpwork.TimeoutHeader, ms)
		}
		if x.grpc {
			h.Set(grpcTimeoutHeader, ms+"m")
		}
	}
	// At its timeout a gRPC server resets the stream while the handler runs on,
	// and nothing tells when that ends. A limit needs to know.
	if x.grpc && x.permit != nil && x.server.config.Gate.Limit > 0 {
		delete(h, grpcTimeoutHeader)
	}
}

// remaining rounds up, so that the caller gives up before the upstream does.
func remaining(ctx context.Context) (time.Duration, bool) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0, false
	}
	return max(time.Until(deadline), 0) + time.Millisecond, true
}
