package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/wire"
)

// keepEscapes makes u.EscapedPath keep every escape that the client wrote. If a
// path has a byte that package url would escape, that method ignores RawPath and
// encodes the decoded path, so %2F would become a slash. It returns the path as sent.
func keepEscapes(u *url.URL) (sent string) {
	if u.RawPath == "" {
		return u.EscapedPath()
	}
	sent = u.RawPath
	var escaped strings.Builder
	for _, c := range []byte(sent) {
		if isAlphanumeric(c) || strings.IndexByte("-._~!$&'()*+,;=:@[]%/", c) >= 0 {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", c)
		}
	}
	u.RawPath = escaped.String()
	return sent
}

// urlAt returns the request's URL at u.
func (x *exchange) urlAt(u *upstream) url.URL {
	in := x.request.URL
	to := url.URL{Scheme: u.scheme, Host: u.authority, Path: in.Path, RawPath: in.RawPath, RawQuery: in.RawQuery, ForceQuery: in.ForceQuery}
	// An opaque path is sent byte for byte, but one that starts with "//" would be read as a host.
	if !strings.HasPrefix(x.path, "//") {
		to.Opaque = x.path
	}
	return to
}

// rewrite makes the client's header into the one that the upstream sees. It needs
// no copy, because net/http has finished with it.
func (x *exchange) rewrite() {
	in, h := x.request, x.request.Header
	if in.ProtoAtLeast(1, 1) { // HTTP/1.0 has no upgrades
		x.upgrades = slices.DeleteFunc(upgradesOf(h), carriesHTTP)
	}
	trailers := httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	dropHopHeaders(h)
	dropImpliedCacheControl(h)
	x.filterHeader(h, httpwork.From(in, x.settings.TrustForwarded))
	x.filterHeader(in.Trailer, false)
	if trailers {
		h["Te"] = []string{"trailers"}
	}
	if len(x.upgrades) > 0 {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{strings.Join(x.upgrades, ", ")}
		spellWebSocket(h)
	}
	if h["User-Agent"] == nil {
		h["User-Agent"] = nil // or net/http would add its own
	}
	delete(h, "Expect") // the body is here already
	x.setForwarded(h)
	x.setTimes(h)
	x.setTracing(h)
}

// filterHeader drops what could deceive the application: claims about the client,
// unless the peer is trusted, and names that it may confuse with others.
func (x *exchange) filterHeader(h http.Header, trusted bool) {
	for name := range h {
		if !trusted && describesClient(name) || isAmbiguous(name) && !x.keepsAmbiguous(name) {
			delete(h, name)
		}
	}
}

// keepsAmbiguous reports whether a header with an ambiguous name is passed on.
// gRPC's metadata often has such names, and never goes through CGI. Another
// spelling of a header that the proxy acts on is dropped in any case.
func (x *exchange) keepsAmbiguous(name string) bool {
	s, tenant := x.server, x.settings.tenantHeader
	switch usual := withHyphens(name); {
	case name == tenant:
		return true
	case describesClient(usual), usual == withHyphens(tenant), usual == requestIDHeader, usual == wire.TargetHeader, usual == httpwork.TimeoutHeader:
		return false
	case x.settings.Underscores || x.grpc:
		return true
	}
	s.droppedHeader.Do(func() {
		s.log.Warn("dropping headers with punctuation in their names: --underscores-in-headers keeps them", "first", name)
	})
	return false
}

func describesClient(name string) bool {
	return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip" || name == "Forwarded" || name == requestStartHeader
}

// setForwarded tells the upstream who asked, adding to what a trusted peer said.
func (x *exchange) setForwarded(h http.Header) {
	in := x.request
	client, _, _ := net.SplitHostPort(in.RemoteAddr) // handle has given one to a Unix socket's peer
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
	// At its timeout a gRPC server resets the stream while the handler runs on.
	// The proxy could not then see when the work ends, and would exceed the limit.
	if x.grpc && x.slot.Limited() {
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
