package proxy

import (
	"context"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/wire"
)

// rewrite makes the request that the upstream sees.
func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	in, out := r.In, r.Out
	// Package url would escape what the client did not, and ReverseProxy drops
	// the parameters that it cannot parse. An opaque "//" would read as a host.
	out.URL.RawQuery = in.URL.RawQuery
	if path, _, _ := strings.Cut(in.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		out.URL.Opaque = path
	}

	setForwarded(r, httpwork.From(in, x.server.config.TrustForwarded))
	x.setTimes(out.Header)
	delete(out.Header, "Expect") // the body is here already

	// A Transport repeats any request that has one of these, by this spelling.
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := out.Header[name]; ok {
			delete(out.Header, name)
			out.Header[strings.ToLower(name)] = values
		}
	}
}

// setForwarded tells the upstream who asked. A trusted peer's account is kept
// and added to, and anybody else's is dropped.
func setForwarded(r *httputil.ProxyRequest, trusted bool) {
	in, out := r.In.Header, r.Out.Header
	for name := range out {
		// CGI and WSGI servers read X_Forwarded_For as X-Forwarded-For, and a load
		// balancer passes that spelling on from its own clients.
		if describesClient(name) && (!trusted || strings.Contains(name, "_")) {
			delete(out, name)
		}
	}
	if !trusted {
		r.SetXForwarded()
		return
	}
	out["X-Forwarded-For"] = in["X-Forwarded-For"]
	r.SetXForwarded()
	for _, name := range [...]string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := in[name]; values != nil {
			out[name] = values
		}
	}
}

func describesClient(name string) bool {
	if name[0] != 'X' {
		return false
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
