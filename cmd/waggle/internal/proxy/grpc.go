package proxy

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/waggle/waggle/internal/wire"
)

const grpcTimeoutHeader = "Grpc-Timeout"

var grpcUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// grpcTimeout returns a call's timeout, or zero if it has none that a wait could shorten.
func grpcTimeout(h http.Header) time.Duration {
	value := h.Get(grpcTimeoutHeader)
	if value == "" {
		return 0
	}
	unit := grpcUnits[value[len(value)-1]]
	n, err := strconv.ParseUint(value[:len(value)-1], 10, 32)
	if err != nil || unit == 0 || int64(n) > int64(wire.Horizon/unit) {
		return 0
	}
	return max(time.Duration(n)*unit, 1)
}

// grpcServerFailed reports whether h has Unknown, Unimplemented, Internal, Unavailable or DataLoss.
func grpcServerFailed(h http.Header) bool {
	return slices.Contains([]string{"2", "12", "13", "14", "15"}, h.Get("Grpc-Status"))
}
