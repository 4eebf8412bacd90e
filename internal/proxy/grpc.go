package proxy

import (
	"hash/maphash"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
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

// watchSilence lets go of a gRPC call that turns out to be a subscription. That
// looks like a unary call until its first message, which may never come, so only
// time tells. Call the result when the attempt has ended.
func (x *exchange) watchSilence() (ended func(answered bool)) {
	s, method := x.server, x.request.URL.Path
	if left, ok := remaining(x.work); ok && left < s.config.Timeout {
		return func(bool) {} // its caller expects an answer
	}
	// Or each of a thousand subscribers would keep a slot for as long.
	if s.silent.has(method) {
		x.letGo(false)
	}
	timer := time.AfterFunc(s.config.bounds.stream, func() {
		s.silent.add(method)
		x.letGo(false)
	})
	return func(answered bool) {
		if timer.Stop() && answered {
			s.silent.remove(method)
		}
	}
}

// A methodSet is bounded by forgetting: a method displaces any with the same hash.
type methodSet [1024]atomic.Pointer[string]

const maxMethod = 256 // bytes in a name that is remembered

var methodSeed = maphash.MakeSeed()

func (s *methodSet) place(method string) *atomic.Pointer[string] {
	return &s[maphash.String(methodSeed, method)%uint64(len(s))]
}

func (s *methodSet) has(method string) bool {
	held := s.place(method).Load()
	return held != nil && *held == method
}

func (s *methodSet) add(method string) {
	if len(method) <= maxMethod {
		s.place(method).Store(new(strings.Clone(method)))
	}
}

func (s *methodSet) remove(method string) {
	if s.has(method) {
		s.place(method).Store(nil)
	}
}
