package httpwork

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/wire"
	"github.com/waggle/waggle/internal/work"
)

// TimeoutHeader is how Envoy says when it will give up on a request.
const TimeoutHeader = "X-Envoy-Expected-Rq-Timeout-Ms"

// From reports whether r came from one of peers.
func From(r *http.Request, peers wire.Peers) bool {
	if len(peers) == 0 {
		return false
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return peers.Trust(local, r.RemoteAddr)
}

// Asked returns the target and the timeout that r carries, if it came from one
// of peers. Zero is none.
func Asked(r *http.Request, peers wire.Peers) (within, timeout time.Duration) {
	if !From(r, peers) {
		return 0, 0
	}
	// To Envoy, a timeout of 0 is none.
	return wire.Milliseconds(r.Header[wire.TargetHeader]), max(wire.Milliseconds(r.Header[TimeoutHeader]), 0)
}

// IsEventStream reports whether h is the header of server-sent events.
func IsEventStream(h http.Header) bool {
	_, ok := cutContentType(h, "text/event-stream")
	return ok
}

// IsGRPC reports whether r is a gRPC call. One of gRPC-Web is plain HTTP.
func IsGRPC(r *http.Request) bool {
	if r.ProtoMajor != 2 {
		return false
	}
	rest, ok := cutContentType(r.Header, "application/grpc")
	return ok && !strings.HasPrefix(rest, "-")
}

// GRPCError returns an error if h, a header or a trailer, says that a call failed.
func GRPCError(h http.Header) error {
	if status := h["Grpc-Status"]; len(status) > 0 && status[0] != "0" {
		code, err := strconv.ParseUint(status[0], 10, 8)
		if err != nil {
			return work.Cause("bad gRPC status")
		}
		return work.Cause("gRPC status " + strconv.FormatUint(code, 10))
	}
	return nil
}

func cutContentType(h http.Header, prefix string) (rest string, ok bool) {
	values := h["Content-Type"]
	if len(values) == 0 || len(values[0]) < len(prefix) {
		return "", false
	}
	return values[0][len(prefix):], strings.EqualFold(values[0][:len(prefix)], prefix)
}

// AddTiming adds to h how long a request waited at the gate, and has run since.
func AddTiming(h http.Header, waited, ran time.Duration) {
	h.Add("Server-Timing", fmt.Sprintf("waggle-wait;dur=%.3f, waggle-run;dur=%.3f", waited.Seconds()*1000, ran.Seconds()*1000))
}
